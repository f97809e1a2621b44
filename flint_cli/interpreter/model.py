"""Predictor, attribute network, head and decoder as one module."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from flint_cli.classifiers.predictor import Predictor
from flint_cli.classifiers.tasks import SINGLE_LABEL, Task
from flint_cli.config.recipe import Interpreter
from flint_cli.data.images import Preprocessing
from flint_cli.interpreter.attributes import MapAttributes
from flint_cli.interpreter.decoder import Decoder
from flint_cli.interpreter.dense_attributes import DenseAttributes
from flint_cli.interpreter.network import AttributeNetwork, Attributes

START_BIAS = -4.0
KINDS = {"maps": MapAttributes, "dense": DenseAttributes}


@dataclass(frozen=True)
class Reading:
    """What f (`logits`) and g (`scores`), both (N, C), make of a batch."""

    logits: Tensor
    scores: Tensor
    attributes: Attributes
    task: Task = SINGLE_LABEL

    @property
    def is_finite(self) -> Tensor:
        """Which images (N,) gave numbers. An infinite logit counts if its probabilities are numbers."""
        return self.task.chances(self.logits).isfinite().all(1) & self.scores.isfinite().all(1)


class Flint(nn.Module):
    def __init__(
        self,
        predictor: Predictor,
        settings: Interpreter,
        preprocessing: Preprocessing,
        classes: int,
        network: AttributeNetwork | None = None,
    ):
        super().__init__()
        assert settings.attributes
        self.predictor = predictor
        self.attributes: AttributeNetwork = network or KINDS[settings.kind](predictor.taps, settings)
        self.head = nn.Parameter(self.attributes.initial_head(settings.attributes, classes))
        # A class that is judged alone has a base rate, so it always has a bias.
        is_alone = not predictor.task.has_one_answer
        self.bias = nn.Parameter(torch.full((classes,), START_BIAS * is_alone)) if is_alone or settings.bias else None
        self.decoder = Decoder(settings.attributes, preprocessing.channels, preprocessing.size, settings.decoder)

    @property
    def has_maps(self) -> bool:
        return self.attributes.has_maps

    def read(self, logits: Tensor, taps: list[Tensor]) -> Reading:
        """Read f's `logits` (N, C) and `taps`, each (N, h, w, channels)."""
        attributes = self.attributes(taps)
        scores = (attributes.values @ self.head).float()
        return Reading(logits, scores if self.bias is None else scores + self.bias, attributes, self.predictor.task)

    def attributes_of(self, pixels: Tensor) -> Attributes:
        """Φ for pixels (N, channels, H, W), running f no further than its last tap."""
        return self.attributes(self.predictor.tapped(pixels))

    def forward(self, pixels: Tensor) -> Reading:
        """Read pixels (N, channels, H, W) in [0, 1]."""
        return self.read(*self.predictor(pixels))
