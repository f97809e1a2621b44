"""Suspect labels as cards, JSON, a contact sheet and tables."""

from dataclasses import dataclass, field
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
from flint_cli.gates import GateResult
from flint_cli.output.base import write_rows
from flint_cli.output.cards import Card, CardOutput, Strip
from flint_cli.output.pictures.drawing import save_picture
from flint_cli.output.pictures.tiles import tile
from flint_cli.output.plain_words import counted, rounded
from flint_cli.output.summary import Rows
from flint_cli.run.images import own_split
from flint_cli.run.remembered import Suspect, Suspects
from flint_cli.run.run import Run
from flint_cli.support.errors import listing
from flint_cli.support.files import Json, value_digest, write_csv

PIXELS = "pixels"
# Images times classes, or times features. Beyond that, a sample is judged.
MOST_VALUES = 100_000_000
COLUMNS = ("image", "split", "label", "suggested", "score")
HEADINGS = ("Image", "Label", "Suggested", "Chance that it is wrong")
MOST_PICTURED = 48
MOST_ROWS = 10
FROM_PIXELS = (
    "No helper model was used, so this rests on plain pixels, which cannot tell a wrong label from a rare appearance."
)


@dataclass(frozen=True)
class LabelledSplit:
    """A split's `images` with their `labels` (N,), of which those at `indices` (n,) are to be judged.

    A person has looked at those that are `reviewed` (N,).
    """

    images: ImageSet
    indices: Tensor
    labels: Tensor
    reviewed: Tensor

    @classmethod
    def of(cls, images: ImageSet, indices: Tensor | None = None) -> "LabelledSplit":
        most = MOST_VALUES // 2 // max(len(images.samples.classes), 1000)
        chosen = torch.from_numpy(sample_indices(len(images), most, 0)) if indices is None else indices
        return cls(images, chosen, images.labels.cpu(), torch.zeros(len(images), dtype=torch.bool))


@dataclass(frozen=True, eq=False, repr=False)
class LabelCheck(CardOutput):
    """`table` is the user's file of reviewed labels."""

    run: Run
    parts: dict[str, LabelledSplit]
    found: Suspects
    table: Path | None = None
    gates: list[GateResult] = field(default_factory=list)

    command = "labels"

    @property
    def is_of_own_images(self) -> bool:
        return all(own_split(self.run, part.images) == split for split, part in self.parts.items())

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
        if not suspects:
            return []
        if pictures:
            strip = Strip("Label, and suggestion", list(map(self._tile, suspects[:MOST_PICTURED])))
            return [Card("Likeliest first", lines, strips=[strip])]
        rows: Rows = [(one.image, one.label, one.suggested, rounded(one.score)) for one in suspects[:MOST_ROWS]]
        return [Card("Likeliest first", lines, table=[HEADINGS, *rows])]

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
        rows = []
        for split, part in self.parts.items():
            samples = part.images.samples
            for index, (label, name) in enumerate(zip(part.labels.tolist(), samples.group_names, strict=True)):
                rows.append([samples.name(index), split, self.run.class_name(label), *([name] if group else [])])
        return write_csv(path, ["image", "split", "label", *([group] if group else [])], rows)

    def _tile(self, suspect: Suspect) -> tuple[Image.Image, str]:
        pixels = self.parts[suspect.split].images.pixels(torch.tensor([suspect.index]))[0]
        return tile(pixels), f"{suspect.label}: {suspect.suggested}? {rounded(suspect.score)}"
