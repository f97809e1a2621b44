"""An audit in one file, from which the report and a repair take it without trying anything again."""

import json
from collections import defaultdict
from pathlib import Path

from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.experiment import Example
from flint_cli.features.audit.concepts import Concepts
from flint_cli.features.audit.evidence import Evidence
from flint_cli.features.audit.findings import Finding
from flint_cli.features.audit.pairs import Pair, RarePair
from flint_cli.features.audit.patches import Patches, as_bytes
from flint_cli.features.audit.result import Audit
from flint_cli.features.audit.subject import SubjectSource
from flint_cli.run.format import AUDIT, migrate_audit
from flint_cli.run.results import Provenance, as_tensor, read_cached, write_cached
from flint_cli.run.run import Run
from flint_cli.support.records import Record

IMAGES = ("donor", "host", "changed", "control")


class _Figures(Record):
    images: int
    is_constant: bool
    fidelity: float
    subject: SubjectSource | None
    concepts: Concepts
    tested: list[Finding]
    evidence: list[Evidence]
    pairs: list[Pair]
    rare_pairs: list[RarePair]
    unpaired_classes: int = 0
    trials: int | None = None


def store_audit(audit: Audit, folder: Path) -> None:
    """In the run's `audit` folder, it is the one that `stored_audit` finds."""
    tensors = {"figures": as_tensor(_Figures(**{name: getattr(audit, name) for name in _Figures.model_fields}))}
    for number, example in audit.examples.items():
        for name, tensor in vars(example).items():
            tensors[f"example.{number}.{name}"] = as_bytes(tensor) if name in IMAGES else tensor
    for number, patches in audit.patches.items():
        tensors |= {f"patches.{number}.{name}": tensor for name, tensor in vars(patches).items()}
    for number, (pixels, mask) in enumerate(audit.subjects):
        tensors |= {f"subject.{number}.pixels": as_bytes(pixels), f"subject.{number}.mask": mask}
    write_cached(folder / Path(AUDIT).name, audit.provenance, tensors)


def stored_audit(run: Run, images: ImageSet | None = None) -> Audit | None:
    """The run's audit of `images`, or of its own test images. None if it has none, or one of other data or weights."""
    data = run.manifest.data.fingerprints["test"] if images is None else images.fingerprint
    source = Provenance(data=data, weights=run.weights_digest)
    tensors = read_cached(run.path / AUDIT, source)
    if not tensors:
        return None
    figures = json.loads(tensors.pop("figures").numpy().tobytes())
    names = migrate_audit(figures, list(tensors), run.classes)
    groups: dict[str, dict[int, dict[str, Tensor]]] = defaultdict(lambda: defaultdict(dict))
    for name, tensor in zip(names, tensors.values(), strict=True):
        group, number, part = name.split(".")
        groups[group][int(number)][part] = tensor
    return Audit(
        run=run,
        provenance=source,
        examples={
            number: Example(**(parts | {name: parts[name] / 255 for name in IMAGES}))
            for number, parts in groups["example"].items()
        },
        patches={number: Patches(**parts) for number, parts in groups["patches"].items()},
        subjects=[(parts["pixels"] / 255, parts["mask"]) for _, parts in sorted(groups["subject"].items())],
        **dict(_Figures.model_validate(figures)),
    )
