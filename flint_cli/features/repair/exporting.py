"""What a repair knows about each training image, for people who retrain in their own pipeline."""

from dataclasses import dataclass

import torch
from torch import Tensor

from flint_cli.features.repair.locating import Locator, given_groups
from flint_cli.features.repair.plan import Target, announce
from flint_cli.features.repair.request import RepairOptions, Request
from flint_cli.features.repair.tuning.located import Located
from flint_cli.run.run import Run
from flint_cli.run.scored import score_images
from flint_cli.support.records import Record

CONTEXT = 1
MARK = 2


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
    groups = given_groups(options.groups, [request.train])
    training = score_images(run, request.train, most=None)
    plan = request.plan(training)
    if not plan.targets:
        return Export(run, request.train.fingerprint, [], [], torch.empty(0, 0, 0))
    announce(run, plan)
    located = Locator(run, plan, training.predictions, groups).locate(training)
    rows = enumerate(zip(located.labels.tolist(), located.groups.tolist(), located.weights().tolist(), strict=True))
    samples = [
        Sample(image=training.name(row), class_name=run.classes[label], group=located.group_names[group], weight=weight)
        for row, (label, group, weight) in rows
    ]
    return Export(
        run, request.train.fingerprint, plan.targets, samples, _masks(located, training.predictions.winners.shape)
    )


def _masks(located: Located, shape: torch.Size) -> Tensor:
    masks = torch.zeros(shape, dtype=torch.uint8)
    if located.context:
        masks[located.context.unwanted] = CONTEXT
    for mark in located.marks:
        masks[mark.cells] = MARK
    return masks
