"""A finished run's images: its own, checked against their fingerprint, or others."""

from dataclasses import dataclass
from pathlib import Path

from flint_cli.data.imageset import ImageSet
from flint_cli.data.sources import label_source, read_source, split_source
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.progress import log


@dataclass(frozen=True)
class DataChoice:
    """`--data`, `--split` and `--skip-bad`."""

    path: Path | None = None
    split: str | None = None
    skip_bad: bool = False

    def __post_init__(self) -> None:
        if self.split not in (None, "train", "test"):
            raise InputError(f"The split '{self.split}' is neither train nor test.")

    @property
    def is_training_set(self) -> bool:
        return self.path is None and self.split in (None, "train")


def open_images(run: Run, choice: DataChoice, usual_split: str) -> tuple[ImageSet, bool]:
    """The chosen images, and whether they are the run's own training images."""
    # These commands pass over the images once or twice, so they stream them rather than hold them.
    settings, split = run.recipe.data.model_copy(update={"memory_mb": 0}), choice.split or usual_split
    if choice.path:
        settings.path = str(choice.path.expanduser().resolve())
    source = label_source(read_source(settings), run.classes, run.recipe)
    samples = getattr(split_source(source, settings, run.recipe.seed), split)
    images = ImageSet(samples, run.preprocessing, settings, run.device)
    if settings.skip_bad:
        images = images.checked("Reading images")
    if images.samples.fingerprint() == run.manifest.data.fingerprints[split]:
        return images, split == "train"
    if not choice.path:
        raise InputError(
            f"The data at {run.manifest.data.source} have changed since {run.path} was trained. "
            "To use them as they are now, pass that path with --data."
        )
    # Nothing was trained on new data, so none need be held out unless a split is asked for.
    if source.test or not choice.split:
        samples = source.test if source.test and split == "test" else source.train
    if not len(samples):
        raise InputError(f"{choice.path} has too few images to make a {split} split. Drop --split.")
    log.info(f"Using {len(samples):,} images, which are not the run's own {split} split.")
    settings.skip_bad |= choice.skip_bad
    return ImageSet(samples, run.preprocessing, settings, run.device).checked("Reading images"), False


def has_lost_hold_out(run: Run, choice: DataChoice, images: ImageSet) -> bool:
    """Whether `images` come from the run's own unsplit data after a change, so that some were trained on."""
    record = run.manifest.data
    same_place = choice.path is not None and str(choice.path.expanduser().resolve()) == record.source
    return same_place and record.held_out and images.samples.fingerprint() not in record.fingerprints.values()
