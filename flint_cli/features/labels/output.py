"""Suspect labels as cards, JSON, a contact sheet and tables."""

from pathlib import Path

import torch
from PIL import Image

from flint_cli.features.labels.finding import PIXELS, LabelCheck
from flint_cli.gates import GateResult
from flint_cli.output.base import write_rows
from flint_cli.output.cards import Card, CardOutput, Strip
from flint_cli.output.pictures.drawing import save_picture
from flint_cli.output.pictures.tiles import tile
from flint_cli.output.plain_words import counted, rounded
from flint_cli.run.remembered import Suspect
from flint_cli.support.errors import listing
from flint_cli.support.files import Json, value_digest, write_csv

COLUMNS = ("image", "split", "label", "suggested", "score")
MOST_PICTURED = 48
MOST_ROWS = 10
FROM_PIXELS = (
    "No helper model was used, so this rests on plain pixels, which cannot tell a wrong label from a rare appearance."
)


class LabelsOutput(LabelCheck, CardOutput):
    command = "labels"
    gates: list[GateResult] = []

    def to_dict(self) -> Json:
        return {"run": str(self.run.path), "verdict": f"{self.verdict().title}.", **self.found.to_dict()}

    def rows(self) -> list[Json]:
        return [suspect.to_dict() for suspect in self.found.suspects]

    def fingerprint(self) -> str | None:
        """A check writes the same files, for the run's own images."""
        fingerprints = [part.images.fingerprint for part in self.parts.values()]
        return None if self.is_of_own_images else value_digest(fingerprints)

    def verdict(self) -> Card:
        found = self.found
        lines = [FROM_PIXELS] if found.features == PIXELS else []
        if found.unjudged:
            lines.append(f"These classes have too few images to be judged: {listing(found.unjudged, 6)}.")
        if found.unmeasured:
            return Card("The labels were not checked", [f"That is because {found.unmeasured}.", *lines], "doubt")
        total = sum(len(part.images) for part in self.parts.values())
        lines.insert(0, f"It judged {found.images:,} of {counted(total, 'image')}.")
        if not found.suspects:
            return Card("No label looks wrong", lines, "good" if found.images == total and not lines[1:] else "plain")
        probable = sum(suspect.probable for suspect in found.suspects)
        title = f"{counted(len(found.suspects), 'label')} may be wrong"
        return Card(f"{title}, {probable:,} of them probably" if probable else title, lines, "doubt")

    def cards(self, pictures: bool) -> list[Card]:
        suspects = self.found.suspects
        lines = ["Correct the column 'label' in a copy of suspects.csv, and pass it to flint labels as --labels."]
        if pictures:
            card = Card(
                "Likeliest first",
                lines,
                strips=[Strip("Label, and suggestion", list(map(self._tile, suspects[:MOST_PICTURED])))],
            )
        else:
            rows = [(one.image, one.label, one.suggested, rounded(one.score)) for one in suspects[:MOST_ROWS]]
            card = Card(
                "Likeliest first", lines, table=[("Image", "Label", "Suggested", "Chance that it is wrong"), *rows]
            )
        return [card] if suspects else []

    def write_tables(self, folder: Path) -> Json:
        path = folder / "suspects.csv"
        if self.table and path.resolve() == self.table.resolve():
            path = folder / "more-suspects.csv"  # The user's corrections stay, even under --force.
        files = {"csv": write_rows(path, COLUMNS, self.rows())}
        if self.may_draw:
            files["picture"] = str(save_picture(folder / "suspects.png", self.picture()))
        if self.table and all(part.images.samples.are_files for part in self.parts.values()):
            files["corrected"] = str(self._write_corrected(folder / "corrected.csv"))
        return files

    def _write_corrected(self, path: Path) -> Path:
        """Every image with its label after the review, as a table that `--data` takes."""
        group = next(iter(self.parts.values())).images.samples.group_column
        rows = (
            [part.images.samples.name(index), split, self.run.class_name(label), *([name] if group else [])]
            for split, part in self.parts.items()
            for index, (label, name) in enumerate(
                zip(part.labels.tolist(), part.images.samples.group_names, strict=True)
            )
        )
        return write_csv(path, ["image", "split", "label", *([group] if group else [])], rows)

    def _tile(self, suspect: Suspect) -> tuple[Image.Image, str]:
        pixels = self.parts[suspect.split].images.pixels(torch.tensor([suspect.index]))[0]
        return tile(pixels), f"{suspect.label}: {suspect.suggested}? {rounded(suspect.score)}"
