"""A set of images together with what the run makes of them."""

from dataclasses import dataclass

from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.run.images import DataChoice, own_split, training_images
from flint_cli.run.predictions import MOST_IMAGES, Predictions
from flint_cli.run.results import predictions_of
from flint_cli.run.run import Run

# Training images that must be read again, as the run stored nothing of them.
LARGE_TRAINING_SAMPLE = 2000


@dataclass(frozen=True, eq=False)
class ScoredImages:
    """`split` is `train` or `test` for the run's own images, and `data` for others. Rows are the predictions'."""

    split: str
    images: ImageSet
    predictions: Predictions

    def __len__(self) -> int:
        return len(self.predictions)

    @property
    def groups(self) -> Tensor | None:
        return None if self.images.groups is None else self.images.groups[self.predictions.indices]

    def pixels(self, rows: Tensor) -> Tensor:
        """Pixels (n, C, H, W) of the images at `rows` (n,)."""
        return self.images.pixels(self.predictions.indices[rows])

    def name(self, row: int) -> str:
        return self.images.samples.name(int(self.predictions.indices[row]))


def score_images(run: Run, images: ImageSet, most: int | None = MOST_IMAGES) -> ScoredImages:
    return ScoredImages(own_split(run, images) or "data", images, predictions_of(run, images, most))


def score_splits(run: Run, images: ImageSet) -> list[ScoredImages]:
    """`images`, and after them the training images if those are others and are at hand."""
    scored = score_images(run, images)
    training = None if scored.split == "train" else score_training_images(run)
    return [scored, training] if training else [scored]


def score_training_images(run: Run) -> ScoredImages | None:
    """The run's training images, where a shortcut was learnt, if they are still at hand."""
    images = training_images(run, DataChoice())
    if images is None:
        return None
    most = MOST_IMAGES if run.manifest.has_small_images else LARGE_TRAINING_SAMPLE
    return score_images(run, images, min(most, run.manifest.data.fitted or most))
