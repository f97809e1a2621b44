"""A card for each class, and its row of the heat map."""

from flint_cli.features.report.contents import Report
from flint_cli.output.plain_words import counted, rounded
from flint_cli.run.run import Run
from flint_cli.support.files import Json

FAINTEST_CELL = 0.03
MOST_CELLS = 40
DIGITS = 3
# A class is marked where its accuracy is this far under the whole's.
WORSE_BY = 0.05

# Each class's attributes and their relevance, highest first.
HeatRows = list[list[tuple[int, float]]]


def heat_rows(run: Run) -> HeatRows:
    """Faint cells are left out: there can be millions."""
    relevance = run.scan.relevance.nan_to_num(0)
    strongest = relevance.abs().topk(min(MOST_CELLS, run.attribute_count), 1).indices
    rows = []
    for attributes, values in zip(strongest.tolist(), relevance.gather(1, strongest).tolist(), strict=True):
        cells = [(j, round(value, DIGITS)) for j, value in zip(attributes, values, strict=True)]
        rows.append(sorted((cell for cell in cells if abs(cell[1]) >= FAINTEST_CELL), key=lambda cell: -cell[1]))
    return rows


def class_cards(report: Report, rows: HeatRows) -> list[Json]:
    """The least accurate first. A class `relies_on` some attributes, and on so many more that are `unlisted`."""
    run = report.run
    failing = {row["class"] for row in report.results["measures"].keys["failing_classes"]}
    mistaken = {one.class_name: one for one in report.slices.by_class} if report.slices else {}
    cards: list[Json] = []
    for c, (name, figures) in enumerate(report.measures.per_class.items()):
        sentences = []
        if figures.accuracy is not None and (count := figures.labelled_images):
            right = f"Right on {round(figures.accuracy * count):,} of the {counted(count, 'image')} labelled so"
            own = mistaken.get(name)
            sentences.append(f"{right}; most often taken for {own.taken_for} ({own.taken:,})." if own else f"{right}.")
        if figures.images:
            called = counted(figures.images, "image")
            sentences.append(f"It calls {called} {name}, and the explanations agree on {rounded(figures.fidelity)}.")
        else:
            sentences.append("The classifier gave this answer for no image.")
        is_worse = (figures.accuracy or 0) < (report.measures.accuracy or 0) - WORSE_BY
        relies_on = {j: value for j, value in rows[c] if value > run.threshold}
        relied = int((run.scan.relevance[c].double().round(decimals=DIGITS) > run.threshold).sum())
        cards.append(
            {
                "index": c,
                "name": name,
                "accuracy": figures.accuracy,
                "tone": "bad" if name in failing else "doubt" if is_worse else "plain",
                "sentences": sentences,
                "relies_on": relies_on,
                "unlisted": relied - len(relies_on),
            }
        )
    return sorted(cards, key=lambda card: 2 if card["accuracy"] is None else card["accuracy"])
