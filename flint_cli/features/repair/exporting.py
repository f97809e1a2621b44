"""What a repair knows about each training image, for people who retrain in their own pipeline."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from flint_cli.cues import Augmentation, Bench
from flint_cli.experiment.pool import ImagePool
from flint_cli.features.repair.grouping import CueGroups, Known
from flint_cli.features.repair.plan import Plan, announce
from flint_cli.features.repair.request import RepairOptions, Request
from flint_cli.output.base import Output, write_rows
from flint_cli.run.repair import Shortcut
from flint_cli.run.run import Run
from flint_cli.run.scored import score_images
from flint_cli.support.devices import average_pool
from flint_cli.support.files import Json, atomic, read_text, write_json, write_text
from flint_cli.support.progress import track
from flint_cli.support.records import Record

CODES = {"context": 1, "mark": 2}
GRID = 56
EXAMPLE = Path(__file__).parents[2] / "assets" / "export-example.txt"


class ExportedImage(Record):
    image: str
    class_name: str
    group: str
    weight: float


@dataclass(frozen=True, eq=False, repr=False)
class ExportOutput(Output):
    """`masks` (N, h, w) has one of the CODES or 0 for each of the `samples`. With no `targets` there are none.

    `edits` are those of the whole image. `data` is the fingerprint of the training images.
    """

    run: Run
    data: str
    plan: Plan
    samples: list[ExportedImage]
    masks: Tensor
    edits: list[Json]

    @property
    def targets(self) -> list[Shortcut]:
        return self.plan.removed(self.run)

    @property
    def verdict(self) -> str:
        if not self.samples:
            return self.plan.nothing_found
        groups = {sample.group for sample in self.samples}
        return f"Sorted {len(self.samples):,} training images into {len(groups):,} groups."

    def to_dict(self) -> Json:
        return {
            "original": str(self.run.path),
            "verdict": self.verdict,
            "removed": [target.to_dict() for target in self.targets],
            "images": len(self.samples),
        }

    def rows(self) -> list[Json]:
        return [sample.to_dict() for sample in self.samples]

    def fingerprint(self) -> str:
        return self.data

    def write(self, folder: Path) -> Json:
        if not self.targets:
            return {}
        with atomic(folder / "masks.npy") as file:
            np.save(file, self.masks.numpy())
        steps = self.run.preprocessing
        write_json(folder / "edits.json", {"mean": steps.mean, "std": steps.std, "bgr": steps.bgr, "edits": self.edits})
        return {
            "edits": str(folder / "edits.json"),
            "csv": write_rows(folder / "samples.csv", ("image", "class", "group", "weight"), self.rows()),
            "masks": str(folder / "masks.npy"),
            "example": str(write_text(folder / "example.py", read_text(EXAMPLE))),
        }


def export(run: Run, options: RepairOptions) -> ExportOutput:
    request = Request.of(run, options)
    known = Known.read(options.groups, options.factors, [request.train])
    training = score_images(run, request.train, most=None)
    plan = request.plan(training, known)
    if plan.is_empty:
        return ExportOutput(run, request.train.fingerprint, plan, [], torch.empty(0, 0, 0), [])
    announce(run, plan)
    bench = Bench(run, ImagePool([score_images(run, request.test), training]), plan.subject)
    rows = bench.images.rows_of(training)
    groups = CueGroups(bench, plan, known, rows)
    every = torch.ones(len(rows), dtype=torch.bool)
    columns = (groups.images, groups.labels.tolist(), groups.names(every), groups.weights(every).tolist())
    samples = [
        ExportedImage(image=image, class_name=run.classes[label], group=group, weight=weight)
        for image, label, group, weight in zip(*columns, strict=True)
    ]
    edits = list(filter(None, (cue.augmentation(bench, rows) for cue in plan.cues)))
    batches = rows.split(request.train.batch_size)
    masks = torch.cat([_masks(bench, edits, own) for own in track(batches, "Locating the shortcuts", len(batches))])
    whole = [edit.exported() for edit in edits if not edit.replaces]
    return ExportOutput(run, request.train.fingerprint, plan, samples, masks, whole)


def _masks(bench: Bench, edits: list[Augmentation], rows: Tensor) -> Tensor:
    """(n, h, w) for the images at `rows` (n,)."""
    height, width = (min(side, GRID) for side in bench.run.preprocessing.size)
    masks = torch.zeros(len(rows), height, width, dtype=torch.uint8)
    for edit in edits:
        if edit.replaces:
            masks[average_pool(edit.area(rows).float(), (height, width))[:, 0].cpu() > 0.5] = CODES[edit.replaces]
        if edit.replaces == "context":
            bench.subject.masks.clear()  # A large set's masks would not fit in memory.
    return masks
