"""A card for each attribute, and what the page needs to rename it."""

from collections import defaultdict
from dataclasses import dataclass

import torch
from torch import Tensor

from flint_cli.features.audit import Pair
from flint_cli.features.report.contents import Report
from flint_cli.features.report.sections.findings import standing_words, tone_of
from flint_cli.features.report.sections.pictures import Album
from flint_cli.output.cards import Tone
from flint_cli.output.pictures.heatmap import attribute_order
from flint_cli.output.plain_words import quoted, rounded
from flint_cli.run.names import stored_suggestions
from flint_cli.run.run import Run
from flint_cli.verdict import Finding

MEGABYTES = 8
MOST_PICTURES = 4500
MOST_LINKS = 4
MOST_TESTS = 5
LEAST_SHARE = 0.05
KIND_TAGS = {"mark": "A mark", "context": "Background", "unknown": "Background or subject"}
KIND_KEYWORDS = {"context": "background", "object": "subject"}


@dataclass(frozen=True)
class ClassLink:
    index: int
    name: str
    figure: str


@dataclass(frozen=True)
class AttributeCard:
    """`classes` are those whose filter shows it, and `owners` those that rely on it, or may."""

    number: int
    tags: list[tuple[str, Tone]]
    pictures: list[str]
    redrawn: str | None
    relied_on_by: list[ClassLink]
    fires_on: list[ClassLink]
    tests: list[Pair]
    classes: list[int]
    owners: list[int]


@dataclass(frozen=True)
class Naming:
    """A label is the number, then the `name` or else the `stand_in`, then the `remark`."""

    name: str
    stand_in: str
    remark: str
    suggestions: list[str]


def attribute_cards(report: Report, rows: list[list[tuple[int, float]]]) -> list[AttributeCard]:
    """Those of findings first. `rows` are the heat map's."""
    run = report.run
    album = Album(144 if run.attribute_count <= 150 else 80, MEGABYTES)
    count = max(MOST_PICTURES // run.attribute_count, 1)
    numbers = {name: c for c, name in enumerate(run.classes)}
    relied = _relied_on_by(run, rows)
    firing = _firing(report)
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
        tested = {one.cue.class_index: "(tested)" for one in findings[j] if one.proven}
        links = [ClassLink(c, run.classes[c], figure) for c, figure in (tested | relied[j]).items()]
        owners = [link.index for link in links] + [one.cue.class_index for one in findings[j]]
        fires_on = _fires_on(run, firing[:, j])
        tests = strongest_tests(pairs[j])
        others = [link.index for link in fires_on[:MOST_LINKS]] + [numbers[pair.class_name] for pair in tests]
        cards.append(
            AttributeCard(
                number=j,
                tags=_tags(report, j, findings[j]),
                pictures=[album.add(*example) for example in examples],
                redrawn=album.add(report.redrawn[j]) if examples and j in report.redrawn else None,
                relied_on_by=links,
                fires_on=fires_on,
                tests=tests,
                classes=sorted({*owners, *others}),
                owners=owners,
            )
        )
    return cards


def strongest_tests(pairs: list[Pair]) -> list[Pair]:
    """By what they do to the classifier, however rarely the attribute fires."""

    def effect(pair: Pair) -> float:
        return max(pair.drop - pair.drop_random, (pair.flip or 0) - (pair.flip_control or 0))

    return sorted(pairs, key=effect, reverse=True)[:MOST_TESTS]


def _relied_on_by(run: Run, rows: list[list[tuple[int, float]]]) -> dict[int, dict[int, str]]:
    """Each attribute's relevance, by the classes that rely on it."""
    cells = [(value, c, j) for c, row in enumerate(rows) for j, value in row if value > run.threshold]
    links: dict[int, dict[int, str]] = defaultdict(dict)
    for value, c, j in sorted(cells, reverse=True):
        links[j][c] = f"{value:.2f}"
    return links


def _firing(report: Report) -> Tensor:
    """The share (C, J) of each class's images that have each attribute."""
    run = report.run
    counts = torch.zeros(len(run.classes), run.attribute_count)
    predictions = report.predictions
    if predictions is None or report.slices is None:
        return counts
    fires = report.slices.presence.has_each(predictions) & ~run.scan.dead
    members = predictions.members(len(run.classes)).float()
    return members.T @ fires.float() / members.sum(0).clamp_min(1)[:, None]


def _fires_on(run: Run, shares: Tensor) -> list[ClassLink]:
    values, classes = shares.topk(int((shares >= LEAST_SHARE).sum()))
    found = zip(classes.tolist(), values.tolist(), strict=True)
    return [ClassLink(c, run.classes[c], rounded(share)) for c, share in found]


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


def keywords(report: Report) -> list[list[str]]:
    """What a search finds each attribute by, beside its label: its suggested names and its kind."""
    audit = report.audit
    found = [list(naming.suggestions) for naming in namings(report.run)]
    for words, kind in zip(found, audit.cues.kinds if audit else [], strict=False):
        words.append(f"{kind} {KIND_KEYWORDS.get(kind, '')}".strip())
    for attribute in {j for finding in report.verdict.findings if finding.is_shortcut for j in finding.attributes}:
        found[attribute].append("shortcut")
    return found


def namings(run: Run) -> list[Naming]:
    stored = stored_suggestions(run.path)
    suggestions = {entry.attribute: entry for entry in stored.suggestions} if stored else {}
    found = []
    for j in range(run.attribute_count):
        entry = suggestions.get(j)
        stand_in = "" if entry is None else f"{entry.name} (suggested)" if entry.name else "(unclear)"
        phrases = [entry.name, *entry.alternatives[:2]] if entry and entry.name else []
        remark = "(counterweight)" if j in run.counterweights else ""
        found.append(Naming(run.names.get(j) or "", stand_in, remark, phrases))
    return found
