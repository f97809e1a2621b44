"""Looking at a run's attributes. A picture's `format` is png, svg or pdf, and each image in it has `size` pixels."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from torch import Tensor

from flint_cli.api.arguments import Data, File, Texts, data_choice, images_of, listed
from flint_cli.data.inputs import ImageInput
from flint_cli.features import explain as engine
from flint_cli.features.explain import Explanations, Mas, Relevance, TreeOutput
from flint_cli.output.pictures.style import PictureStyle
from flint_cli.output.pictures.tiles import TILE
from flint_cli.run.images import open_images
from flint_cli.run.run import Run


def explain(
    run: Run,
    images: ImageInput | Iterable[ImageInput],
    *,
    top: int | None = 3,
    pictures: bool = True,
    trace: bool | None = None,
    maps: bool = False,
    invert: bool = False,
    against: str | None = None,
    of_class: str | None = None,
    object: int | None = None,
    format: str = "png",
    size: int = TILE,
    out: File = None,
    force: bool = False,
) -> Explanations:
    """Explain files, folders, Pillow images, uint8 arrays, or floats (C, H, W) or (N, C, H, W) that the model takes.

    Each result is also the record that `flint explain --json` prints. Pictures and maps are saved in `out`.
    """
    inputs = [images] if isinstance(images, str | Path | Image.Image | np.ndarray | Tensor) else images
    style = PictureStyle(format, size)
    options = engine.ExplainOptions(top, pictures, trace, maps, invert, against, of_class, object, style)
    return Explanations(engine.explain_each(run, [inputs], options, out, force))


def relevance(
    run: Run,
    data: Data | None = None,
    *,
    split: str | None = None,
    threshold: float | None = None,
    per_sample: bool = False,
    format: str = "png",
    size: int = TILE,
    skip_bad: bool = False,
) -> Relevance:
    """Which attributes each class relies on."""
    style = PictureStyle(format, size)
    choice = data_choice(run, data, split, skip_bad)
    images = None if choice.is_training_set and not per_sample else open_images(run, choice, "train")
    return engine.relevance(run, images, threshold, per_sample, style)


def mas(
    run: Run,
    data: Data | None = None,
    *,
    split: str | None = None,
    classes: Texts = (),
    attributes: int | Sequence[int] = (),
    top: int = 3,
    format: str = "png",
    size: int = TILE,
    skip_bad: bool = False,
) -> Mas:
    """The images that activate each attribute most, and where it fires."""
    style = PictureStyle(format, size)
    images = images_of(run, data, split, skip_bad, "train")
    return engine.mas(run, images, listed(classes), listed(attributes), top, style)


def ampi(
    run: Run,
    data: Data | None = None,
    *,
    split: str | None = None,
    classes: Texts = (),
    attributes: int | Sequence[int] = (),
    top: int = 3,
    objective: str | None = None,
    steps: int | None = None,
    format: str = "png",
    size: int = TILE,
    skip_bad: bool = False,
) -> Mas:
    """The same as `mas`, with each image redrawn to bring out its attribute."""
    style = PictureStyle(format, size)
    images = images_of(run, data, split, skip_bad, "train")
    settings = engine.ampi_settings(run, objective, steps)
    return engine.mas(run, images, listed(classes), listed(attributes), top, style, settings)


def tree(run: Run, *, format: str = "png", size: int = TILE) -> TreeOutput:
    """The decision tree that stands in for the linear head."""
    return TreeOutput(run, run.measures.tree_fidelity, PictureStyle(format, size))
