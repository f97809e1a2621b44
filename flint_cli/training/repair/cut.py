"""A classifier cut in two after a tap, with no knowledge of its code, so that the frozen front need not run again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from flint_cli.classifiers.predictor import Predictor
from flint_cli.classifiers.taps import Tap, recording_until_last
from flint_cli.data.imageset import ImageSet
from flint_cli.support.devices import is_out_of_memory


class Cut:
    """Its `outputs` are the tapped layer's own, with the batch's axis moved to the front.

    It is tried on the pixels `probe` (N, channels, H, W), and keeps up to `cache_mb` of outputs.
    """

    def __init__(self, predictor: Predictor, tap: Tap, probe: Tensor, cache_mb: int):
        self.predictor = predictor
        self.tap = tap
        self.probe = probe
        self.free_bytes = cache_mb * 2**20
        self.kept: dict[str, Tensor] = {}
        self.is_clean = self._halves_agree(probe)

    @property
    def is_local(self) -> bool:
        """Whether a cell speaks mainly of its own place. Attention spreads the surroundings over every token."""
        return self.tap.cells > 1 and self.tap.layout != "tokens"

    def kept_front(self, images: ImageSet, indices: Tensor) -> Tensor:
        """The outputs (N, ...) for the images `indices` (N,), each computed once while there is room."""
        names = [images.samples.name(index) for index in indices.tolist()]
        missing = {name: index for name, index in zip(names, indices.tolist(), strict=True) if name not in self.kept}
        fresh: dict[str, Tensor] = {}
        if missing:
            batches = torch.tensor(list(missing.values())).split(images.batch_size)
            outputs = torch.cat([self.front(images.pixels(batch)) for batch in batches])
            fresh = dict(zip(missing, outputs, strict=True))
            if outputs.nbytes <= self.free_bytes:
                self.free_bytes -= outputs.nbytes
                self.kept |= fresh
        return torch.stack([fresh[name] if name in fresh else self.kept[name] for name in names])

    def logits(self, images: ImageSet, indices: Tensor) -> Tensor:
        """Logits (N, C) for the images `indices` (N,) as they are."""
        if self.is_clean:
            return self.rest(self.kept_front(images, indices))
        return self.predictor.logits(images.pixels(indices))

    @torch.no_grad()
    def front(self, pixels: Tensor) -> Tensor:
        """The outputs (N, ...) for pixels (N, channels, H, W)."""
        found: list[Tensor] = []
        with recording_until_last(self.predictor.net, [self.tap.name], lambda _, output: found.append(output)):
            self.predictor.net(self.predictor.normalise(pixels))
        return found[0].movedim(self.tap.batch_axis, 0)

    def rest(self, outputs: Tensor) -> Tensor:
        """Logits (N, C). A model can only be entered at its input, so one blank image goes as far as the cut."""
        predictor = self.predictor
        blank = predictor.mean.new_zeros(1, *predictor.input_shape)
        with self._replacing(lambda own: outputs.movedim(0, self.tap.batch_axis).to(own.dtype, copy=True)):
            return predictor.scores.logits(predictor.net(predictor.normalise(blank)), len(outputs))

    def cells(self, outputs: Tensor) -> Tensor:
        """`outputs` as (N, h, w, channels)."""
        return self.tap.arrange(outputs.movedim(0, self.tap.batch_axis))

    def with_cells(self, outputs: Tensor, cells: Tensor) -> Tensor:
        axis = self.tap.batch_axis
        return self.tap.restore(outputs.movedim(0, axis), cells).movedim(axis, 0)

    @torch.no_grad()
    def _halves_agree(self, pixels: Tensor) -> bool:
        """Whether they give the whole's logits for `pixels` (N, channels, H, W). A path round the cut spoils it."""
        expected = self.predictor.logits(pixels)
        try:
            found = self.rest(self.front(pixels))
        except Exception as error:  # Users' code can raise anything when its batch grows on the way.
            if is_out_of_memory(error):
                raise
            return False
        return found.shape == expected.shape and torch.allclose(found, expected, rtol=1e-2, atol=1e-2)

    @torch.enable_grad()
    def later_parameters(self) -> list[nn.Parameter]:
        """Those that act on the logits other than through the tap."""
        parameters = [parameter for parameter in self.predictor.parameters() if parameter.is_floating_point()]
        try:
            for parameter in parameters:
                parameter.requires_grad_(True)
            with self._replacing(lambda own: own.detach().clone()):
                total = self.predictor.logits(self.probe).sum()
            if not total.requires_grad:
                return []
            gradients = torch.autograd.grad(total, parameters, allow_unused=True)
        finally:
            self.predictor.requires_grad_(False)
        return [parameter for parameter, gradient in zip(parameters, gradients, strict=True) if gradient is not None]

    @contextmanager
    def _replacing(self, replacement: Callable[[Tensor], Tensor]) -> Iterator[None]:
        def hook(module: nn.Module, inputs: Any, output: Any) -> Any:
            if isinstance(output, tuple | list):
                return (replacement(output[0]), *output[1:])
            return replacement(output)

        with self.predictor.net.get_submodule(self.tap.name).register_forward_hook(hook):
            yield
