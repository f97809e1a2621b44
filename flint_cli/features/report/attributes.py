"""A card for each attribute, and what the page needs to rename it and to find it."""

from collections import defaultdict

from torch import Tensor

from flint_cli.features.audit import Pair
from flint_cli.features.report.album import Album
from flint_cli.features.report.classes import HeatRows
from flint_cli.features.report.contents import Report
from flint_cli.features.report.findings import standing_words, tone_of
from flint_cli.output.cards import Tone
from flint_cli.output.pictures.heatmap import attribute_order
from flint_cli.output.plain_words import quoted, rounded
from flint_cli.run.names import stored_suggestions
from flint_cli.support.files import Json
from flint_cli.verdict import Finding

MEGABYTES = 8
MOST_PICTURES = 4500
MOST_LINKS = 4
MOST_TESTS = 5
LEAST_SHARE = 0.05
KIND_TAGS = {"mark": "A mark", "context": "Background", "unknown": "Background or subject"}
KIND_KEYWORDS = {"context": "context background", "object": "object subject"}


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
    firing = _firing(report)
    cards = []
    for j in dict.fromkeys([*findings, *attribute_order(run.scan.relevance)]):
        examples = run.examples.of(j)[:count] if run.examples and not album.is_full else []
        # A test on the classifier outranks the interpreter's relevance, which can be low for each part of a cue.
        relied_on_by = {one.cue.class_index: "(tested)" for one in findings[j] if one.proven} | relied[j]
        owners = [*relied_on_by, *(one.cue.class_index for one in findings[j])]
        fires_on = [] if firing is None else _fires_on(firing[:, j])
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


def _firing(report: Report) -> Tensor | None:
    """The share (C, J) of each class's images that have each attribute."""
    return report.slices.firing if report.slices else None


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
