"""The commands that name attributes, and test those names on people."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import flint_cli
from flint_cli.cli import flags
from flint_cli.cli.flags import argument, flag, switch
from flint_cli.cli.session import Session, command
from flint_cli.config.naming import NameRequest
from flint_cli.output.commands import repair_command, run_flags
from flint_cli.output.summary import percent
from flint_cli.run.folders import find_run
from flint_cli.support.errors import listing
from flint_cli.support.progress import log
from flint_cli.support.text import attribute_label, command_line

if TYPE_CHECKING:
    from flint_cli.features.naming import Carried, NameList, Search, Suggested

SCORE = "The score is how well the phrase predicts where the attribute fires: 0.5 is chance, and 1 is perfect."
SHOWN = 15


@command(
    argument("attribute", int, "Name the attribute with this number.", None, metavar="[N]"),
    argument("text", str, "Give it this name, or '' to remove its name.", None, metavar="[TEXT]"),
    switch("--auto", "Suggest a name for each attribute."),
    switch("--accept", "Adopt all suggested names, or only that of attribute N."),
    flag("--search", str, "Rank the attributes by how well they match this phrase."),
    flags.NAMER,
    flags.VOCABULARY,
    flag("--import", Path, "Apply the edits that the report page saved.", name="edits"),
    flag("--from", Path, "Copy names from the matching attributes of this earlier run.", name="source"),
    flag("--min-similarity", float, "With --from, match attributes that are at least this similar.", 0.5, min=0, max=1),
    flags.DOWNLOAD,
    *flags.OPENING,
    *flags.IMAGES,
    *flags.PRINTING,
)
def name(session: Session, edits: Path | None, source: Path | None, min_similarity: float, **keywords: Any) -> None:
    """Give names to attributes (learned visual patterns), or list their names.

    Example: `flint name 7 watermark`

    Type a name yourself, get suggestions with `--auto`, or copy an earlier run's names with `--from`.
    """
    images = {one.name: keywords.pop(one.name, None) for one in flags.IMAGES}
    # Making the request refuses flags that clash. Only the command has --from among them.
    request = NameRequest(edits=edits, source=source, **keywords)
    run = session.open_run()
    if source:
        old = flint_cli.open_run(source, model=session.model, device=session.device, trust_code=session.trust_code)
        _show_carried(session, flint_cli.carry_names(run, old, min_similarity=min_similarity, **images))
        return
    from flint_cli.features.naming import Search, Suggested

    earlier = dict(run.names.by_attribute)
    result = flint_cli.name(run, import_file=edits, **keywords, **images)
    if isinstance(result, Suggested):
        _show_suggested(session, result, earlier, request.accept)
    elif isinstance(result, Search):
        _show_search(session, result)
    else:
        _show_names(session, result)


def _show_names(session: Session, result: "NameList") -> None:
    run = result.run
    repair = command_line(repair_command(run, result.unwanted or []))
    session.json(result.to_dict() | ({"repair": repair} if result.unwanted else {}))
    shown = sorted({*result.names, *run.suggestions})
    session.table(("Attribute", "Name"), [(f"#{number}", run.label(number).partition(" ")[2]) for number in shown])
    if result.accepted is not None:
        session.line(f"Suggestions adopted: {len(result.accepted)}. Existing names were kept.")
    if result.unwanted:
        session.line("To make the model do without the attributes marked as unwanted:", f"  {repair}")


def _show_suggested(session: Session, result: "Suggested", earlier: dict[int, str], accept: bool) -> None:
    """`earlier` holds the names from before any suggestion was accepted."""
    accepted = sorted(result.run.names.by_attribute.keys() - earlier.keys())
    session.json(result.to_dict() | ({"accepted": accepted} if accept else {}))
    rows = []
    for entry in result.suggestions:
        remark = ", ".join(entry.alternatives) if entry.name else f"({entry.reason})"
        label = attribute_label(entry.attribute, earlier.get(entry.attribute))
        rows.append((label, entry.name or "unclear", _score(entry.score), remark))
    session.table(("Attribute", "Suggested", "Score", "Alternatives"), rows)
    session.line(SCORE)
    if accept:
        session.line(f"Suggestions adopted: {len(accepted)}.")
    elif any(entry.name for entry in result.suggestions):
        session.suggest("flint", "name", "--accept", *run_flags(result.run))


def _show_search(session: Session, result: "Search") -> None:
    from flint_cli.features.naming import LEAST_SCORE

    session.json(result.to_dict())
    run = result.run
    best = list(result.scores.items())[:SHOWN]
    session.table(("Attribute", "Score"), [(run.label(attribute), _score(score)) for attribute, score in best])
    session.line(SCORE)
    attribute, score = best[0]
    if score is None or score < LEAST_SCORE:
        session.line(f"No attribute matches '{result.phrase}' well.")
    else:
        session.suggest("flint", "mas", "--attribute", attribute, *run_flags(run))


def _show_carried(session: Session, result: "Carried") -> None:
    session.json(result.to_dict())
    rows = []
    for match in result.matched + result.gone:
        now = "gone" if match.attribute is None else f"#{match.attribute}"
        rows.append((match.name, f"#{match.old_attribute}", now, f"{match.similarity:.2f}"))
    session.table(("Name", "Was", "Now", "Similarity"), rows)
    new = listing((f"#{number}" for number in result.new), 40)
    session.line(f"New attributes, which match none in the old run: {new or 'none'}")


def _score(score: float | None) -> str:
    return "" if score is None else f"{score:.2f}"


@command(flag("--seed", int, "Seed the order of the questions and the swaps.", 0, min=0), *flags.OPENING, *flags.SAVING)
def make(session: Session, seed: int) -> None:
    """Write a questionnaire that asks people whether the attributes' names fit their pictures.

    Example: `flint survey make --seed 1`

    Some names are swapped on purpose. A separate answer key says which.
    """
    saved = session.deliver(flint_cli.survey_make(session.open_run(), seed=seed), "survey")
    session.line(f"Send readers {saved['survey']}: {saved['questions']} questions, {saved['swapped']} swapped.")
    session.line(f"Keep the key to yourself: {saved['key']}")
    session.suggest("flint", "survey", "score", "ANSWERS.json", "--key", saved["key"])


@command(
    argument("files", list[Path], "Score these files of answers that people saved.", metavar="FILE"),
    flag("--key", Path, "Use this key, or folder of keys, instead of the run's."),
    flags.RUN,
    *flags.PRINTING,
)
def score(session: Session, files: list[Path], key: Path | None) -> None:
    """Count how often people agreed with the right names and with the swapped ones.

    Example: `flint survey score answers/*.json`
    """
    key = key or find_run(session.run) / "survey"
    log.info(f"Key: {key}")
    result = flint_cli.survey_score(files, key)
    session.json(result.to_dict())
    rows = [
        (kind, str(tally.answers), percent(tally.agree), percent(tally.not_sure), percent(tally.disagree))
        for kind, tally in (("right", result.right), ("wrong", result.wrong))
    ]
    session.table(("Description", "Answers", "Agree", "Not sure", "Disagree"), rows)
    session.line(f"Readers: {result.readers}. Questions left unanswered: {result.unanswered}.")
