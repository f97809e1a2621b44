"""`flint name --auto` and `--search`."""

from typing import TYPE_CHECKING

from flint_cli.cli.console import Console
from flint_cli.cli.session import run_flags
from flint_cli.support.text import attribute_label

if TYPE_CHECKING:
    from flint_cli.data.imageset import ImageSet
    from flint_cli.features.naming import NamerOptions
    from flint_cli.run.run import Run

SCORE = "The score is how well the phrase predicts where the attribute fires: 0.5 is chance, and 1 is perfect."
SHOWN = 15


def suggest_names(console: Console, run: "Run", images: "ImageSet", options: "NamerOptions", accept: bool) -> None:
    from flint_cli.features.naming import SuggestedOutput, accept_suggestions, store, suggest

    earlier = run.names
    result = suggest(run, images, options)
    store(result)
    accepted = accept_suggestions(run).accepted if accept else None
    if console.as_json:
        console.json(SuggestedOutput.of(result).to_dict() | ({"accepted": accepted} if accept else {}))
        return
    rows = []
    for entry in result.suggestions:
        remark = ", ".join(entry.alternatives) if entry.name else f"({entry.reason})"
        label = attribute_label(entry.attribute, earlier.get(entry.attribute))
        rows.append((label, entry.name or "unclear", _score(entry.score), remark))
    console.table(("Attribute", "Suggested", "Score", "Or else"), rows)
    console.line(SCORE)
    if accepted is not None:
        console.line(f"Adopted as names: {len(accepted)}.")
    elif any(entry.name for entry in result.suggestions):
        console.suggest("flint", "name", "--accept", *run_flags(run))


def search_attributes(console: Console, run: "Run", images: "ImageSet", phrase: str, options: "NamerOptions") -> None:
    from flint_cli.features.naming import LEAST_SCORE, SearchOutput, search

    result = search(run, images, phrase, options)
    if console.as_json:
        console.json(SearchOutput.of(result).to_dict())
        return
    best = list(result.scores.items())[:SHOWN]
    console.table(("Attribute", "Score"), [(run.label(attribute), _score(score)) for attribute, score in best])
    console.line(SCORE)
    attribute, score = best[0]
    if score is None or score < LEAST_SCORE:
        console.line(f"No attribute matches '{phrase}' well.")
    else:
        console.suggest("flint", "mas", "--attribute", attribute, *run_flags(run))


def _score(score: float | None) -> str:
    return "" if score is None else f"{score:.2f}"
