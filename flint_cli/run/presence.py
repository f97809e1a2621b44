"""Whether an image has an attribute: the one definition behind every share, slice and shift."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from flint_cli.run.predictions import Predictions
from flint_cli.run.results import stored_predictions
from flint_cli.run.run import Run
from flint_cli.run.scored import score_training_images
from flint_cli.support.statistics import presence_levels


@dataclass(frozen=True, eq=False)
class Presence:
    """An image has an attribute if its activation is over the level that best parts the `reference` images.

    Those are the training images, where they are known. A level from the images in question would always part them,
    even if none has the attribute, and would give one image different answers in different company.
    """

    reference: Predictions

    @cached_property
    def levels(self) -> Tensor:
        """Each attribute's level (J,)."""
        return presence_levels(self.reference.activations)

    def level(self, attributes: list[int]) -> float:
        """The level of the summed activation of `attributes`."""
        if len(attributes) == 1:
            return float(self.levels[attributes[0]])
        return float(presence_levels(self.reference.level(attributes)[:, None]))

    def has(self, predictions: Predictions, attributes: list[int]) -> Tensor:
        """Which images (N,) have `attributes`, taken as one concept."""
        return predictions.level(attributes) > self.level(attributes)

    def has_each(self, predictions: Predictions) -> Tensor:
        """Which images have which attributes (N, J)."""
        return predictions.activations > self.levels


def training_predictions(run: Run) -> Predictions | None:
    """What the run makes of its training images, unless it stored nothing and they are gone."""
    if stored := stored_predictions(run, run.manifest.data.fingerprints["train"]):
        return stored
    scored = score_training_images(run)
    return scored.predictions if scored else None
