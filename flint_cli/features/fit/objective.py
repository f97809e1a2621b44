"""One training step's loss, for joint and post-hoc training alike."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from flint_cli.config.recipe import Recipe
from flint_cli.config.training import Loss
from flint_cli.features.fit import losses
from flint_cli.interpreter.model import Flint, Reading
from flint_cli.interpreter.network import Step
from flint_cli.support.distributed import world_size
from flint_cli.support.precision import full_precision

TERMS = ("prediction", *Loss.model_fields)
STATISTICS = ("loss", *(f"{term}_loss" for term in TERMS), "accuracy", "fidelity")
DICTIONARY_IMAGES = 24


@dataclass(frozen=True)
class Batch:
    """Pixels (N, C, H, W), and labels (N,) or ticks (N, C). A cache adds f's outputs, and the mirror images' taps.

    `blend` (N,) says how much of a partner's taps and logits to mix into each image's.
    """

    pixels: Tensor
    labels: Tensor
    blend: Tensor | None = None
    logits: Tensor | None = None
    taps: list[Tensor] | None = None
    mirrored: list[Tensor] | None = None


class Objective(nn.Module):
    def __init__(self, model: Flint, recipe: Recipe):
        super().__init__()
        self.model = model
        self.settings = recipe.loss
        self.flip = recipe.data.flip

    def forward(self, batch: Batch, epochs_done: float, adapt: float) -> tuple[Tensor, Tensor]:
        """The loss, and the values of STATISTICS. `adapt` is how far the taps' running moments move."""
        model = self.model
        logits, taps = self._outputs(batch)
        task = model.predictor.task
        answers = logits.argmax(1) if batch.labels.ndim == 1 else task.says(logits)
        correct = (answers == batch.labels).float().mean()
        # While f trains too, a few images are enough for the dictionary and keep the step cheap.
        part = len(logits) if model.predictor.frozen else max(DICTIONARY_IMAGES // world_size(), 1)
        model.attributes.follow([tap[:part] for tap in taps], adapt)
        logits = _blended(logits, batch.blend)
        taps = [_blended(tap, batch.blend) for tap in taps]
        reading = model.read(logits, taps)
        mirrored = partial(self._mirrored, batch, part) if self.flip else None
        terms = self._shared_terms(reading, batch.pixels)
        terms |= model.attributes.loss_terms(reading.attributes, Step(taps, part, mirrored, self.settings))
        loss = self._weighted(terms, epochs_done)
        if not model.predictor.frozen:
            terms["prediction"] = task.loss(logits, batch.labels)
            loss = loss + terms["prediction"]
        agreeing = (task.foremost(logits) == task.foremost(reading.scores)).float().mean()
        parts = [terms.get(name, torch.zeros_like(loss)) for name in TERMS]
        return loss, torch.stack([loss, *parts, correct, agreeing]).detach()

    def _outputs(self, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        if batch.logits is not None and batch.taps is not None:
            return batch.logits, batch.taps
        with self._predictor_precision():
            return self.model.predictor(batch.pixels)

    def _shared_terms(self, reading: Reading, pixels: Tensor) -> dict[str, Tensor]:
        """The terms that every kind of Ψ has."""
        values = reading.attributes.values
        fidelity = self.settings.fidelity
        return {
            "fidelity": losses.output_fidelity(
                reading.logits, reading.scores, fidelity.form, fidelity.temperature, reading.task
            ),
            "input": losses.input_fidelity(self.model.decoder(values), pixels, self.settings.input.error),
            "entropy": losses.conciseness_and_diversity(values),
            "l1": values.mean(),
            "head": self.model.head.abs().sum(0).mean(),
        }

    def _weighted(self, terms: dict[str, Tensor], epochs_done: float) -> Tensor:
        # A term that is switched off is still reported, but costs no backward pass.
        active = [name for name in terms if name == "head" or getattr(self.settings, name).weight]
        weights = [losses.scheduled_weight(getattr(self.settings, name), epochs_done) for name in active]
        return torch.stack([weight * terms[name] for name, weight in zip(active, weights, strict=True)]).sum()

    def _mirrored(self, batch: Batch, part: int) -> list[Tensor]:
        taps = batch.mirrored or self._side_pass(batch.pixels[:part].flip(3))
        return [_blended(tap, batch.blend) for tap in taps]

    def _predictor_precision(self) -> AbstractContextManager[object]:
        return full_precision(self.model.head.device) if self.model.predictor.frozen else nullcontext()

    def _side_pass(self, pixels: Tensor) -> list[Tensor]:
        """Taps in eval mode, so that batch norm's running statistics do not follow these few images."""
        try:
            with self._predictor_precision():
                return self.model.predictor.eval().tapped(pixels)
        finally:
            self.model.predictor.train()


def _blended(tensor: Tensor, blend: Tensor | None) -> Tensor:
    """Mixing two images' features makes the close calls that a confident classifier's own images lack."""
    if blend is None:
        return tensor
    partners = tensor.roll(len(tensor) // 2, 0)
    return torch.lerp(tensor, partners, blend.view(-1, *[1] * (tensor.ndim - 1)).to(tensor.dtype))
