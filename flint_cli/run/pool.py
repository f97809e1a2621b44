"""A set of images together with what the run makes of them."""

from dataclasses import dataclass

from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.run.images import DataChoice, own_split, training_images
from flint_cli.run.readout import MOST_IMAGES, Readout
from flint_cli.run.results import readout_of
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError, listing
from flint_cli.support.progress import log

# Training images that must be read again, as the run kept nothing of them.
LARGE_TRAINING_SAMPLE = 2000


@dataclass(frozen=True, eq=False)
class Pool:
    """`split` is `train` or `test` for the run's own images, and `data` for others. Rows are the readout's."""

    split: str
    images: ImageSet
    readout: Readout

    def __len__(self) -> int:
        return len(self.readout)

    def pixels(self, rows: Tensor) -> Tensor:
        """Pixels (n, C, H, W) of the images at `rows` (n,)."""
        return self.images.pixels(self.readout.indices[rows])

    def name(self, row: int) -> str:
        return self.images.samples.name(int(self.readout.indices[row]))


def open_pool(run: Run, images: ImageSet, most: int | None = MOST_IMAGES) -> Pool:
    readout = readout_of(run, images, most)
    if not readout.is_finite.all():
        readout = readout[finite_or_named(readout.is_finite, readout.indices, images)]
    return Pool(own_split(run, images) or "data", images, readout)


def finite_or_named(is_finite: Tensor, indices: Tensor, images: ImageSet) -> Tensor:
    """`is_finite` (N,), after naming those of the images at `indices` (N,) for which it is false."""
    names = [images.samples.name(index) for index in indices[~is_finite].tolist()]
    if not is_finite.any():
        raise InputError(f"The model's outputs are not finite for any image, such as {names[0]}.")
    if names:
        log.warning(f"The model's outputs are not finite for these images, which are left out: {listing(names, 10)}")
    return is_finite


def open_pools(run: Run, images: ImageSet) -> list[Pool]:
    """`images`, and after them the training images if those are others and are at hand."""
    pool = open_pool(run, images)
    training = None if pool.split == "train" else training_pool(run)
    return [pool, training] if training else [pool]


def training_pool(run: Run) -> Pool | None:
    """The run's training images, where a shortcut was learnt, if they are still at hand."""
    images = training_images(run, DataChoice())
    if images is None:
        return None
    most = MOST_IMAGES if run.manifest.has_small_images else LARGE_TRAINING_SAMPLE
    return open_pool(run, images, min(most, run.manifest.data.fitted or most))
