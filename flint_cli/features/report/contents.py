"""Everything that a run's report shows."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.features.audit import Audit, AuditRequest, stored_audit
from flint_cli.features.dataset import DataOutput
from flint_cli.features.drift import DriftOutput, open_field
from flint_cli.features.evaluate import Evaluation, current_evaluation
from flint_cli.features.report.redrawn import current_redrawn
from flint_cli.features.report.requirements import Decided, decide_again
from flint_cli.features.slices import Slices, SlicesOptions, slices
from flint_cli.gates import GateResult
from flint_cli.interpreter.local import Interpretation, interpret
from flint_cli.run.images import DataChoice, open_images
from flint_cli.run.measures import Measures
from flint_cli.run.page import PageState, read_page_state, remembered_review
from flint_cli.run.predictions import Predictions
from flint_cli.run.privacy import found_path
from flint_cli.run.repair import RepairRecord, read_repair
from flint_cli.run.results import predictions_of
from flint_cli.run.run import Run
from flint_cli.support.deadline import NEVER, Deadline
from flint_cli.support.errors import InputError
from flint_cli.support.progress import log

MAX_EXPLANATIONS = 12
# AM+PI takes a fraction of a second for a small image, and several seconds for a photo.
REDRAWN_SMALL = 32
REDRAWN_PHOTOS = 6


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Without images there is no `evaluation`, `predictions` or `slices`, and an `audit` only if one was stored.

    `repair` is set if the run came from one. `explanations` has test pixels (C, H, W) with their label and
    interpretation. `redrawn` has the foremost attributes' AM+PI pictures (C, H, W), but for the `undrawn`.
    """

    run: Run
    evaluation: Evaluation | None
    predictions: Predictions | None
    audit: Audit | None
    data: DataOutput | None
    drift: DriftOutput | None
    slices: Slices | None
    repair: RepairRecord | None
    explanations: list[tuple[Tensor, int, Interpretation]]
    redrawn: dict[int, Tensor]
    undrawn: int
    gates: list[GateResult]
    review: Path | None
    unwanted: list[int]

    @property
    def measures(self) -> Measures:
        return self.evaluation.measures if self.evaluation else self.run.measures


def bare_report(run: Run, images: ImageSet | None, decided: Decided, review: Path | None) -> Report:
    """All that the verdict rests on, without the slices and pictures. `review` is the file that was applied."""
    return Report(
        run=run,
        evaluation=current_evaluation(run, images) if images else None,
        predictions=predictions_of(run, images) if images else None,
        audit=decided.audit,
        data=DataOutput.of(decided.data) if decided.data else None,
        drift=DriftOutput.of(decided.drift) if decided.drift else None,
        slices=None,
        repair=read_repair(run.path),
        explanations=[],
        redrawn={},
        undrawn=0,
        gates=decided.gates,
        review=review,
        unwanted=read_page_state(run).unwanted,
    )


def completed(bare: Report, deadline: Deadline = NEVER) -> Report:
    run = bare.run
    evaluation = bare.evaluation
    concepts = bare.audit.concepts if bare.audit else None
    sliced = slices(run, evaluation.images, SlicesOptions(concepts)) if evaluation else None
    foremost = _foremost(run, bare.audit) if run.recipe.thumbnails else []
    redrawn = current_redrawn(run, foremost, deadline)
    return replace(
        bare,
        slices=sliced,
        explanations=_explanations(evaluation) if evaluation and run.recipe.thumbnails else [],
        redrawn={attribute: pixels for attribute, pixels in redrawn.items() if pixels.numel()},
        undrawn=len(foremost) - len(redrawn),
    )


def rebuilt_report(run: Run, images: ImageSet | None, subject: str | None = None, review: Path | None = None) -> Report:
    """With the requirements of the run's latest check, and its decisions unless another `review` is given."""
    state = read_page_state(run)
    review = review or remembered_review(run)
    # A run that was audited without a download, on purpose or not, does not get one for a page.
    is_first = images is None or stored_audit(run, images) is None
    request = AuditRequest(state.require, subject=subject, review=review, download=is_first)
    decided = decide_again(run, images, request, state.data, _remembered_field(run, state))
    return completed(bare_report(run, images, decided, review))


def _remembered_field(run: Run, state: PageState) -> ImageSet | None:
    if state.field is None:
        return None
    labels = found_path(run, state.labels) if state.labels else None
    try:
        return open_field(run, DataChoice(found_path(run, state.field), skip_bad=True), labels)
    except InputError as error:
        log.warning(f"{error} The report goes without the images from the field.")
        return None


def images_if_at_hand(run: Run, choice: DataChoice) -> ImageSet | None:
    """A report can do without the run's own data, but not without data that were asked for."""
    try:
        return open_images(run, choice, "test")
    except InputError as error:
        if choice.data:
            raise
        log.warning(f"{error} The report goes without test images, and shows only what the run has stored.")
        return None


def _foremost(run: Run, audited: Audit | None) -> list[int]:
    """Each shortcut's leading attribute, then the most relevant ones."""
    leading = [j for finding in audited.shortcuts for j in finding.attributes[:1]] if audited else []
    relevant = run.scan.relevance.nan_to_num(0).amax(0).argsort(descending=True, stable=True).tolist()
    most = REDRAWN_SMALL if run.manifest.has_small_images else REDRAWN_PHOTOS
    return list(dict.fromkeys(leading + relevant))[:most]


def _explanations(evaluation: Evaluation) -> list[tuple[Tensor, int, Interpretation]]:
    """A seeded image of each class, or of a seeded dozen of them."""
    images = evaluation.images
    outcomes = evaluation.outcomes
    first: dict[int, int] = {}
    for index in torch.randperm(len(images), generator=torch.Generator().manual_seed(0)).tolist()[:5000]:
        first.setdefault(int(outcomes.predicted[index]), index)
    chosen = sorted(list(first.items())[:MAX_EXPLANATIONS])
    pixels = images.pixels(torch.tensor([index for _, index in chosen]))
    labels = [int(outcomes.labels[index]) for _, index in chosen]
    return list(zip(pixels, labels, interpret(evaluation.run.model, pixels), strict=True))
