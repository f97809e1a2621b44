"""Reading hidden layers, whatever their layout, and leaving the model as it was."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor, nn

from flint_cli.support.errors import InputError


@dataclass(frozen=True)
class Tap:
    """A hidden layer seen as a grid of feature vectors. A flat vector is a 1x1 grid.

    `batch_axis` and `channel_axis` count in the layer's raw output; without the latter, `layout` implies it.
    The other axes, flattened, hold the cells. `order` gives the index there of each cell of the grid, row by row.
    Without it, the cells are the last ones and in that order already, as class and register tokens come first.
    """

    name: str
    layout: str
    channels: int
    grid: tuple[int, int]
    batch_axis: int = 0
    channel_axis: int | None = None
    order: tuple[int, ...] | None = None

    @property
    def cells(self) -> int:
        return self.grid[0] * self.grid[1]

    @property
    def size(self) -> str:
        return f"{self.grid[0]}x{self.grid[1]}"

    @property
    def arrangement(self) -> str:
        return f"{self.layout}, reordered" if self.order else self.layout

    def arrange(self, output: Tensor) -> Tensor:
        """The layer's raw output as (N, height, width, channels)."""
        if self.layout == "flat":
            return output.movedim(self.batch_axis, 0).reshape(-1, 1, 1, self.channels)
        implied = 1 if self.layout == "channels-first" else -1
        moved = output.movedim((self.batch_axis, implied if self.channel_axis is None else self.channel_axis), (0, -1))
        places = slice(-self.cells, None) if self.order is None else list(self.order)
        return moved.flatten(1, -2)[:, places].unflatten(1, self.grid)

    def describe(self) -> str:
        return f"{self.name} ({self.channels} channels, {self.size}, {self.arrangement})"


def current_layer(name: str, renamed: Mapping[str, str]) -> str:
    """Today's name of the layer that was called `name`, from the old and new keys of weights that were `renamed`."""
    if all(old == new for old, new in renamed.items()):
        return name
    inside = [new for old, new in renamed.items() if old.startswith(f"{name}.")]
    parent, _, last = name.rpartition(".")
    if not inside:
        return f"{current_layer(parent, renamed)}.{last}" if parent else name
    words = inside[0].split(".")[:-1]
    # Only a layer that kept its own name and all its weights is sure to give the same output.
    for end in range(len(words), 0, -1):
        found = ".".join(words[:end])
        if words[end - 1] == last and [key for key in renamed.values() if key.startswith(f"{found}.")] == inside:
            return found
    raise InputError(
        f"The run reads the layer '{name}', which this version of transformers no longer has. "
        "Install the version that made the run, or fit again with `flint posthoc --model RUN`."
    )


@contextmanager
def listening(net: nn.Module, names: Iterable[str], listener: Callable[[str, Tensor], None]) -> Iterator[None]:
    """Call `listener` with each named layer's output while the context lasts."""

    def hook(name: str, module: nn.Module, inputs: Any, output: Any) -> None:
        # Transformer blocks and attention layers often return their hidden state first in a tuple.
        output = output[0] if isinstance(output, tuple | list) and output else output
        if isinstance(output, Tensor) and output.is_floating_point():
            listener(name, output)

    with ExitStack() as hooks:
        for name in names:
            hooks.enter_context(net.get_submodule(name).register_forward_hook(partial(hook, name)))
        yield


class _Enough(Exception):
    """Ends a forward pass at the last layer wanted."""


@contextmanager
def recording_until_last(net: nn.Module, names: list[str], listener: Callable[[str, Tensor], None]) -> Iterator[None]:
    """As `listening`, but leave the context, and the forward pass in it, once every named layer has run."""
    waiting = set(names)

    def count(name: str, output: Tensor) -> None:
        listener(name, output)
        waiting.discard(name)
        if not waiting:
            raise _Enough

    with suppress(_Enough), listening(net, names, count):
        yield
