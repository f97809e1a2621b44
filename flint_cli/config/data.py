"""The recipe's `data` settings."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from flint_cli.config.fields import Count, Index, NameList, Positive, Section, Side, as_list, as_range, as_size
from flint_cli.config.paths import kind_of

NO_COLUMN = "none"


def _as_box(value: object) -> object:
    """YAML reads a box in brackets as a list."""
    return ",".join(map(str, value)) if isinstance(value, list) else value


class TableColumns(Section):
    path: str | None = None
    """Heading of a table's column of images."""
    label: NameList | None = None
    """Heading of the column of labels, or of each one-hot column, or `none`."""
    split: str | None = None
    """Heading of the column of splits, or `none`."""
    group: str | None = None
    """Heading of the column of patients, videos or sites whose images belong together, or `none`."""


class Data(Section):
    dataset: Literal["demo", "mnist", "fashion-mnist", "cifar10", "quickdraw"] | None = None
    """A named set. All but `demo` download once."""
    path: str | None = None
    """A folder or table, used instead of `dataset`. `--data` sets it."""
    columns: TableColumns = TableColumns()
    classes: NameList | None = None
    """Class names in output order. Default: the sorted names found in the data."""
    rename: dict[str, str] = {}
    """Class names to use in place of those found, such as `{n01440764: tench}`."""
    subject: Annotated[str, BeforeValidator(_as_box)] | None = None
    """Masks or boxes of the subject, or one box as fractions, for the audit. `--subject` overrides it."""
    size: Annotated[tuple[Side, Side], BeforeValidator(as_size)] | None = None
    """Input height and width, or one number for both. Default: the model's own, else the images'."""
    resize: Literal["crop", "squash", "letterbox"] | None = None
    """Crop the centre, squash the whole image, or fit it in and pad it. Default: the model's own, else `squash`."""
    padding: Annotated[list[Annotated[int, Field(ge=0, le=255)]], BeforeValidator(as_list)] | None = None
    """The colour around a letterboxed image, from 0 to 255. Default: the model's own, else 0."""
    crop: Annotated[float, Field(gt=0, le=1)] | None = None
    """Share of the shorter side that a crop keeps, or of each side after a squash. Default: the model's own, else 1."""
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] | None = None
    """Resampling filter. Default: the model's own, else `bilinear`."""
    channels: Annotated[int, Field(ge=1, le=3)] | None = None
    """1 or 3. Default: what the model accepts."""
    channel_order: Literal["rgb", "bgr"] | None = None
    """With `bgr`, as OpenCV reads images, `mean` and `std` are in that order too. Default: the model's own."""
    range: Annotated[tuple[float, float], BeforeValidator(as_range)] | None = None
    """Stored values that mean black and white in images deeper than 8 bits. Default: 0 and 65535, or a DICOM window."""
    mean: Annotated[list[float], BeforeValidator(as_list)] | None = None
    """Subtracted from pixels in [0, 1], per channel. Default: the model's own, else 0."""
    std: Annotated[list[Positive], BeforeValidator(as_list)] | None = None
    """Divides the result, per channel. Default: the model's own, else 1."""
    background: Literal["white", "black", "drop"] = "white"
    """What transparent images are laid on. `drop` ignores the transparency, as Pillow's `convert` does."""
    exif: bool = True
    """Turn images upright by their EXIF orientation."""
    transform: str | None = None
    """`FILE.py:NAME`, your own preprocessing, in place of the size, resizing and normalisation."""
    multi_label: bool | None = None
    """Whether a table may give an image several classes. Default: as `model.task` or the table shows."""
    blank: Literal["absent", "unknown"] | None = None
    """What a blank means in a table's column for one class. Default: `unknown` if the table has 0 but no -1."""
    search: bool = True
    """Before a post-hoc fit, test the preprocessing and the order of the classes on labelled images."""
    extra_bands: Literal["refuse", "drop"] = "refuse"
    """What to do with an image that has bands or pages of data beyond grey or RGB."""
    holdout: Annotated[float, Field(gt=0, lt=1)] = 0.2
    """Share of each class held out when the data have no test split."""
    validate_only: bool = False
    """Leave the test images alone and measure on a hold-out of the training images, to choose settings."""
    limit: Annotated[int, Field(ge=2)] | None = None
    """Use a seeded sample of at most this many images from each split."""
    test_limit: Annotated[int, Field(ge=2)] | None = None
    """Of the test images that remain, use at most this many."""
    skip_bad: bool = False
    """Skip unreadable images, and a table's rows that lack a label, with a warning instead of stopping."""
    flip: bool = False
    """Mirror images at random, and treat a part and its mirror image as one attribute."""
    shift: Index = 0
    """Move images by up to this many pixels at random (`train` only)."""
    memory_mb: Index = 1024
    """A split whose pixels fit in this is held on the device; a larger one streams from its files."""
    workers: Annotated[int, Field(ge=1, le=256)] | None = None
    """Threads that decode images. Default: one per core, up to 32."""
    inference_batch: Count | None = None
    """At most this many images in a pass that trains nothing. `FLINT_INFERENCE_BATCH` overrides it."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.channels == 2:
            raise ValueError("channels must be 1 or 3")
        if self.transform and kind_of(self.transform) != "file":
            raise ValueError("transform must be written as FILE.py:NAME")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("range must run from low to high")
        for name, values in (("mean", self.mean), ("std", self.std), ("padding", self.padding)):
            if values is not None and len(values) not in (1, self.channels or 3):
                raise ValueError(f"{name} needs one value, or one per channel")
        return self
