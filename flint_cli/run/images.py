"""A finished run's images: its own, checked against their fingerprint, or others."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.config.paths import anchored_at
from flint_cli.data.imageset import ImageSet, leaks
from flint_cli.data.samples import Source
from flint_cli.data.sources import label_source, read_source, split_source
from flint_cli.run.format import SEEN
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.progress import hushed, log
from flint_cli.support.tensor_files import read_tensors, write_tensors


@dataclass(frozen=True)
class DataChoice:
    """`--data`, `--split` and `--skip-bad`. From Python, the data can be images in memory."""

    data: Path | Source | None = None
    split: str | None = None
    skip_bad: bool = False

    def __post_init__(self) -> None:
        if self.split not in (None, "train", "test"):
            raise InputError(f"The split '{self.split}' is neither train nor test.")

    @property
    def is_training_set(self) -> bool:
        return self.data is None and self.split in (None, "train")


def open_images(run: Run, choice: DataChoice, usual_split: str) -> ImageSet:
    """The chosen split, else the `usual_split`, of the chosen data, else of the run's own."""
    split = choice.split or usual_split
    try:
        source, images = _open_split(run, choice.data, split)
    except InputError as error:
        if choice.data is None and run.data_note:
            raise InputError(f"{error} {run.data_note}") from None
        raise
    if own_split(run, images) == split:
        return images
    if choice.data is None:
        raise InputError(
            f"The data at {run.manifest.data.source} have changed since {run.path} was trained. "
            f"To use them as they are now, pass that path with --data. {run.data_note}".rstrip()
        )
    # Nothing was trained on new data, so none need be held out unless a split is asked for.
    samples = images.samples
    if source.test or not choice.split:
        samples = source.test if source.test and split == "test" else source.train
    if not len(samples):
        raise InputError(f"The data have too few images to make a {split} split. Drop --split.")
    log.info(f"Using {len(samples):,} images, which are not the run's own {split} split.")
    images.settings.skip_bad |= choice.skip_bad
    images = ImageSet(samples, run.preprocessing, images.settings, run.device).checked("Reading images")
    own_split(run, images)  # They may be its other split, and what is stored for them must then know.
    return images


def own_split(run: Run, images: ImageSet) -> str | None:
    """`train` or `test` if `images` are that split of the run's own data."""
    if images.fingerprint not in run.splits and (split := run.splits.get(run.manifest.data.fingerprint_of(images))):
        run.splits[images.fingerprint] = split
    return run.splits.get(images.fingerprint)


def training_images(run: Run, choice: DataChoice) -> ImageSet | None:
    """The run's own training images, from where they were or from the chosen data, if either still has them."""
    for data in [None] if choice.data is None else [None, choice.data]:
        with suppress(InputError), hushed():
            _, images = _open_split(run, data, "train")
            if own_split(run, images) == "train":
                return images
    return None


def are_trained_on(run: Run, images: ImageSet) -> np.ndarray | None:
    """Which (N,) of `images` trained or chose the model, or are a training image's copy or of its group.

    None if the run cannot tell.
    """
    stored = _seen(run)
    known = [stored[key].numpy() for key in ("digests", "leaked", "chose") if key in stored]
    seen = np.isin(images.digests, np.concatenate(known)) if known else None
    if seen is not None and (seen.all() or ("leaked" in stored and own_split(run, images) == "test")):
        return seen
    training = training_images(run, DataChoice())
    if training is None:
        return seen
    leaked = np.asarray(np.logical_or(*leaks(training, images)))
    return leaked if seen is None else leaked | seen


def remember_choosers(run: Run, original: Run, images: ImageSet | None) -> None:
    """`images` chose the weights of `run`, as did any that chose the `original`'s. No gate may count them."""
    chose = _seen(original).get("chose", torch.empty(0, dtype=torch.int64))
    if images is not None:
        chose = torch.cat([chose, torch.from_numpy(images.digests)])
    write_tensors(run.path / SEEN, _seen(run) | {"chose": chose})


def training_class_sizes(run: Run) -> Tensor | None:
    """How many training images each class has (C,), if the run or its images tell."""
    sizes = _seen(run).get("class_sizes")
    if sizes is None and (training := training_images(run, DataChoice())):
        sizes = training.labels[training.labels >= 0].cpu().bincount()
    return F.pad(sizes, (0, len(run.classes) - len(sizes))) if sizes is not None and sizes.any() else None


def _seen(run: Run) -> dict[str, Tensor]:
    """Format 1 stored none."""
    return read_tensors(run.path / SEEN) if (run.path / SEEN).exists() else {}


def _open_split(run: Run, data: Path | Source | None, split: str) -> tuple[Source, ImageSet]:
    """All of the `data`, or else of the run's own, and one split of them."""
    # These commands pass over the images once or twice, so they stream them rather than hold them.
    settings = run.recipe.data.model_copy(update={"memory_mb": 0})
    data = data or run.images_in_memory
    if data is None and not run.manifest.data.source:
        raise InputError(f"{run.path} was fitted to images in memory. Pass them again as `data`, or give --data.")
    if data and not isinstance(data, Source):
        settings.path = anchored_at(Path())(str(data))
    source = label_source(data if isinstance(data, Source) else read_source(settings), run.classes, run.recipe)
    # A table can list images from anywhere.
    folders = {path.parent for part in (source.train, source.test) if part and part.are_files for path in part.images}
    root = Path(settings.path or "")
    run.places |= {root, *(folder for folder in folders if not folder.is_relative_to(root))}
    samples = getattr(split_source(source, settings, run.recipe.seed), split)
    images = ImageSet(samples, run.preprocessing, settings, run.device)
    return source, images.checked("Reading images") if settings.skip_bad else images


class KnownLabels:
    """The true class of an image file, where the run's data or the file's folder gives one."""

    def __init__(self, run: Run):
        self.run = run
        self.source = Path(run.manifest.data.source or "")

    def of(self, path: Path) -> str | None:
        path = path.absolute()
        by_folder = path.parent.name if path.parent.name in self.run.classes else None
        # Listing a large folder takes long, and its folders' names mostly say it all.
        if self.source.is_file() or (by_folder is None and self.source in path.resolve().parents):
            return self._listed.get(path.resolve(), by_folder)
        return by_folder

    @cached_property
    def _listed(self) -> dict[Path, str | None]:
        try:
            source = label_source(read_source(self.run.recipe.data), self.run.classes, self.run.recipe)
        except InputError:
            return {}
        return {
            Path(samples.name(index)).resolve(): self.run.class_name(int(samples.labels[index]))
            for samples in (source.train, source.test)
            if samples is not None and samples.are_files
            for index in range(len(samples))
        }
