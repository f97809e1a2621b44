"""An audit in one file, from which the report and a repair take it without trying anything again."""

from collections import defaultdict

from torch import Tensor

from flint_cli.cues import Cues
from flint_cli.data.imageset import ImageSet
from flint_cli.experiment import Example
from flint_cli.features.audit.doubts import Coverage
from flint_cli.features.audit.evidence import Evidence
from flint_cli.features.audit.pairs import Pair, RarePair
from flint_cli.features.audit.result import Audit
from flint_cli.features.audit.traits import TraitScores
from flint_cli.regions.patches import Patches, as_bytes
from flint_cli.run.cache import Cache, Entry, provenance
from flint_cli.run.old_audits import read_old_audit
from flint_cli.run.run import Run
from flint_cli.support.records import Record
from flint_cli.verdict import Finding

IMAGES = ("donor", "host", "changed", "control")


class _Figures(Record):
    coverage: Coverage
    cues: Cues
    tested: list[Finding]
    evidence: list[Evidence]
    traits: TraitScores = TraitScores()
    pairs: list[Pair]
    rare_pairs: list[RarePair]
    unpaired_classes: int = 0


def audit_cache(run: Run, images: ImageSet | str, inputs: object = None) -> Cache:
    """`inputs` are all that an audit of `images` depends on, apart from the run."""
    return Cache(run, "audit", images, inputs, folder="audit")


def store_audit(audit: Audit, cache: Cache) -> None:
    figures = _Figures(**{name: getattr(audit, name) for name in _Figures.model_fields})
    cache.write(figures, _pictures(audit) if audit.run.recipe.thumbnails else {})


def cached_audit(cache: Cache, fingerprint: str) -> Audit | None:
    """The audit of these very inputs."""
    entry = cache.read(_Figures)
    return _audit(cache.run, fingerprint, entry) if entry else None


def stored_audit(run: Run, images: ImageSet | None = None, any_setup: bool = False) -> Audit | None:
    """The run's latest audit of `images`, or of its own test images, by any release. No gate may rest on it.

    With `any_setup`, one from before a change of settings or code will do: its outlines are as good.
    """
    fingerprint = run.manifest.data.fingerprints["test"] if images is None else images.fingerprint
    entry = audit_cache(run, fingerprint).latest(_Figures, any_setup)
    if entry is None and (old := read_old_audit(run, fingerprint, any_setup)):
        entry = Entry(_Figures.model_validate(old[0]), old[1])
    return _audit(run, fingerprint, entry) if entry else None


def _pictures(audit: Audit) -> dict[str, Tensor]:
    tensors = {}
    for number, example in audit.examples.items():
        for name, tensor in vars(example).items():
            tensors[f"example.{number}.{name}"] = as_bytes(tensor) if name in IMAGES else tensor
    for number, patches in audit.patches.items():
        tensors |= {f"patches.{number}.{name}": tensor for name, tensor in vars(patches).items()}
    for number, (pixels, mask) in enumerate(audit.subjects):
        tensors |= {f"subject.{number}.pixels": as_bytes(pixels), f"subject.{number}.mask": mask}
    for number, rows in audit.trait_pixels.items():
        tensors |= {f"trait.{number}.{place}": as_bytes(row) for place, row in enumerate(rows)}
    return tensors


def _audit(run: Run, fingerprint: str, entry: Entry[_Figures]) -> Audit:
    groups: dict[str, dict[int, dict[str, Tensor]]] = defaultdict(lambda: defaultdict(dict))
    for name, tensor in entry.tensors.items():
        group, number, part = name.split(".")
        groups[group][int(number)][part] = tensor
    return Audit(
        run=run,
        provenance=provenance(run, fingerprint),
        examples={
            number: Example(**(parts | {name: parts[name] / 255 for name in IMAGES}))
            for number, parts in groups["example"].items()
        },
        patches={number: Patches(**parts) for number, parts in groups["patches"].items()},
        subjects=[(parts["pixels"] / 255, parts["mask"]) for _, parts in sorted(groups["subject"].items())],
        trait_pixels={n: [row / 255 for _, row in sorted(rows.items())] for n, rows in groups["trait"].items()},
        **dict(entry.record),
    )
