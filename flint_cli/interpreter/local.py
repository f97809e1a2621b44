"""The local interpretation of one image."""

from dataclasses import dataclass

import torch
from torch import Tensor

from flint_cli.interpreter.model import Flint
from flint_cli.interpreter.relevance import contributions, local_relevance
from flint_cli.support.devices import average_pool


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
    agree: bool
    values: Tensor
    weights: Tensor
    contributions: Tensor
    relevance: Tensor
    maps: Tensor | None

    def ranked(self, top: int | None) -> list[int]:
        """The `top` attributes, or all, most relevant first."""
        return self.relevance.argsort(descending=True, stable=True)[:top].tolist()


@torch.no_grad()
def interpret(
    model: Flint, pixels: Tensor, chosen: Tensor | None = None, within: Tensor | None = None
) -> list[Interpretation]:
    """Interpret each image of `pixels` (N, C, H, W).

    Where an image can have several classes, it is of the `chosen` ones (N,), or else of f's likeliest. Its attributes
    may count only `within` weights (N, 1, H, W) from 0 to 1.
    """
    reading = model(pixels)
    task = reading.task
    logits, scores = reading.logits.cpu(), reading.scores.cpu()
    rows = torch.arange(len(pixels))
    probabilities = task.chances(logits)
    f_class = logits.argmax(1) if chosen is None else chosen
    g_class = scores.argmax(1) if task.has_one_answer else f_class
    f_chance, g_chance = probabilities[rows, f_class], task.chances(scores)[rows, g_class]
    agree = (task.says(logits) == task.says(scores))[rows, f_class]
    values = reading.attributes.values.cpu()
    head = model.head.cpu()
    maps = reading.attributes.maps
    maps = None if maps is None else maps.cpu().permute(0, 3, 1, 2)
    if maps is not None and within is not None:
        maps = maps * average_pool(within, (maps.shape[2], maps.shape[3]))
        values = maps.mean((2, 3))
    alpha = contributions(values, head, g_class)
    relevance = local_relevance(alpha)
    return [
        Interpretation(
            predicted=int(f_class[i]),
            probability=float(f_chance[i]),
            probabilities=probabilities[i],
            interpreted=int(g_class[i]),
            interpreter_probability=float(g_chance[i]),
            agree=bool(agree[i]),
            values=values[i],
            weights=head[:, g_class[i]],
            contributions=alpha[i],
            relevance=relevance[i],
            maps=None if maps is None else maps[i],
        )
        for i in range(len(pixels))
    ]
