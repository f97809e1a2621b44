"""Which attributes go with a class in the training images, but not in others. It needs no labels."""

from dataclasses import dataclass

from torch import Tensor

from flint_cli.run.predictions import Predictions
from flint_cli.run.scored import Presence
from flint_cli.support.records import Record
from flint_cli.support.text import attribute_label

FEWEST_IMAGES = 20
# An attribute goes with a class if its share of the class's images is this much above its share of the others.
LEAST_TIE = 0.3
LEAST_FALL = 0.2
# In standard errors. High, as every class is tried with every attribute.
LEAST_SURPRISE = 4.0
# A shift is blamed for low fidelity only if the training images have this much more.
FIDELITY_LOST = 0.04


class Shift(Record):
    """The share of a class's images that have an attribute, and of the other images: in training, and here."""

    class_name: str
    attribute: int
    train: float
    train_others: float
    data: float
    data_others: float
    images: int

    @property
    def tie(self) -> float:
        """What is left of it here. Below 0, it goes with the other classes."""
        return self.data - self.data_others

    def sentence(self, label: str) -> str:
        return (
            f"{label} is on {self.train:.0%} of {self.class_name} and {self.train_others:.0%} of the rest in training, "
            f"but on {self.data:.0%} and {self.data_others:.0%} here."
        )


@dataclass(frozen=True)
class _Ties:
    """The share (C, J) of images with each attribute `inside` and `outside` each class, and their counts (C, 1)."""

    inside: Tensor
    outside: Tensor
    members: Tensor
    others: Tensor

    @property
    def tie(self) -> Tensor:
        return self.inside - self.outside

    @property
    def variance(self) -> Tensor:
        # The floor keeps a share of exactly 0 or 1 from seeming certain.
        inside = (self.inside * (1 - self.inside)).clamp_min(0.02)
        outside = (self.outside * (1 - self.outside)).clamp_min(0.02)
        return inside / self.members + outside / self.others

    @property
    def enough(self) -> Tensor:
        return (self.members >= FEWEST_IMAGES) & (self.others >= FEWEST_IMAGES)


def shifts(training: Predictions, data: Predictions, classes: list[str]) -> list[Shift]:
    """The ties that have weakened, most first. Without labels in `data`, both sets go by f's classes."""
    presence = Presence(training)
    members = Predictions.members if data.is_labelled.all() else Predictions.answers
    before, after = (_ties(one, members(one, len(classes)), presence) for one in (training, data))
    fall = before.tie - after.tie
    surprising = fall > LEAST_SURPRISE * (before.variance + after.variance).sqrt()
    shifted = (before.tie >= LEAST_TIE) & (fall >= LEAST_FALL) & surprising & before.enough & after.enough
    pairs = shifted.nonzero()[fall[shifted].argsort(descending=True, stable=True)]
    return [
        Shift(
            class_name=classes[c],
            attribute=j,
            train=float(before.inside[c, j]),
            train_others=float(before.outside[c, j]),
            data=float(after.inside[c, j]),
            data_others=float(after.outside[c, j]),
            images=int(after.members[c]),
        )
        for c, j in pairs.tolist()
    ]


def shift_behind(
    training: Predictions, data: Predictions, classes: list[str], labels: list[str] | None = None
) -> str | None:
    """The largest shift in a sentence, if g follows f clearly better on the training images than on `data`."""
    if _fidelity(training) - _fidelity(data) < FIDELITY_LOST:
        return None
    for shift in shifts(training, data, classes):
        label = labels[shift.attribute] if labels else attribute_label(shift.attribute, None)
        return shift.sentence(f"attribute {label}")
    return None


def _fidelity(predictions: Predictions) -> float:
    return float((predictions.predicted == predictions.interpreted).float().mean())


def _ties(predictions: Predictions, has_class: Tensor, presence: Presence) -> _Ties:
    """`has_class` is (N, C)."""
    present = presence.has_each(predictions).float()
    counts = has_class.T.float() @ present
    members = has_class.sum(0)[:, None]
    others = len(has_class) - members
    return _Ties(counts / members, (present.sum(0) - counts) / others, members, others)
