"""Which attributes go with a class in the training images, but not in others. It needs no labels."""

import torch

from flint_cli.run.predictions import Predictions
from flint_cli.run.scored import Presence
from flint_cli.support.records import Record
from flint_cli.support.text import attribute_label

FEWEST_MEMBERS = 20
# An attribute goes with a class if its share of the class's images is this much above its share of the others.
LEAST_CORRELATION = 0.3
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
    def correlation(self) -> float:
        """What is left of it here. Below 0, it goes with the other classes."""
        return self.data - self.data_others

    def sentence(self, label: str) -> str:
        return (
            f"{label} is on {self.train:.0%} of {self.class_name} and {self.train_others:.0%} of the rest in training, "
            f"but on {self.data:.0%} and {self.data_others:.0%} here."
        )


def shifts(training: Predictions, data: Predictions, classes: list[str]) -> list[Shift]:
    """The correlations that have weakened, most first. Without labels in `data`, both sets go by f's classes."""
    presence = Presence(training)
    members = Predictions.members if data.is_labelled.all() else Predictions.answers
    sides = [(members(one, len(classes)), presence.has_each(one).float()) for one in (training, data)]
    # Both are by the class and the rest in training, and then the same here: (4, C, 1) and (4, C, J).
    sizes = torch.stack([part.sum(0)[:, None] for inside, _ in sides for part in (inside, ~inside)])
    shares = torch.stack([part.T.float() @ has for inside, has in sides for part in (inside, ~inside)]) / sizes
    before = shares[0] - shares[1]
    fall = before - (shares[2] - shares[3])
    # The floor keeps a share of exactly 0 or 1 from seeming certain.
    error = ((shares * (1 - shares)).clamp_min(0.02) / sizes).sum(0).sqrt()
    is_sure = (fall > LEAST_SURPRISE * error) & (sizes >= FEWEST_MEMBERS).all(0)
    shifted = (before >= LEAST_CORRELATION) & (fall >= LEAST_FALL) & is_sure
    found = []
    for c, j in shifted.nonzero()[fall[shifted].argsort(descending=True, stable=True)].tolist():
        figures = dict(zip(("train", "train_others", "data", "data_others"), shares[:, c, j].tolist(), strict=True))
        found.append(Shift(class_name=classes[c], attribute=j, images=int(sizes[2, c]), **figures))
    return found


def shift_behind(
    training: Predictions, data: Predictions, classes: list[str], labels: list[str] | None = None
) -> str | None:
    """The largest shift in a sentence, if g follows f clearly better on the training images than on `data`."""
    before, after = (float((one.predicted == one.interpreted).float().mean()) for one in (training, data))
    if before - after < FIDELITY_LOST or not (found := shifts(training, data, classes)):
        return None
    attribute = found[0].attribute
    return found[0].sentence(f"attribute {labels[attribute] if labels else attribute_label(attribute, None)}")
