"""A whole recipe."""

from typing import Annotated

from pydantic import Field

from flint_cli.config.ampi import Ampi
from flint_cli.config.data import Data
from flint_cli.config.fields import Section
from flint_cli.config.model import Model
from flint_cli.config.training import Interpreter, Loss, Train


class Recipe(Section):
    description: str = ""
    """One line for `flint recipes`."""
    posthoc_only: bool = False
    """Have `flint train`, which would change the classifier, refuse this recipe."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Seeds the weights, the hold-out, the order of images and augmentation."""
    thumbnails: bool = True
    """Off, no file that flint writes for the run holds your images or an absolute path."""
    data: Data = Data()
    model: Model = Model()
    interpreter: Interpreter = Interpreter()
    loss: Loss = Loss()
    train: Train = Train()
    ampi: Ampi = Ampi()
