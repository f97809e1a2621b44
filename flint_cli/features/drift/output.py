"""Drift as cards, JSON and a table of images to label."""

from dataclasses import dataclass
from pathlib import Path

import torch
from PIL import Image

from flint_cli.data.imageset import ImageSet
from flint_cli.features.drift.changes import DriftChange, Shown
from flint_cli.features.drift.figures import Accuracy, DriftFindings
from flint_cli.gates import GateResult
from flint_cli.output.base import names_of, write_rows
from flint_cli.output.cards import Card, CardOutput, Strip, Tone
from flint_cli.output.pictures.tiles import map_tile
from flint_cli.output.plain_words import attribute_words, counted, quoted, rounded, share_of
from flint_cli.output.summary import Rows
from flint_cli.run.run import Run
from flint_cli.support.files import Json

# With fewer images, even a share that goes from a third to two thirds is within chance.
FEWEST_IN_FIELD = 50
MOST_ROWS = 24
MOST_PICTURED = 4


@dataclass(frozen=True, eq=False, repr=False)
class Drift(CardOutput):
    run: Run
    training: ImageSet | None
    field: ImageSet
    found: DriftFindings
    gates: list[GateResult]

    command = "drift"

    def to_dict(self) -> Json:
        found = self.found
        return {
            "run": str(self.run.path),
            "verdict": f"{self.verdict().title}.",
            "drifted": bool(found.changes),
            "drift": len(self.mattering),
            "changes": self.rows(),
            "images": found.images,
            "labelled_images": found.labelled,
            "answers": [one.to_dict() for one in found.answers],
            "accuracy": [one.to_dict() for one in found.accuracy] or None,
            "gates": [gate.to_dict() for gate in self.gates],
        }

    def rows(self) -> list[Json]:
        return [
            {key: value for key, value in change.to_dict().items() if not key.startswith("shown")}
            | names_of(self.run, change.attributes)
            | {"relied_on": change.relied_on, "matters": change.matters, "sentence": f"{self._title(change)}."}
            for change in self.found.changes
        ]

    def fingerprint(self) -> str:
        return self.field.fingerprint

    def write_tables(self, folder: Path) -> Json:
        rows = [one.to_dict() | {"label": ""} for one in self.found.to_label]
        columns = ("image", "label", "predicted", "probability", "reason")
        return {"csv": write_rows(folder / "to-label.csv", columns, rows)}

    @property
    def mattering(self) -> list[DriftChange]:
        return [change for change in self.found.changes if change.matters]

    def verdict(self) -> Card:
        found = self.found
        lines = [self._accuracy_sentence(), *([f"But {found.blind}."] if found.blind else [])]
        if self.mattering:
            count = len(self.mattering)
            title = f"The images have drifted: {counted(count, 'change')} {'matters' if count == 1 else 'matter'}"
            return Card(title, [f"{self._title(found.changes[0])}.", *lines], "bad")
        if found.images < FEWEST_IN_FIELD:
            why = f"There are {found.images:,}, and it needs {FEWEST_IN_FIELD}."
            return Card("There are too few images to rule out drift", [why, *lines], "doubt")
        if found.changes:
            return Card("The images have changed, but in nothing that the classifier relies on", lines, "doubt")
        compared = f"flint compared {counted(found.images, 'image')} with the training images."
        return Card("No drift was found", [compared, *lines], "doubt" if found.blind else "good")

    def cards(self, pictures: bool) -> list[Card]:
        found = self.found
        cards = [self._card(change, pictures and i < MOST_PICTURED) for i, change in enumerate(found.changes)]
        answers = [(one.class_name, rounded(one.before), rounded(one.after)) for one in found.answers[:MOST_ROWS]]
        lines = ["to-label.csv lists the images most worth labelling. Label some, and pass the file as --labels."]
        table: Rows = [("Class", "In training", "In the field"), *answers]
        cards.append(Card("How often the classifier gives each answer", lines if found.to_label else [], table=table))
        if found.accuracy:
            rows = [(self._slice(one), share_of(one.test), share_of(one.field)) for one in found.accuracy[:MOST_ROWS]]
            cards.append(Card("Accuracy on the labelled images", [], table=[("Images", "Test", "Field"), *rows]))
        return cards

    def _accuracy_sentence(self) -> str:
        if not self.found.accuracy:
            return "Without labels, nothing can be said of the classifier's accuracy here."
        whole = self.found.accuracy[0]
        test = f", against {rounded(whole.test.value)} of its test images" if whole.test else ""
        return f"The classifier is right on {share_of(whole.field)} labelled images{test}."

    def _title(self, change: DriftChange) -> str:
        if change.kind == "new":
            return f"{rounded(change.after)} of the images show something new, which no attribute explains"
        if change.kind == "answers":
            shares = f"{rounded(change.after)} of these images, against {rounded(change.before)} in training"
            return f"The classifier answers {quoted(change.class_name or '')} for {shares}"
        thing = f"Attribute {attribute_words(self.run, change.attributes[:1])}"
        if change.class_name and change.others:
            how = "now goes with other classes than" if change.others[1] > change.after else "no longer goes with"
            return f"{thing} {how} {quoted(change.class_name)}"
        return f"{thing} is on {rounded(change.after)} of these images, against {rounded(change.before)} in training"

    def _card(self, change: DriftChange, pictures: bool) -> Card:
        lines = []
        if change.class_name and change.others:
            own = f"{'' if change.by_labels else 'images answered '}{quoted(change.class_name)}"
            lines.append(
                f"In training it is on {rounded(change.before)} of {own} and {rounded(change.others[0])} of the rest. "
                f"In the field it is on {rounded(change.after)} of those and {rounded(change.others[1])} of the rest."
            )
        if change.attributes[1:]:
            lines.append(f"These changed with it: {attribute_words(self.run, change.attributes[1:])}.")
        untried = "It could not be tested on the classifier, so it may matter."
        if change.kind == "answers":
            untried = "No attribute explains this. The mix of classes may really have changed: label a few images."
        lines.append(change.reliance.sentence() if change.reliance else untried)
        sides = [("In training", self.training, change.shown_before), ("In the field", self.field, change.shown_after)]
        strips = [
            Strip(side, [self._tile(own, one) for one in shown]) for side, own, shown in sides if own and pictures
        ]
        tone: Tone = "bad" if change.relied_on else "doubt" if change.matters else "plain"
        meters = [("In training", change.before), ("In the field", change.after)]
        return Card(self._title(change), lines, tone, meters, strips)

    def _tile(self, images: ImageSet, shown: Shown) -> tuple[Image.Image, str]:
        pixels = images.pixels(torch.tensor([shown.index]))[0]
        caption = self.run.class_name(int(images.labels[shown.index])) or Path(images.samples.name(shown.index)).name
        return map_tile(pixels, torch.tensor(shown.cells) if shown.cells else None), caption

    def _slice(self, one: Accuracy) -> str:
        if one.attribute is None:
            return one.class_name or "All"
        return f"{one.class_name} {'without' if one.lacking else 'with'} {self.run.label(one.attribute)}"
