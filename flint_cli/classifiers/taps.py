"""Reading hidden layers, whatever their layout, and leaving the model as it was."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor, nn


@dataclass(frozen=True)
class Tap:
    """A hidden layer seen as a grid of feature vectors. A flat vector is a 1x1 grid."""

    name: str
    layout: str
    channels: int
    grid: tuple[int, int]

    @property
    def cells(self) -> int:
        return self.grid[0] * self.grid[1]

    def arrange(self, output: Tensor) -> Tensor:
        """The layer's output as (N, height, width, channels)."""
        if self.layout == "channels-first":
            return output.permute(0, 2, 3, 1)
        if self.layout == "tokens":
            output = output[:, -self.cells :]  # Class and register tokens come first.
        return output.reshape(-1, *self.grid, self.channels)

    def describe(self) -> str:
        return f"{self.name} ({self.channels} channels, {self.grid[0]}x{self.grid[1]}, {self.layout})"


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
            hooks.callback(net.get_submodule(name).register_forward_hook(partial(hook, name)).remove)
        yield
