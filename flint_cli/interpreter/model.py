"""Predictor, attribute network, head and decoder as one module."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from flint_cli.classifiers.predictor import Predictor
from flint_cli.config.training import Interpreter
from flint_cli.data.images import Preprocessing
from flint_cli.interpreter.attributes import Attributes, ClassMapAttributes, MapAttributes, home_classes
from flint_cli.interpreter.decoder import Decoder
from flint_cli.interpreter.dense_attributes import DenseAttributes


@dataclass(frozen=True)
class Reading:
    """What f (`logits`) and g (`scores`), both (N, C), make of a batch."""

    logits: Tensor
    scores: Tensor
    attributes: Attributes


class Flint(nn.Module):
    def __init__(self, predictor: Predictor, settings: Interpreter, preprocessing: Preprocessing, classes: int):
        super().__init__()
        count = settings.attributes
        assert count
        self.predictor, self.image_side = predictor, max(preprocessing.size)
        self.attributes: MapAttributes | DenseAttributes
        if settings.kind == "dense":
            self.attributes = DenseAttributes(predictor.taps, count)
            head = torch.empty(count, classes).uniform_(-1, 1) / count**0.5
        else:
            shape = (predictor.taps, count, settings.per_location, settings.fine_gain)
            by_class = settings.kind == "class-maps"
            self.attributes = ClassMapAttributes(*shape, classes) if by_class else MapAttributes(*shape)
            # Each class starts out with its own attributes, so that a rare one gets some too.
            head = home_classes(count, classes) + 0.01 * torch.randn(count, classes)
        self.head = nn.Parameter(head)
        self.decoder = Decoder(count, preprocessing.channels, preprocessing.size, settings.decoder)

    @property
    def has_maps(self) -> bool:
        return isinstance(self.attributes, MapAttributes)

    def read(self, logits: Tensor, taps: list[Tensor]) -> Reading:
        attributes = self.attributes(taps)
        return Reading(logits, (attributes.values @ self.head).float(), attributes)

    def attributes_of(self, pixels: Tensor) -> Attributes:
        """Φ for pixels (N, channels, H, W), running f no further than its last tap."""
        return self.attributes(self.predictor.tapped(pixels))

    def forward(self, pixels: Tensor) -> Reading:
        """Read pixels (N, channels, H, W) in [0, 1]."""
        return self.read(*self.predictor(pixels))
