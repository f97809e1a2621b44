"""The local interpretation of one image."""

from dataclasses import dataclass

import torch
from torch import Tensor

from flint_cli.interpreter.model import Flint
from flint_cli.interpreter.relevance import contributions, local_relevance


@dataclass(frozen=True)
class Interpretation:
    """f's and g's classes, and per attribute (J,) what went into g's. `maps` is (J, h, w).

    `probabilities` (C,) are f's.
    """

    predicted: int
    probability: float
    probabilities: Tensor
    interpreted: int
    interpreter_probability: float
    values: Tensor
    weights: Tensor
    contributions: Tensor
    relevance: Tensor
    maps: Tensor | None

    def ranked(self, top: int | None) -> list[int]:
        """The `top` attributes, or all, most relevant first."""
        return self.relevance.argsort(descending=True, stable=True)[:top].tolist()


@torch.no_grad()
def interpret(model: Flint, pixels: Tensor) -> list[Interpretation]:
    """Interpret each image of `pixels` (N, C, H, W)."""
    reading = model(pixels)
    probabilities = reading.logits.cpu().softmax(1)
    f_chance, f_class = probabilities.max(1)
    g_chance, g_class = reading.scores.cpu().softmax(1).max(1)
    values = reading.attributes.values.cpu()
    head = model.head.cpu()
    maps = reading.attributes.maps
    maps = None if maps is None else maps.cpu().permute(0, 3, 1, 2)
    alpha = contributions(values, head, g_class)
    relevance = local_relevance(alpha)
    return [
        Interpretation(
            predicted=int(f_class[i]),
            probability=float(f_chance[i]),
            probabilities=probabilities[i],
            interpreted=int(g_class[i]),
            interpreter_probability=float(g_chance[i]),
            values=values[i],
            weights=head[:, g_class[i]],
            contributions=alpha[i],
            relevance=relevance[i],
            maps=None if maps is None else maps[i],
        )
        for i in range(len(pixels))
    ]
