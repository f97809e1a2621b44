"""What a run makes of a set of images: its predictions, read once and kept, and which images have an attribute."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

import flint_cli
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
from flint_cli.interpreter.regions import resize_grid
from flint_cli.run.cache import Cache, Provenance, provenance, read_cached, write_cached
from flint_cli.run.format import PREDICTIONS, WEIGHTS
from flint_cli.run.images import DataChoice, own_split, training_images
from flint_cli.run.predictions import MOST_IMAGES, Predictions, joined, read_images, renumbered
from flint_cli.run.run import Run
from flint_cli.support.files import digest
from flint_cli.support.records import Record
from flint_cli.support.statistics import presence_levels

# Training images that must be read again, as the run stored nothing of them.
LARGE_TRAINING_SAMPLE = 2000
MOST_CELLS_A_SIDE = 14
MOST_CHANNELS = 256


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


def training_predictions(run: Run) -> Predictions | None:
    """What the run makes of its training images, unless it stored nothing and they are gone."""
    if stored := stored_predictions(run, run.manifest.data.fingerprints["train"]):
        return stored
    scored = score_training_images(run)
    return scored.predictions if scored else None


def write_predictions(folder: Path, split: str, images: ImageSet, predictions: Predictions, setup: str) -> None:
    source = Provenance(data=images.fingerprint, weights=digest(folder / WEIGHTS), setup=setup)
    write_cached(folder / PREDICTIONS.format(split=split), source, asdict(predictions))


def stored_predictions(run: Run, fingerprint: str) -> Predictions | None:
    """What the run stored of the images with this fingerprint: of a large set, a sample."""
    splits = {own: split for split, own in run.manifest.data.fingerprints.items()}
    if fingerprint not in splits:
        return None
    tensors = read_cached(run, PREDICTIONS.format(split=splits[fingerprint]), provenance(run, fingerprint))
    return Predictions(**tensors) if tensors else None


def fitted_predictions(run: Run, images: ImageSet) -> Predictions | None:
    """The same, if this version of flint made them. Another may read the images differently."""
    is_current = run.manifest.versions.get("flint") == flint_cli.__version__
    return stored_predictions(run, images.fingerprint) if is_current else None


def predictions_of(run: Run, images: ImageSet, most: int | None = None) -> Predictions:
    """Of all `images`, or of a sample of `most`, or of the larger one of the fit. No image is read twice."""
    needed = min(len(images), most or len(images))
    fitted = fitted_predictions(run, images)
    if fitted and len(fitted) >= needed:
        return fitted
    known = _kept_predictions(run, images) or fitted
    wanted = torch.from_numpy(sample_indices(len(images), needed, 0))
    missing = wanted[~torch.isin(wanted, known.indices)] if known else wanted
    if known is None or len(missing):
        read = read_images(run.model, images.subset(missing.numpy()), "Reading")
        known = joined([*([known] if known else []), *(renumbered(part, missing) for part in read)]).in_order()
        keep_predictions(run, images, known)
    return known if len(known) == needed else known[torch.isin(known.indices, wanted)]


def keep_predictions(run: Run, images: ImageSet, predictions: Predictions) -> None:
    """For `predictions_of` to find."""
    run.cached_predictions[images.fingerprint] = predictions
    Cache(run, "predictions", images.fingerprint).write(tensors=asdict(predictions))


def _kept_predictions(run: Run, images: ImageSet) -> Predictions | None:
    if images.fingerprint in run.cached_predictions:
        return run.cached_predictions[images.fingerprint]
    cached = Cache(run, "predictions", images.fingerprint).read(Record)
    return Predictions(**cached.tensors) if cached else None


@torch.no_grad()
def read_cells(run: Run, pixels: Tensor) -> Tensor:
    """Features (N, h, w, D) of pixels (N, C, H, W), from the last tap but one: the last sees mostly the class."""
    taps = run.model.predictor.tapped(pixels)
    taps = [tap for tap in taps if tap.shape[1] * tap.shape[2] > 1] or taps
    cells = taps[max(len(taps) - 2, 0)].float()
    cells = resize_grid(cells, (min(cells.shape[1], MOST_CELLS_A_SIDE), min(cells.shape[2], MOST_CELLS_A_SIDE)))
    channels = cells.shape[3]
    if channels <= MOST_CHANNELS:
        return cells
    # A random projection keeps distances, and bounds the memory.
    return cells @ torch.randn(channels, MOST_CHANNELS, generator=torch.Generator().manual_seed(0)).to(cells)
