"""Everything that a run's report shows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.features.audit import Audit, in_review_order, names_nothing, stored_audit
from flint_cli.features.drift import open_field
from flint_cli.features.evaluate import Evaluation
from flint_cli.features.fit import check_weights_current
from flint_cli.features.report.redrawn import current_redrawn
from flint_cli.features.slices import Slices
from flint_cli.gates import Gate, GateResult
from flint_cli.interpreter.local import Interpretation, interpret
from flint_cli.output.plain_words import counted
from flint_cli.run.images import DataChoice, open_images
from flint_cli.run.measures import Measures
from flint_cli.run.predictions import Predictions
from flint_cli.run.privacy import found_path
from flint_cli.run.remembered import PageState, read_page_state, remembered_review
from flint_cli.run.repair import RepairRecord, read_repair
from flint_cli.run.run import Run
from flint_cli.run.scored import predictions_of
from flint_cli.support.deadline import NEVER, Deadline
from flint_cli.support.errors import InputError
from flint_cli.support.progress import log
from flint_cli.verdict import Context, Finding, Result, Verdict, analyse, verdict

MAX_EXPLANATIONS = 12
# AM+PI takes a fraction of a second for a small image, and several seconds for a photo.
REDRAWN_SMALL = 32
REDRAWN_PHOTOS = 6


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """`results` are the analyses', by name. `review` is the file of decisions that they applied.

    `repair` is set if the run came from one. `explanations` has test pixels (C, H, W) with their label and
    interpretation. `redrawn` has the foremost attributes' AM+PI pictures (C, H, W).
    """

    run: Run
    results: dict[str, Result]
    require: Sequence[str]
    review: Path | None
    repair: RepairRecord | None
    explanations: list[tuple[Tensor, int, Interpretation]] = field(default_factory=list)
    redrawn: dict[int, Tensor] = field(default_factory=dict)

    @cached_property
    def verdict(self) -> Verdict:
        return verdict(self.run, self.results.values(), self.review, self.repair)

    @property
    def gates(self) -> list[GateResult]:
        """In the order in which they were given."""
        by_text = {gate.require: gate for gate in self.verdict.gates}
        return [by_text[text.strip()] for text in self.require]

    @cached_property
    def reviewable(self) -> list[Finding]:
        """As `flint review` numbers them. The audit's come first, as its questions name them by number."""
        names = sorted(self.results, key=lambda name: name != "audit")
        return [finding for name in names for finding in in_review_order(self.results[name].findings)]

    @property
    def evaluation(self) -> Evaluation | None:
        return self._detail("measures")

    @property
    def audit(self) -> Audit | None:
        return self._detail("audit")

    @property
    def slices(self) -> Slices | None:
        return self._detail("slices")

    @property
    def predictions(self) -> Predictions | None:
        return predictions_of(self.run, self.evaluation.images) if self.evaluation else None

    @property
    def measures(self) -> Measures:
        return self.evaluation.measures if self.evaluation else self.run.measures

    def _detail(self, name: str) -> Any:
        return self.results[name].detail


def bare_report(context: Context, require: Sequence[str], lapsed: dict[str, str] | None = None) -> Report:
    """All that the verdict rests on, without the pictures. The gates that have `lapsed` are not met, for a reason."""
    run = context.run
    lapsed = lapsed or {}
    results = analyse(context, [text for text in require if text not in lapsed])
    results["lapsed"] = Result(gates=[Gate.parse(text).unmet(why) for text, why in lapsed.items()])
    return Report(run, results, require, context.review, read_repair(run.path))


def completed(bare: Report, deadline: Deadline = NEVER) -> Report:
    run = bare.run
    if not run.recipe.thumbnails:
        return bare
    foremost = _foremost(run, bare.verdict.findings)
    redrawn = current_redrawn(run, foremost, deadline)
    undrawn = counted(len(foremost) - len(redrawn), "attribute")
    left_out = [f"AM+PI was not drawn for {undrawn}, for want of time."] if len(redrawn) < len(foremost) else []
    return replace(
        bare,
        results=bare.results | {"pictures": Result(left_out=left_out)},
        explanations=_explanations(bare.evaluation) if bare.evaluation else [],
        redrawn={attribute: pixels for attribute, pixels in redrawn.items() if pixels.numel()},
    )


def remembered_report(
    run: Run, images: ImageSet | None, subject: str | None = None, review: Path | None = None, download: bool = True
) -> Report:
    """Bare, with the requirements of the run's latest check, and its decisions unless another `review` is given."""
    state = read_page_state(run)
    context = Context(
        run,
        images,
        field_images=_remembered_field(run, state) if images else None,
        subject=subject,
        review=review or remembered_review(run),
        # A run that was audited without a download, on purpose or not, does not get one for a page.
        download=download and (images is None or stored_audit(run, images) is None),
    )
    lapsed = {text: why for text in state.require if (why := _why_lapsed(run, images, state, Gate.parse(text)))}
    return bare_report(context, state.require, lapsed)


def _why_lapsed(run: Run, images: ImageSet | None, state: PageState, gate: Gate) -> str | None:
    """Why a gate of an earlier check can no longer be decided, if so."""
    if images is None:
        return "the images are not at hand"
    if images.fingerprint != state.data:
        return "it was required of other images than these"
    if names_nothing(run, gate):
        return "no attribute has that name any more"
    try:
        check_weights_current(run)
    except InputError:
        return "the weights' file has changed since this run was made"
    return None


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


def _foremost(run: Run, findings: list[Finding]) -> list[int]:
    """Each shortcut's leading attribute, then the most relevant ones."""
    leading = [j for finding in findings if finding.is_shortcut for j in finding.attributes[:1]]
    relevant = run.scan.relevance.nan_to_num(0).amax(0).argsort(descending=True, stable=True).tolist()
    most = REDRAWN_SMALL if run.manifest.has_small_images else REDRAWN_PHOTOS
    return list(dict.fromkeys(leading + relevant))[:most]


def _explanations(evaluation: Evaluation) -> list[tuple[Tensor, int, Interpretation]]:
    """A seeded image of each class, or of a seeded dozen of them."""
    images = evaluation.images
    outcomes = evaluation.answers
    first: dict[int, int] = {}
    for index in torch.randperm(len(images), generator=torch.Generator().manual_seed(0)).tolist()[:5000]:
        first.setdefault(int(outcomes.predicted[index]), index)
    chosen = sorted(list(first.items())[:MAX_EXPLANATIONS])
    pixels = images.pixels(torch.tensor([index for _, index in chosen]))
    labels = [int(outcomes.labels[index]) for _, index in chosen]
    return list(zip(pixels, labels, interpret(evaluation.run.model, pixels), strict=True))
