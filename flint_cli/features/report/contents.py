"""The results that a run's report shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from flint_cli.data.imageset import ImageSet
from flint_cli.features.audit import Audit, in_review_order, names_nothing, stored_audit
from flint_cli.features.drift import open_field
from flint_cli.features.evaluate import Evaluation
from flint_cli.features.fit import check_weights_current
from flint_cli.features.slices import Slices
from flint_cli.gates import Gate, GateResult
from flint_cli.run.images import DataChoice, open_images
from flint_cli.run.measures import Measures
from flint_cli.run.privacy import found_path
from flint_cli.run.remembered import PageState, read_page_state, remembered_review
from flint_cli.run.repair import RepairRecord, read_repair
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.progress import log
from flint_cli.verdict import Context, Finding, Result, Verdict, analyse, verdict


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """`results` are the analyses', by name, with the decisions in `review`. The run may come from a `repair`."""

    run: Run
    images: ImageSet | None
    results: dict[str, Result]
    require: Sequence[str]
    review: Path | None
    repair: RepairRecord | None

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
        return self.results["measures"].detail

    @property
    def audit(self) -> Audit | None:
        return self.results["audit"].detail

    @property
    def slices(self) -> Slices | None:
        return self.results["slices"].detail

    @property
    def measures(self) -> Measures:
        return self.evaluation.measures if self.evaluation else self.run.measures


def bare_report(context: Context, require: Sequence[str], lapsed: dict[str, str] | None = None) -> Report:
    """All that the verdict rests on, without the pictures. The gates that have `lapsed` are not met, for a reason."""
    run = context.run
    lapsed = lapsed or {}
    results = analyse(context, [text for text in require if text not in lapsed])
    results["lapsed"] = Result(gates=[Gate.parse(text).unmet(why) for text, why in lapsed.items()])
    return Report(run, context.images, results, require, context.review, read_repair(run.path))


def remembered_report(
    run: Run, images: ImageSet | None, subject: str | None = None, review: Path | None = None, download: bool = True
) -> Report:
    """Bare, with the requirements of the run's latest check, and its decisions unless another `review` is given."""
    state = read_page_state(run)
    field = _remembered_field(run, state) if images else None
    # A run that was audited without a download, on purpose or not, does not get one for a page.
    download = download and (images is None or stored_audit(run, images) is None)
    context = Context(run, images, field, subject, review or remembered_review(run), download=download)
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
