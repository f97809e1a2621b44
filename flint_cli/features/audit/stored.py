"""An audit in one file, from which the report and a repair take it without trying anything again."""

import json
from collections import defaultdict
from collections.abc import Callable

from torch import Tensor

from flint_cli.config.data import is_box
from flint_cli.data.annotations import BESIDE
from flint_cli.data.imageset import ImageSet
from flint_cli.experiment import Example
from flint_cli.features.audit.concepts import Concepts
from flint_cli.features.audit.evidence import Evidence
from flint_cli.features.audit.findings import Finding
from flint_cli.features.audit.pairs import Pair, RarePair
from flint_cli.features.audit.patches import Patches, as_bytes
from flint_cli.features.audit.result import Audit
from flint_cli.features.audit.subject import SubjectSource
from flint_cli.run.format import AUDIT, OTHER_AUDIT, migrate_audit
from flint_cli.run.privacy import found_path, stored_path
from flint_cli.run.results import as_tensor, provenance_of, read_cached, stored_provenance, write_cached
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


def store_audit(audit: Audit) -> None:
    """In the run, where `stored_audit` finds it."""
    figures = _Figures(**{name: getattr(audit, name) for name in _Figures.model_fields})
    tensors = {"figures": as_tensor(_with_subject(figures, lambda path: stored_path(audit.run, path)))}
    if audit.run.recipe.thumbnails:
        tensors |= _pictures(audit)
    write_cached(audit.run.path / _file_for(audit.run, audit.provenance.data), audit.provenance, tensors)


def _pictures(audit: Audit) -> dict[str, Tensor]:
    tensors = {}
    for number, example in audit.examples.items():
        for name, tensor in vars(example).items():
            tensors[f"example.{number}.{name}"] = as_bytes(tensor) if name in IMAGES else tensor
    for number, patches in audit.patches.items():
        tensors |= {f"patches.{number}.{name}": tensor for name, tensor in vars(patches).items()}
    for number, (pixels, mask) in enumerate(audit.subjects):
        tensors |= {f"subject.{number}.pixels": as_bytes(pixels), f"subject.{number}.mask": mask}
    return tensors


def _file_for(run: Run, fingerprint: str | None) -> str:
    return AUDIT if run.splits.get(fingerprint or "") == "test" else OTHER_AUDIT.format(data=fingerprint)


def _with_subject(figures: _Figures, convert: Callable[[str], object]) -> _Figures:
    """`figures` with the path of the subject's files converted, if it has one."""
    subject = figures.subject
    if not subject or not subject.given or is_box(subject.given) or subject.given == BESIDE:
        return figures
    return figures.model_copy(update={"subject": subject.model_copy(update={"given": str(convert(subject.given))})})


def stored_audit(run: Run, images: ImageSet | None = None, any_setup: bool = False) -> Audit | None:
    """The run's audit of `images`, or of its own test images. None if it has none that is of today's inputs.

    With `any_setup`, one from before a change of settings or code will do: its outlines are as good.
    """
    file = AUDIT if images is None else _file_for(run, images.fingerprint)
    stored = stored_provenance(run, file)
    if stored is None:
        return None
    # Release 0.2.0, whose results have no `setup`, kept an audit of any images in the file for the run's own.
    own = stored.data if stored.setup else run.manifest.data.fingerprints["test"]
    source = provenance_of(run, own if images is None else images.fingerprint)
    if any_setup:
        source = source.model_copy(update={"setup": stored.setup})
    tensors = read_cached(run, file, source)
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
        **dict(_with_subject(_Figures.model_validate(figures), lambda path: found_path(run, path))),
    )
