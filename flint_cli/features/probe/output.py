"""A probe as cards, JSON and tables."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from flint_cli.data.factors import UNKNOWN
from flint_cli.experiment import ImagePool
from flint_cli.features.audit import trial_pictures
from flint_cli.features.probe.factors import Factor, Probed
from flint_cli.gates import GateResult
from flint_cli.output.base import names_of
from flint_cli.output.cards import Card, CardOutput, Strip, Tone
from flint_cli.output.pictures.tiles import map_tile
from flint_cli.output.plain_words import attribute_words, quoted, rounded, share_of
from flint_cli.output.summary import Rows
from flint_cli.run.cache import Provenance
from flint_cli.run.run import Run
from flint_cli.support.errors import listing
from flint_cli.support.files import Json, write_csv

MOST_CLASSES = 12
# By the evidence that it is relied on, and else by `relied_on`.
OUTCOMES: list[tuple[str | bool | None, str, Tone]] = [
    ("experiment", "The classifier relies on", "bad"),
    ("association", "The classifier's score is correlated with", "bad"),
    (None, "flint could not decide on", "doubt"),
    (False, "The classifier was not found to rely on", "good"),
]


@dataclass(frozen=True, eq=False, repr=False)
class Probe(CardOutput):
    """What the classifier relies on most comes first in `probed`."""

    run: Run
    provenance: Provenance
    images: ImagePool
    probed: list[Probed]
    gates: list[GateResult]

    command = "probe"

    def to_dict(self) -> Json:
        gates = [gate.to_dict() for gate in self.gates]
        verdict = f"{self.verdict().title}."
        return {"run": str(self.run.path), "verdict": verdict, "factors": self.rows(), "gates": gates}

    def rows(self) -> list[Json]:
        return [one.factor.to_dict() | names_of(self.run, one.factor.attributes) for one in self.probed]

    def write_tables(self, folder: Path) -> Json:
        names = [self.images.name(row) for row in range(len(self.images))]
        files = {}
        if columns := {one.factor.name: one.values.tolist() for one in self.probed if one.values is not None}:
            rows = zip(names, *columns.values(), strict=True)
            cells = (["" if cell == UNKNOWN else cell for cell in row] for row in rows)
            files["csv"] = str(write_csv(folder / "factors.csv", ["image", *columns], cells))
        matches = [
            (names[row], one.factor.name, float(one.scores[row]), int(one.values[row]))
            for one in self.probed
            if one.scores is not None and one.values is not None
            for row in one.scores.argsort(descending=True, stable=True).tolist()
            if one.values[row] != UNKNOWN
        ]
        if matches:
            files["matches"] = str(write_csv(folder / "matches.csv", ("image", "factor", "score", "found"), matches))
        return files

    def verdict(self) -> Card:
        names: dict[object, list[str]] = defaultdict(list)
        for factor in (one.factor for one in self.probed):
            names[factor.evidence if factor.relied_on else factor.relied_on].append(quoted(factor.name))
        found = [(f"{lead} {listing(names[key], 4)}", tone) for key, lead, tone in OUTCOMES if names[key]]
        (title, tone), *rest = found
        return Card(title, [f"{sentence}." for sentence, _ in rest], tone)

    def cards(self, pictures: bool) -> list[Card]:
        return [self._card(one, pictures) for one in self.probed]

    def _card(self, probed: Probed, pictures: bool) -> Card:
        factor = probed.factor
        lines = [factor.experiment.sentence()] if factor.experiment else []
        if factor.source in ("like", "words"):
            count = factor.images + factor.images_without
            lines.append(f"flint found it in {factor.images:,} of {count:,} images. Check those on the page.")
        if factor.source != "patch":
            lines.append(_association(factor))
        if factor.attributes:
            lines.append(f"These attributes track it: {attribute_words(self.run, factor.attributes)}.")
        tone: Tone = "doubt" if factor.relied_on is None else "bad" if factor.relied_on else "good"
        strips = self._strips(probed) if pictures else []
        return Card(f"Factor {quoted(factor.name)}", lines, tone, strips=strips, table=_table(factor))

    def _strips(self, probed: Probed) -> list[Strip]:
        given = [(map_tile(*pair), "") for pair in probed.given]
        strips = [Strip("Your examples, and what flint took from them", given)]
        for title, rows, maps in probed.shown:
            tiles = [map_tile(self.images.pixels(row[None])[0], cells) for row, cells in zip_longest(rows, maps)]
            labels = [self.run.class_name(c) or "" for c in self.images.predictions.labels[rows].tolist()]
            strips.append(Strip(title, list(zip(tiles, labels, strict=True))))
        if probed.example:
            strips.append(Strip("A typical trial", trial_pictures(probed.example, self.run, probed.factor.name)))
        return strips


def _association(factor: Factor) -> str:
    if factor.auc is None or factor.interval is None:
        return "No class has enough labelled images both with and without it, so its effect cannot be measured."
    low, high = factor.interval
    sentence = (
        f"Within a class, an image with it scores higher for {quoted(factor.class_name or '')} than one without it "
        f"{rounded(factor.auc)} of the time (AUC {factor.auc:.2f}, from {low:.2f} to {high:.2f}; chance is 0.50)."
    )
    if factor.relied_on and factor.evidence == "association":
        sentence += " This is only a correlation: something that goes with it may be the cause."
    return sentence


def _table(factor: Factor) -> Rows:
    commonest = sorted(factor.classes, key=lambda row: -(row.share or 0))[:MOST_CLASSES]
    rows: Rows = [
        (row.class_name, rounded(row.share), share_of(row.accuracy_with), share_of(row.accuracy_without))
        for row in commonest
    ]
    return [("Class", "Has it", "Accuracy with it", "Accuracy without it"), *rows] if rows else []
