"""What a source of classifiers is asked for, and what it answers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from torch import nn

from flint_cli.classifiers.checkpoints import State, load_strictly, own_keys
from flint_cli.config.model import Model
from flint_cli.support.errors import InputError
from flint_cli.support.files import Json

MEAN_ADVICE = "If it was trained otherwise, set data.mean and data.std."


@dataclass(frozen=True)
class ModelRequest:
    """The classifier that `settings` name, holding the weights `state`, which were read from `origin`.

    Without `state` or `pretrained`, a hub's model is left untrained and no weights are downloaded.
    `size`, `channels` and `outputs` are None until they are known. `notes` are given when a run is reopened.
    A `frozen` model is not trained, so a bare backbone is taken as it is. `classes` are those that the user named.
    """

    settings: Model
    state: State | None = None
    origin: str = ""
    trusted: bool = False
    pretrained: bool = True
    module: nn.Module | None = None
    size: tuple[int, int] | None = None
    channels: int | None = None
    outputs: int | None = None
    notes: Json = field(default_factory=dict)
    frozen: bool = False
    classes: list[str] | None = None

    @property
    def name(self) -> str:
        return self.settings.name or ""

    @property
    def downloads(self) -> bool:
        return self.pretrained and self.state is None

    def fill(self, net: nn.Module) -> nn.Module:
        """`net` with the weights asked for, if there are any."""
        if self.state is not None:
            load_strictly(net, own_keys(self.state, net), self.origin)
        return net


@dataclass(frozen=True)
class Classifier:
    """A loaded network, and what its source knows about it."""

    name: str
    net: nn.Module | None
    """None if it is built to suit the data: ask again with `size`, `channels` and `outputs`."""
    expects: Json = field(default_factory=dict)
    """The fields of `Preprocessing` that it asks for. None leaves one to the images."""
    classes: list[str] | None = None
    """Its own names for its outputs."""
    task: str | None = None
    """Its task, where its source says that this is not a single label's."""
    outputs: int | None = None
    """How many classes a detector or a segmenter has, where its source says."""
    layout: str | None = None
    """Its `model.layout`, where its source says."""
    has_own_input: bool = False
    """Whether `expects` came with these very weights."""
    zero_shot: State | None = None
    """A head for the request's classes, from a model that also reads text."""
    notes: Json = field(default_factory=dict)
    """What the source needs, beside the name and the weights, to build it again. The run stores them."""
    code: dict[str, str] = field(default_factory=dict)
    """A digest of each file of other people's code that was run, by its name."""
    renamed: dict[str, str] = field(default_factory=dict)
    """Today's key for each weight that it was given, where its library has renamed some."""
    guesses: dict[str, list[Any]] = field(default_factory=dict)
    """The values, the guess first, of each `model` setting that neither the weights nor the user gave."""
    headless: bool = False
    """Whether it lacks a trained last layer."""
    new_head: Callable[[nn.Module, int], None] | None = None
    """Gives `net` a fresh last layer with so many outputs, for `flint train`."""
    save: Callable[..., None] | None = None
    """Takes `net`, a folder, the preprocessing and the classes, and writes them as its own library loads them."""
    mean_warning: str | None = None
    """A doubt about its normalisation, shown unless the recipe states one."""


def stem_channels(net: nn.Module) -> int | None:
    """Those that the first convolution reads."""
    return next((layer.in_channels for layer in net.modules() if isinstance(layer, nn.Conv2d)), None)


@contextmanager
def hub_errors(name: str) -> Iterator[None]:
    """Turn a failure to fetch or build the model `name` into a message."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each hub client has its own family of network errors.
        raise InputError(f"Cannot load {name} ({error}). Pass local weights with --weights FILE.") from None
