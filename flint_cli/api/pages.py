"""What people read and answer: the report, decisions on its findings, the attributes' names, and the survey."""

from collections.abc import Sequence
from pathlib import Path

from flint_cli.api.arguments import Data, File, data_choice, images_of, listed, path_or_none, text_or_none
from flint_cli.config.naming import NameRequest
from flint_cli.features import naming
from flint_cli.features.report import ReportOutput, completed, images_if_at_hand, remembered_report
from flint_cli.features.review import Review, decide
from flint_cli.features.survey import Survey, SurveyScores, score_answers, survey
from flint_cli.run.run import Run
from flint_cli.verdict import Decision


def report(
    run: Run,
    data: Data | None = None,
    *,
    split: str | None = None,
    subject: File = None,
    review: File = None,
    skip_bad: bool = False,
) -> ReportOutput:
    """The whole run, for one HTML file."""
    images = images_if_at_hand(run, data_choice(run, data, split, skip_bad))
    return completed(remembered_report(run, images, text_or_none(subject), path_or_none(review)))


def review(
    run: Run,
    data: Data | None = None,
    *,
    accept: int | Sequence[int] = (),
    reject: int | Sequence[int] = (),
    confirm: int | Sequence[int] = (),
    withdraw: int | Sequence[int] = (),
    reason: str = "",
    file: File = None,
    edits: str | None = None,
    split: str | None = None,
    skip_bad: bool = False,
) -> Review:
    """List the findings, and decide on them by their numbers. `reject` means `confirm`; `file` is `--review`."""
    images = images_if_at_hand(run, data_choice(run, data, split, skip_bad))
    choices: list[tuple[int, Decision | None]] = [(number, "accepted") for number in listed(accept)]
    choices += [(number, "rejected") for number in (*listed(confirm), *listed(reject))]
    choices += [(number, None) for number in listed(withdraw)]
    return decide(run, images, choices, reason, path_or_none(file), edits)


def name(
    run: Run,
    attribute: int | None = None,
    text: str | None = None,
    *,
    auto: bool = False,
    accept: bool = False,
    search: str | None = None,
    namer: File = None,
    vocabulary: File = None,
    import_file: File = None,
    data: Data | None = None,
    split: str | None = None,
    skip_bad: bool = False,
) -> naming.NameList | naming.Suggested | naming.Search:
    """Name an attribute, or with empty text remove its name, and return all the names.

    The keywords are the flags of `flint name`: with `auto` it returns the suggestions, and with `search` the ranking.
    """
    model = None if namer is None else str(namer)
    request = NameRequest(
        attribute, text, auto, accept, search, model, path_or_none(vocabulary), path_or_none(import_file)
    )
    if not request.needs_namer:
        return naming.edit_names(run, request)
    images = images_of(run, data, split, skip_bad, "train")
    options = naming.NamerOptions(request.model, request.vocabulary)
    if search is not None:
        return naming.search(run, images, search, options)
    result = naming.suggest(run, images, options)
    result.store()
    if accept:
        naming.accept_suggestions(run)
    return result


def carry_names(
    run: Run,
    old: Run,
    data: Data | None = None,
    *,
    split: str | None = None,
    min_similarity: float = 0.5,
    skip_bad: bool = False,
) -> naming.Carried:
    """Carry the names of `old` over to `run`, as `flint name --from` does."""
    return naming.carry(run, old, images_of(run, data, split, skip_bad, "test"), min_similarity)


def survey_make(run: Run, *, seed: int = 0) -> Survey:
    """A questionnaire on the named attributes."""
    return survey(run, seed)


def survey_score(files: Sequence[str | Path], key: str | Path) -> SurveyScores:
    """Score readers' answers against a key file, or a folder of them."""
    return score_answers([Path(file) for file in files], Path(key))
