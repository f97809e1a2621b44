"""The slow parts of a report. Each is read from the run if it is current, and else computed and kept there."""

from collections.abc import Callable
from dataclasses import asdict, fields, replace

import torch
from torch import Tensor

from flint_cli.audit import Audit, reviewed, store_audit, stored_audit
from flint_cli.data.imageset import ImageSet
from flint_cli.engine.audit import AuditRequest, audit, reusable_audit
from flint_cli.engine.evaluate import Disagreement, EvaluateOptions, Evaluation, evaluate, stored_evaluation
from flint_cli.engine.illustrations import example_samples
from flint_cli.engine.metrics import Outcomes
from flint_cli.run.format import AUDIT
from flint_cli.run.measures import Measures
from flint_cli.run.readout import Readout
from flint_cli.run.results import as_tensor, from_tensor, provenance, read_kept, write_kept
from flint_cli.run.run import Run
from flint_cli.support.deadline import Deadline
from flint_cli.support.progress import log
from flint_cli.support.records import Record
from flint_cli.support.sharing import by_first

EVALUATION = "report/evaluation.safetensors"
REDRAWN = "report/redrawn.safetensors"
# Testing each attribute by itself takes minutes, unless they are few and the images small.
MOST_PAIRED_ATTRIBUTES = 32


class _Figures(Record):
    measures: Measures
    disagreements: list[Disagreement]


def current_evaluation(run: Run, images: ImageSet) -> Evaluation:
    if stored := stored_evaluation(run, images) or _kept_evaluation(run, images):
        return stored
    found = evaluate(run, images, EvaluateOptions())
    tensors = {"figures": as_tensor(_Figures(measures=found.measures, disagreements=found.disagreements))}
    for part in (found.outcomes, run.readouts[images.fingerprint]):
        tensors |= {f"{type(part).__name__}.{name}": tensor for name, tensor in asdict(part).items()}
    keep(lambda: write_kept(run.path / EVALUATION, found.provenance, tensors))
    return found


def _kept_evaluation(run: Run, images: ImageSet) -> Evaluation | None:
    source = provenance(run, images)
    tensors = read_kept(run.path / EVALUATION, source)
    if not tensors:
        return None

    def columns(kind: type[Outcomes | Readout]) -> list[Tensor]:
        return [tensors[f"{kind.__name__}.{field.name}"] for field in fields(kind)]

    run.readouts.setdefault(images.fingerprint, Readout(*columns(Readout)))
    figures = from_tensor(_Figures, tensors["figures"])
    if figures.measures.is_outdated:
        return None
    outcomes = Outcomes(*columns(Outcomes))
    return Evaluation(run, source, images, figures.measures, outcomes, figures.disagreements, None, [])


def current_audit(run: Run, images: ImageSet | None, request: AuditRequest) -> Audit | None:
    """With no `images`, only a stored audit will do. A run without maps can have none."""
    if images is None:
        stored = stored_audit(run)
        return stored and reviewed(stored, request.review)
    if stored := reusable_audit(run, images, request):
        return stored
    if not run.model.has_maps and not request.require:
        return None
    is_small = run.manifest.has_small_images and run.attribute_count <= MOST_PAIRED_ATTRIBUTES
    found = audit(run, images, replace(request, pairs=is_small and not request.deadline.is_set))
    keep(lambda: store_audit(found, (run.path / AUDIT).parent))
    return found


def current_redrawn(run: Run, attributes: list[int], deadline: Deadline) -> dict[int, Tensor]:
    """The AM+PI picture (C, H, W) of each attribute's first example that there is time for. A failure is empty."""
    source = provenance(run, None)
    kept = read_kept(run.path / REDRAWN, source) or {}
    missing = [attribute for attribute in attributes if str(attribute) not in kept]
    for group in [[attribute] for attribute in missing] if deadline.is_set else [missing]:
        if not group or deadline.left() <= 0:
            break
        for attribute, samples in example_samples(run, group, amplified=1).items():
            result = samples[0].amplified if samples else None
            # A failure is kept too, so that it is not tried again.
            pixels = result.pixels if result and not result.failed else torch.empty(0)
            kept[str(attribute)] = (pixels * 255).round().to(torch.uint8)
        keep(lambda: write_kept(run.path / REDRAWN, source, kept))
    return {attribute: kept[str(attribute)] / 255 for attribute in attributes if str(attribute) in kept}


def keep(write: Callable[[], None]) -> None:
    """A run that cannot be written to still gets its report."""

    def attempt() -> None:
        try:
            write()
        except OSError as error:
            log.warning(f"A result could not be kept in the run ({error.strerror}), so it will be computed again.")

    by_first(attempt)
