"""What still gives the class away after a repair, which no edit of flint's reaches."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.features.dataset import Giveaway, find_giveaways
from flint_cli.features.repair.locating import Locator
from flint_cli.features.repair.tuning.swaps import backdrops, can_swap
from flint_cli.output.plain_words import quoted, rounded
from flint_cli.run.cells import read_cells
from flint_cli.run.predictions import Predictions
from flint_cli.run.repair import FactorChange, Judged

IMAGES = 160
FEWEST_EACH = 5
FEWEST_IN_FIELD = 50
# Surroundings that tell the class this well leave next to no image that shows the class without them.
TIED = 0.95
STILL_USED = 0.6
# In balanced accuracy, below the test images'.
STILL_POOR = 0.1
# In a class's share of the answers, above the test images'.
LOPSIDED = 0.35
WORDS = {"brightness": "brightness and contrast", "colour": "colour", "sharpness": "sharpness"}


@dataclass(frozen=True)
class Remainder:
    """What is left, and the images that would mend it."""

    what: str
    collect: str


def in_subject(locator: Locator) -> list[Remainder]:
    """If each class has a source of its own, anything else that differs between the sources is a shortcut too."""
    images = locator.images
    is_training = torch.arange(len(images)) >= len(images.audited)
    rows = images.balanced(IMAGES, FEWEST_EACH, is_training & locator.subject.covered)
    subjects = locator.kept(rows)
    rows, subjects = rows[can_swap(subjects)], subjects[can_swap(subjects)]
    labels = images.predictions.labels[rows]
    enough = labels.bincount()[labels] >= FEWEST_EACH if len(rows) else labels > 0
    rows, subjects, labels = rows[enough], subjects[enough], labels[enough]
    if len(labels.unique()) < 2:
        return []
    run = locator.run
    batches = zip(rows.split(images.batch_size), subjects.split(images.batch_size), strict=True)
    parts = [_cues(locator, images.pixels(own), masks) for own, masks in batches]
    cues = {name: torch.cat([part[name] for part in parts]).numpy() for name in parts[0]}
    told = find_giveaways(cues, np.array(run.classes)[labels], rows.numpy())
    around = next(one for one in told if one.source == "band")
    if around.balanced_accuracy < TIED:
        return []
    other = next(run.classes[c] for c in labels.tolist() if run.classes[c] != around.class_name)
    collect = f"{quoted(around.class_name)} images from the source of the {quoted(other)} images, and the reverse"
    tied = f"the surroundings tell the class of {rounded(around.balanced_accuracy)} of the training images"
    if inside := next((one for one in told if one.notable and one is not around), None):
        return [Remainder(f"{tied}, and {_told_inside(inside)}", collect)]
    if not locator.subject.source.established:
        return [Remainder(f"{tied}, and whatever else differs between their sources is still there", collect)]
    return []


def in_factors(factors: list[FactorChange]) -> list[Remainder]:
    return [
        Remainder(
            f"within a class the score still tells {quoted(one.name)} (AUC {one.auc.after.value:.2f})",
            f"images of every class both with and without {quoted(one.name)}",
        )
        for one in factors
        if one.auc.after.value >= STILL_USED and one.auc.after.interval[0] > 0.5
    ]


def in_field(
    field: Judged | None, test: Judged | None, answers: Predictions | None, usual: Predictions, classes: list[str]
) -> list[Remainder]:
    """From labelled images of the `field`, or else from the new classifier's `answers` there and on the test images."""
    collect = "labelled images of every class from the field"
    if field and test:
        here, there = field.balanced_accuracy.after, test.balanced_accuracy.after
        what = f"its balanced accuracy is {rounded(here.value)} in the field, against {rounded(there.value)} in testing"
        return [Remainder(what, collect)] if here.interval[1] < there.value - STILL_POOR else []
    if answers is None or len(answers) < FEWEST_IN_FIELD:
        return []
    shares, expected = (one.predicted.bincount(minlength=len(classes)) / len(one) for one in (answers, usual))
    c = int((shares - expected).argmax())
    what = f"it still answers {quoted(classes[c])} for {rounded(float(shares[c]))} of the field's images"
    return [Remainder(what, collect)] if shares[c] - expected[c] > LOPSIDED else []


def _told_inside(giveaway: Giveaway) -> str:
    return f"the {WORDS[giveaway.source]} of the subject alone that of {rounded(giveaway.balanced_accuracy)}"


def _cues(locator: Locator, pixels: Tensor, subjects: Tensor) -> dict[str, Tensor]:
    """Features (n, D) of the surroundings, and a few statistics of the `subjects` (n, 1, H, W) alone."""
    subjects = subjects.to(pixels.device)

    def mean(values: Tensor) -> Tensor:
        return ((values * subjects).sum((2, 3)) / subjects.sum((2, 3))).cpu()

    grey = pixels.mean(1, keepdim=True)
    fine, coarse = (mean((grey - F.avg_pool2d(grey, side, 1, side // 2, False, False)).abs()) for side in (3, 9))
    return {
        "band": read_cells(locator.run, backdrops(pixels, subjects)).mean((1, 2)).cpu(),
        "brightness": torch.cat([mean(grey), mean(grey.square()) - mean(grey).square()], 1),
        "colour": mean(pixels - grey),
        "sharpness": fine / (coarse + 1e-6),
    }
