"""A probe as cards, JSON and tables."""

from pathlib import Path

import torch

from flint_cli.data.factors import UNKNOWN
from flint_cli.features.audit import trial_pictures
from flint_cli.features.probe.factors import Factor, Probed
from flint_cli.features.probe.probing import Probe
from flint_cli.output.base import names_of
from flint_cli.output.cards import Card, CardOutput, Strip, Tone
from flint_cli.output.pictures.tiles import map_tile
from flint_cli.output.plain_words import attribute_words, quoted, rounded, share_of
from flint_cli.output.summary import Rows
from flint_cli.support.errors import listing
from flint_cli.support.files import Json, write_csv

MOST_CLASSES = 12


class ProbeOutput(Probe, CardOutput):
    command = "probe"

    def to_dict(self) -> Json:
        gates = [gate.to_dict() for gate in self.gates]
        return {
            "run": str(self.run.path),
            "verdict": f"{self.verdict().title}.",
            "factors": self.rows(),
            "gates": gates,
        }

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
        factors = [one.factor for one in self.probed]

        def names(relied_on: bool | None, *evidence: str) -> str:
            chosen = [
                one for one in factors if one.relied_on is relied_on and (not evidence or one.evidence in evidence)
            ]
            return listing((quoted(one.name) for one in chosen), 4)

        outcomes: list[tuple[str, str, Tone]] = [
            ("The classifier relies on", names(True, "experiment"), "bad"),
            ("The classifier's score is correlated with", names(True, "association"), "bad"),
            ("flint could not decide on", names(None), "doubt"),
            ("The classifier was not found to rely on", names(False), "good"),
        ]
        (title, tone), *rest = [(f"{lead} {which}", tone) for lead, which, tone in outcomes if which]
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
        return Card(
            f"Factor {quoted(factor.name)}",
            lines,
            tone,
            strips=self._strips(probed) if pictures else [],
            table=_table(factor),
        )

    def _strips(self, probed: Probed) -> list[Strip]:
        strips = [
            Strip("Your examples, and what flint took from them", [(map_tile(*pair), "") for pair in probed.given])
        ]
        for title, rows, maps in probed.shown:
            tiles = [
                (
                    map_tile(self.images.pixels(torch.tensor([row]))[0], None if maps is None else maps[number]),
                    self.run.class_name(int(self.images.predictions.labels[row])) or "",
                )
                for number, row in enumerate(rows.tolist())
            ]
            strips.append(Strip(title, tiles))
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
    is_unproven = factor.relied_on and factor.evidence == "association"
    return (
        f"{sentence} This is only a correlation: something that goes with it may be the cause."
        if is_unproven
        else sentence
    )


def _table(factor: Factor) -> Rows:
    commonest = sorted(factor.classes, key=lambda row: -(row.share or 0))[:MOST_CLASSES]
    rows: Rows = [
        (row.class_name, rounded(row.share), share_of(row.accuracy_with), share_of(row.accuracy_without))
        for row in commonest
    ]
    return [("Class", "Has it", "Accuracy with it", "Accuracy without it"), *rows] if rows else []
