"""The classifier f behind one face: pixels in, logits and taps out."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, Self, TypeVar

import torch
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks

from flint_cli.classifiers.linear_head import Headed
from flint_cli.classifiers.scores import Scores
from flint_cli.classifiers.taps import Tap, listening, recording_until_last
from flint_cli.classifiers.tasks import TASKS, Found, Task
from flint_cli.data.images import Preprocessing
from flint_cli.support.devices import halving
from flint_cli.support.progress import log

T = TypeVar("T")


class Predictor(nn.Module):
    """Pixels are RGB, also for a network that takes its colours in reverse order.

    Passes that train nothing hold at most `batch_limit` images, which falls when memory runs out.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, net: nn.Module, preprocessing: Preprocessing, channels_last: bool):
        super().__init__()
        self.memory_format = torch.channels_last if channels_last else torch.contiguous_format
        self.net = net.float()
        for parameter in net.parameters():
            if parameter.ndim == 4:
                parameter.data = parameter.data.clone(memory_format=self.memory_format)
        self.scores = Scores()
        self.taps: list[Tap] = []
        self.frozen = False
        self.batch_limit: int | None = None
        self._differentiable: bool | None = None
        self._overwrites = False
        self._adopt(preprocessing)

    def with_preprocessing(self, preprocessing: Preprocessing) -> Self:
        """A second face on the same network."""
        other = copy.copy(self)
        other._buffers = {}
        other._adopt(preprocessing, self.mean.device)
        return other

    def _adopt(self, preprocessing: Preprocessing, device: torch.device | None = None) -> None:
        self.bgr = preprocessing.bgr
        self.input_shape = (preprocessing.channels, *preprocessing.size)
        for name, values in (("mean", preprocessing.mean), ("std", preprocessing.std)):
            self.register_buffer(name, torch.tensor(values, device=device).view(-1, 1, 1), persistent=False)

    @property
    def task(self) -> Task:
        return TASKS[self.scores.task]

    @property
    def head(self) -> nn.Linear | None:
        """The linear head on a backbone, if it is made so. That layer is then all that a repair may change."""
        return self.net.head if isinstance(self.net, Headed) else None

    def is_built_on(self, hub_name: str) -> bool:
        """Whether it holds a model of the family of one such as `facebook/dinov2-small`, whatever its source."""
        family = hub_name.rpartition("/")[2].partition("-")[0].lower()
        layers = list(self.net.modules())
        names = [type(layer).__name__ for layer in layers]
        names += [getattr(layer, "pretrained_cfg", {}).get("architecture", "") for layer in layers]
        return any(family in name.lower() for name in names)

    def freeze(self) -> None:
        self.frozen = True
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.frozen)

    def normalise(self, pixels: Tensor) -> Tensor:
        """The network's input (N, channels, H, W) for pixels of that shape in [0, 1]."""
        inputs = (pixels - self.mean) / self.std
        if self.bgr:
            inputs = inputs.flip(1)
        return inputs.contiguous(memory_format=self.memory_format)

    def run(self, pixels: Tensor) -> Any:
        """Whatever the network returns for pixels (N, channels, H, W) in [0, 1]."""
        return self.net(self.normalise(pixels))

    def logits(self, pixels: Tensor) -> Tensor:
        """Logits (N, C) for pixels (N, channels, H, W)."""
        return self._within_memory(lambda part: [self.scores.logits(self.run(part), len(part))], pixels)[0]

    def forward(self, pixels: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Logits (N, C) and each tap (N, h, w, channels), from one pass on pixels (N, channels, H, W)."""
        *taps, logits = self._within_memory(partial(self._listen, listening), pixels)
        return logits, taps

    def tapped(self, pixels: Tensor) -> list[Tensor]:
        """Each tap (N, h, w, channels) of pixels (N, channels, H, W), running f no further than the last."""
        return self._within_memory(partial(self._listen, recording_until_last), pixels)[: len(self.taps)]

    @torch.no_grad()
    def find(self, pixels: Tensor) -> list[list[Found]]:
        """The boxes or masks in each of `pixels` (N, channels, H, W). A classifier has none."""
        return self.scores.find(self.run(pixels), self.input_shape[1:]) if self.task.locates else [[] for _ in pixels]

    def logits_after(self, layer: str, output: Tensor, stand_in: Tensor) -> Tensor:
        """Logits (N, C) if the `layer` gave this `output` (N, ...). What leads to it runs on one `stand_in` image."""

        def replaced(module: nn.Module, inputs: Any, own: Any) -> Any:
            return (output.clone(), *own[1:]) if isinstance(own, tuple | list) else output.clone()

        with self.net.get_submodule(layer).register_forward_hook(replaced):
            return self.scores.logits(self._for_backward(self.run, stand_in), len(output))

    @torch.enable_grad()
    def passes_gradients(self, pixels: Tensor) -> bool:
        """Whether the taps can be differentiated by the input, as tried once on `pixels` (N, channels, H, W)."""
        if self._differentiable is None:
            self._differentiable = any(tap.requires_grad for tap in self.tapped(pixels.clone().requires_grad_()))
            if not self._differentiable:
                log.warning("AM+PI needs gradients, which an ONNX model lacks, and no_grad or detach cut off.")
        return self._differentiable

    def in_batches(self, attempt: Callable[[int], T], images: int) -> T:
        """`attempt(count)`, for as many of `images` at a time as the limit and the memory allow."""
        wanted = min(self.batch_limit or images, images)
        result, fitted = halving(attempt, wanted)
        if fitted < wanted:
            self.batch_limit = fitted
        return result

    def _listen(self, listen: Callable[..., Any], pixels: Tensor) -> list[Tensor]:
        """Each tap, and then the logits unless `listen` ends the pass."""
        raw: dict[str, Tensor] = {}
        logits = []
        # Copied, as an in-place ReLU may come next.
        with listen(self.net, [tap.name for tap in self.taps], lambda name, output: raw.update({name: output.clone()})):
            logits.append(self.scores.logits(self.run(pixels), len(pixels)))
        return [tap.arrange(raw[tap.name]) for tap in self.taps] + logits

    def _for_backward(self, run: Callable[[Tensor], T], pixels: Tensor) -> T:
        """`run(pixels)`. If the network overwrites a tensor that a backward pass needs, such tensors are copied."""
        if not torch.is_grad_enabled():
            return run(pixels)
        if self._overwrites:
            with saved_tensors_hooks(lambda tensor: tensor.detach().clone(), lambda tensor: tensor):
                return run(pixels)
        saved: list[tuple[Tensor, int]] = []

        def note(tensor: Tensor) -> Tensor:
            saved.append((tensor.detach(), tensor._version))
            return saved[-1][0]

        with saved_tensors_hooks(note, lambda tensor: tensor):
            output = run(pixels)
        self._overwrites = any(tensor._version != version for tensor, version in saved)
        saved.clear()
        return self._for_backward(run, pixels) if self._overwrites else output

    def _within_memory(self, run: Callable[[Tensor], list[Tensor]], pixels: Tensor) -> list[Tensor]:
        """`run(pixels)`, in ever smaller batches for as long as memory runs out.

        Not in training, where batch norm would notice, nor with gradients, whose memory is kept anyway.
        """

        def in_parts(count: int) -> list[Tensor]:
            parts = [self._for_backward(run, part) for part in pixels.split(count)]
            return parts[0] if len(parts) == 1 else [torch.cat(tensors) for tensors in zip(*parts, strict=True)]

        if self.training or pixels.requires_grad:
            return self._for_backward(run, pixels)
        return self.in_batches(in_parts, len(pixels))
