"""A card for each class and each attribute, the heat map between them, and what renames and finds an attribute."""

from collections import defaultdict

from torch import Tensor

from flint_cli.features.audit import Pair
from flint_cli.features.explain import attribute_order
from flint_cli.features.report.album import Album
from flint_cli.features.report.contents import Report
from flint_cli.features.report.findings import standing_words, tone_of
from flint_cli.output.cards import Tone
from flint_cli.output.plain_words import counted, quoted, rounded
from flint_cli.run.names import stored_suggestions
from flint_cli.run.run import Run
from flint_cli.support.files import Json
from flint_cli.verdict import Finding

FAINTEST_CELL = 0.03
MOST_CELLS = 40
DIGITS = 3
# A class is marked where its accuracy is this far under the whole's.
WORSE_BY = 0.05
MEGABYTES = 8
MOST_PICTURES = 4500
MOST_LINKS = 4
MOST_TESTS = 5
LEAST_SHARE = 0.05
KIND_TAGS = {"mark": "A mark", "context": "Background", "unknown": "Background or subject"}
KIND_KEYWORDS = {"context": "context background", "object": "object subject"}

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
    failing = {row["class"] for row in report.results["measures"].keys.get("failing_classes", [])}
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


def attribute_cards(report: Report, rows: HeatRows, redrawn: dict[int, Tensor]) -> list[Json]:
    """Those of findings first. `classes` are those whose filter shows a card, and `owners` rely on it, or may."""
    run = report.run
    album = Album(144 if run.attribute_count <= 150 else 80, MEGABYTES)
    count = max(MOST_PICTURES // run.attribute_count, 1)
    relied: dict[int, dict[int, str]] = defaultdict(dict)
    for value, c, j in sorted(((v, c, j) for c, row in enumerate(rows) for j, v in row if v > run.threshold))[::-1]:
        relied[j][c] = f"{value:.2f}"
    pairs = defaultdict(list)
    for pair in report.audit.pairs if report.audit else []:
        pairs[pair.attribute].append(pair)
    findings = defaultdict(list)
    for finding in filter(lambda one: one.is_reviewable, report.verdict.findings):
        for attribute in finding.attributes:
            findings[attribute].append(finding)
    cards = []
    for j in dict.fromkeys([*findings, *attribute_order(run.scan.relevance)]):
        examples = run.examples.of(j)[:count] if run.examples and not album.is_full else []
        # A test on the classifier outranks the interpreter's relevance, which can be low for each part of a cue.
        relied_on_by = {one.cue.class_index: "(tested)" for one in findings[j] if one.proven} | relied[j]
        owners = [*relied_on_by, *(one.cue.class_index for one in findings[j])]
        fires_on = _fires_on(report.slices.firing[:, j]) if report.slices else []
        tests = strongest_tests(pairs[j])
        others = [c for c, _ in fires_on[:MOST_LINKS]] + [run.classes.index(pair.class_name) for pair in tests]
        cards.append(
            {
                "number": j,
                "tags": _tags(report, j, findings[j]),
                "pictures": [album.add(*example) for example in examples],
                "redrawn": album.add(redrawn[j]) if examples and j in redrawn else None,
                "relied_on_by": list(relied_on_by.items()),
                "fires_on": fires_on,
                "tests": tests,
                "classes": sorted({*owners, *others}),
                "owners": owners,
            }
        )
    return cards


def strongest_tests(pairs: list[Pair]) -> list[Pair]:
    """By what they do to the classifier, however rarely the attribute fires."""

    def effect(pair: Pair) -> float:
        return max(pair.drop - pair.drop_random, (pair.flip or 0) - (pair.flip_control or 0))

    return sorted(pairs, key=effect, reverse=True)[:MOST_TESTS]


def _fires_on(shares: Tensor) -> list[tuple[int, str]]:
    """The classes with the largest `shares` (C,), and those in words."""
    values, classes = shares.topk(int((shares >= LEAST_SHARE).sum()))
    return list(zip(classes.tolist(), map(rounded, values.tolist()), strict=True))


def _tags(report: Report, attribute: int, findings: list[Finding]) -> list[tuple[str, Tone]]:
    run = report.run
    if run.scan.dead[attribute]:
        return [("Dead: it never fires", "plain")]
    tags = [
        (f"{standing_words(one).capitalize()}: part of the cue for {quoted(one.class_name)}", tone_of(one))
        for one in findings[:MOST_LINKS]
    ]
    if not findings and report.audit and (kind := KIND_TAGS.get(report.audit.cues.kinds[attribute])):
        tags.append((f"{kind}, which was not shown to change the answers", "plain"))
    if attribute in run.counterweights:
        tags.append(("Counterweight: it votes against the class that it fires on, to offset others", "doubt"))
    return tags


def namings(report: Report) -> list[Json]:
    """A label is the number, the `name` or else the `stand_in`, and the `remark`. A search finds `keywords` too."""
    run = report.run
    stored = stored_suggestions(run.path)
    suggestions = {entry.attribute: entry for entry in stored.suggestions} if stored else {}
    of_shortcuts = {j for finding in report.verdict.findings if finding.is_shortcut for j in finding.attributes}
    found = []
    for j in range(run.attribute_count):
        entry = suggestions.get(j)
        phrases = [entry.name, *entry.alternatives[:2]] if entry and entry.name else []
        kinds = report.audit.cues.kinds[j : j + 1] if report.audit else []
        found.append(
            {
                "name": run.names.get(j) or "",
                "stand_in": f"{phrases[0]} (suggested)" if phrases else "(unclear)" if entry else "",
                "remark": "(counterweight)" if j in run.counterweights else "",
                "suggestions": phrases,
                "keywords": phrases + [KIND_KEYWORDS.get(k, k) for k in kinds] + ["shortcut"] * (j in of_shortcuts),
            }
        )
    return found
