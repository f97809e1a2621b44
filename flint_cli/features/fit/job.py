"""What a fit is asked to do, and what it has in hand once it is set up."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from torch import nn

from flint_cli.classifiers.predictor import Predictor
from flint_cli.config.recipe import Recipe
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import Source
from flint_cli.interpreter.model import Flint
from flint_cli.run.manifest import Manifest
from flint_cli.support.deadline import NEVER, Deadline
from flint_cli.support.files import Json


@dataclass(frozen=True)
class Job:
    """What to train. `module` and `images` come from memory; `fixed_classes` means that the user typed them.

    A post-hoc fit with a `deadline` takes as many images as that allows, unless it was `begun_in` a folder.
    A begun one has `found` its settings already. `expect` is the file of the user's own predictions.
    """

    recipe: Recipe
    posthoc: bool
    trusted: bool = False
    module: nn.Module | None = None
    fixed_classes: bool = False
    images: Source | None = None
    deadline: Deadline = NEVER
    found: Json = field(default_factory=dict)
    expect: Path | None = None
    trusts_transform: bool = False
    begun_in: Path | None = None


@dataclass(frozen=True)
class Setup:
    """With `doubts_order`, the fit stops if the classes look out of order. `leaked` (N,) marks test images.

    If it `finds_attributes`, the user gave no number of them, and the recipe's is only a start.
    """

    recipe: Recipe
    manifest: Manifest
    model: Flint
    train: ImageSet
    test: ImageSet
    doubts_order: bool = False
    leaked: np.ndarray | None = None
    finds_attributes: bool = False


def build_model(recipe: Recipe, predictor: Predictor, images: ImageSet, classes: int) -> Flint:
    """A fresh interpreter on `predictor`, on the device of `images`. It fills in the recipe's sizes."""
    recipe.interpreter.fill_sizes(classes, predictor.frozen)
    return Flint(predictor, recipe.interpreter, images.preprocessing, classes).to(images.device)
