"""What a repair knows about each training image, for people who retrain in their own pipeline."""

from dataclasses import dataclass

import torch
from torch import Tensor

from flint_cli.features.repair.grouping import Grouper, Known
from flint_cli.features.repair.locating import Locator
from flint_cli.features.repair.plan import Target, announce
from flint_cli.features.repair.request import RepairOptions, Request
from flint_cli.features.repair.tuning.swaps import pixel_masks
from flint_cli.run.run import Run
from flint_cli.run.scored import score_images
from flint_cli.support.pooling import average_pool
from flint_cli.support.progress import track
from flint_cli.support.records import Record

CONTEXT = 1
MARK = 2
GRID = 56


class Sample(Record):
    image: str
    class_name: str
    group: str
    weight: float


@dataclass(frozen=True, eq=False, repr=False)
class Export:
    """`masks` (N, h, w) has CONTEXT, MARK or 0 for each of the `samples`. With no `targets` there are none.

    `data` is the fingerprint of the training images.
    """

    run: Run
    data: str
    targets: list[Target]
    samples: list[Sample]
    masks: Tensor


def export(run: Run, options: RepairOptions) -> Export:
    request = Request.of(run, options)
    known = Known.read(options.groups, options.factors, [request.train])
    training = score_images(run, request.train, most=None)
    plan = request.plan(training, known)
    if not plan.targets:
        return Export(run, request.train.fingerprint, [], [], torch.empty(0, 0, 0))
    announce(run, plan)
    grouper = Grouper(run, plan, training.predictions, known)
    columns = (training.predictions.labels.tolist(), grouper.names(training), grouper.weights(training).tolist())
    samples = [
        Sample(image=training.name(row), class_name=run.classes[label], group=group, weight=weight)
        for row, (label, group, weight) in enumerate(zip(*columns, strict=True))
    ]
    locator = Locator(run, plan, grouper, score_images(run, request.test), training)
    batches = locator.training_rows.split(request.train.batch_size)
    masks = [_masks(locator, rows) for rows in track(batches, "Locating the shortcuts", len(batches))]
    return Export(run, request.train.fingerprint, plan.targets, samples, torch.cat(masks))


def _masks(locator: Locator, rows: Tensor) -> Tensor:
    """(n, h, w) for the images at `rows` (n,)."""
    height, width = (min(side, GRID) for side in locator.run.preprocessing.size)
    masks = torch.zeros(len(rows), height, width, dtype=torch.uint8)
    if locator.plan.swaps and (covered := locator.subject.covered[rows]).any():
        kept = average_pool(locator.kept(rows[covered]).float(), (height, width))[:, 0]
        masks[covered] = CONTEXT * (kept < 0.5).byte()
        locator.subject.known.clear()  # A large set's masks would not fit in memory.
    marks = locator.grouper.mark_cells(locator.images.predictions[rows]).any(1)
    masks[pixel_masks(marks, (height, width))[:, 0]] = MARK
    return masks
