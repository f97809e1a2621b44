"""An audit in one file, from which the report and a repair take it without trying anything again."""

from dataclasses import fields
from pathlib import Path

import torch

from flint_cli.data.imageset import ImageSet
from flint_cli.engine.audit import Audit
from flint_cli.engine.concepts import Concepts
from flint_cli.engine.evidence import Evidence
from flint_cli.engine.findings import Demonstration, Finding
from flint_cli.engine.pairs import Pair, RarePair
from flint_cli.run.format import AUDIT
from flint_cli.run.results import Provenance, as_tensor, from_tensor, read_kept, write_kept
from flint_cli.run.run import Run
from flint_cli.support.records import Record

IMAGES = ("donor", "host", "changed", "control")


class _Figures(Record):
    images: int
    concepts: Concepts
    tested: list[Finding]
    evidence: list[Evidence]
    pairs: list[Pair]
    rare_pairs: list[RarePair]
    unpaired_classes: int = 0


def store_audit(audit: Audit, folder: Path) -> None:
    """In the run's `audit` folder, it is the one that `stored_audit` finds."""
    figures = _Figures(**{name: getattr(audit, name) for name in _Figures.model_fields})
    tensors = {"figures": as_tensor(figures)}
    for number, case in enumerate(audit.demonstrations):
        for name, tensor in vars(case).items():
            tensors[f"{number}.{name}"] = (tensor * 255).round().to(torch.uint8) if name in IMAGES else tensor
    write_kept(folder / Path(AUDIT).name, audit.provenance, tensors)


def stored_audit(run: Run, images: ImageSet | None = None) -> Audit | None:
    """The run's audit of `images`, or of its own test images, with no gates. None if it has none, or a stale one."""
    data = run.manifest.data.fingerprints["test"] if images is None else images.fingerprint
    source = Provenance(data=data, weights=run.weights_digest)
    tensors = read_kept(run.path / AUDIT, source)
    if not tensors:
        return None
    cases: list[Demonstration] = []
    while f"{len(cases)}.mask" in tensors:
        parts = {field.name: tensors[f"{len(cases)}.{field.name}"] for field in fields(Demonstration)}
        cases.append(Demonstration(**(parts | {name: parts[name] / 255 for name in IMAGES})))
    figures = from_tensor(_Figures, tensors["figures"])
    return Audit(run=run, provenance=source, demonstrations=cases, gates=[], **dict(figures))
