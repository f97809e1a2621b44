"""One training step's loss, for joint and post-hoc training alike."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flint_cli.config.recipe import Recipe
from flint_cli.config.training import Loss
from flint_cli.interpreter.attributes import Attributes, ClassMapAttributes, MapAttributes, TapReader, home_classes
from flint_cli.interpreter.dictionary import dictionary_error, held_between_classes, tap_weights
from flint_cli.interpreter.model import Flint
from flint_cli.support.distributed import global_mean, world_size
from flint_cli.support.precision import full_precision
from flint_cli.training import losses

TERMS = ("prediction", *Loss.model_fields)
STATISTICS = ("loss", *(f"{term}_loss" for term in TERMS), "accuracy", "fidelity")
DICTIONARY_IMAGES = 24


@dataclass(frozen=True)
class Batch:
    """Pixels (N, C, H, W) and labels (N,). A cache adds f's outputs, and the taps of the mirror images.

    `blend` (N,) says how much of a partner's taps and logits to mix into each image's.
    """

    pixels: Tensor
    labels: Tensor
    blend: Tensor | None = None
    logits: Tensor | None = None
    taps: list[Tensor] | None = None
    mirrored: list[Tensor] | None = None


class Objective(nn.Module):
    homes: Tensor

    def __init__(self, model: Flint, recipe: Recipe):
        super().__init__()
        self.model, self.settings, self.flip = model, recipe.loss, recipe.data.flip
        self.register_buffer("homes", home_classes(*model.head.shape).to(model.head.device), persistent=False)

    def forward(self, batch: Batch, epochs_done: float, adapt: float) -> tuple[Tensor, Tensor]:
        """The loss, and the values of STATISTICS. `adapt` is how far the taps' running moments move."""
        model, settings = self.model, self.settings
        logits, taps = batch.logits, batch.taps
        if logits is None or taps is None:
            with self._predictor_precision():
                logits, taps = model.predictor(batch.pixels)
        correct = (logits.argmax(1) == batch.labels).float().mean()
        # While f trains too, a few images are enough for the dictionary and keep the step cheap.
        part = len(logits) if model.predictor.frozen else max(DICTIONARY_IMAGES // world_size(), 1)
        if isinstance(model.attributes, MapAttributes):
            _follow_moments(model.attributes, [tap[:part] for tap in taps], adapt)
        logits, *taps = (_blended(tensor, batch.blend) for tensor in (logits, *taps))
        reading = model.read(logits, taps)
        values, fidelity = reading.attributes.values, settings.fidelity
        terms = {
            "fidelity": losses.output_fidelity(logits, reading.scores, fidelity.form, fidelity.temperature),
            "input": losses.input_fidelity(model.decoder(values), batch.pixels, settings.input.error),
            "entropy": losses.conciseness_and_diversity(values),
            "l1": values.mean(),
            "head": model.head.abs().sum(0).mean(),
        }
        if reading.attributes.salience is not None:
            finest = max(range(len(taps)), key=lambda i: model.predictor.taps[i].cells)
            energy = _readers(model.attributes)[finest].energy(taps[finest].detach())
            terms["anchor"] = losses.anchor(reading.attributes.salience, energy)
            if settings.dictionary.weight and model.predictor.taps[finest].cells > 1:
                terms["dictionary"] = self._dictionary(batch, taps, reading.attributes, part)
        # A term that is switched off is still reported, but costs no backward pass.
        active = [name for name in terms if name == "head" or getattr(settings, name).weight]
        weighted = [losses.scheduled_weight(getattr(settings, name), epochs_done) * terms[name] for name in active]
        loss = torch.stack(weighted).sum()
        if not model.predictor.frozen:
            terms["prediction"] = F.cross_entropy(logits, batch.labels)
            loss = loss + terms["prediction"]
        agreeing = (logits.argmax(1) == reading.scores.argmax(1)).float().mean()
        parts = [terms.get(name, torch.zeros_like(loss)) for name in TERMS]
        return loss, torch.stack([loss, *parts, correct, agreeing]).detach()

    def _predictor_precision(self) -> AbstractContextManager[object]:
        frozen, device = self.model.predictor.frozen, self.model.head.device
        return full_precision(device) if frozen else nullcontext()

    def _side_pass(self, pixels: Tensor) -> list[Tensor]:
        """Taps in eval mode, so that batch norm's running statistics do not follow these few images."""
        try:
            with self._predictor_precision():
                return self.model.predictor.eval().tapped(pixels)
        finally:
            self.model.predictor.train()

    def _dictionary(self, batch: Batch, taps: list[Tensor], attributes: Attributes, part: int) -> Tensor:
        assert attributes.shares is not None and attributes.salience is not None
        with torch.no_grad():
            targets = [tap[:part].float() for tap in taps]
            if self.flip:
                # Averaged with the mirror image's features, a left sleeve and a right one look alike.
                mirrored = batch.mirrored or self._side_pass(batch.pixels[:part].flip(3))
                mirrored = [_blended(tap, batch.blend) for tap in mirrored]
                targets = [(tap + other.flip(2)) / 2 for tap, other in zip(targets, mirrored, strict=True)]
        settings = self.settings.dictionary
        # Class maps take a location's class from elsewhere, which leaves all of the shares to the dictionary.
        across = 1 if isinstance(self.model.attributes, ClassMapAttributes) else settings.across
        weights, errors = tap_weights(self.model.predictor.taps, self.model.image_side), []
        with full_precision(self.homes.device):
            shares = held_between_classes(attributes.shares[:part], self.homes, across)
            for reader, target, weight in zip(_readers(self.model.attributes), targets, weights, strict=True):
                if weight:
                    target = reader.standardise(target)
                    target -= settings.centre * target.mean((1, 2), keepdim=True)
                    errors.append(weight * dictionary_error(shares, attributes.salience[:part], reader.atoms(), target))
        return torch.stack(errors).sum()


def _blended(tensor: Tensor, blend: Tensor | None) -> Tensor:
    """Mixing two images' features makes the close calls that a confident classifier's own images lack."""
    if blend is None:
        return tensor
    partners = tensor.roll(len(tensor) // 2, 0)
    return torch.lerp(tensor, partners, blend.view(-1, *[1] * (tensor.ndim - 1)).to(tensor.dtype))


def _readers(attributes: nn.Module) -> list[TapReader]:
    return [module for module in attributes.modules() if isinstance(module, TapReader)]


@torch.no_grad()
def _follow_moments(attributes: MapAttributes, taps: list[Tensor], rate: float) -> None:
    for reader, tap in zip(_readers(attributes), taps, strict=True):
        rows = tap.float().flatten(0, 2)
        reader.mean.lerp_(global_mean(rows.mean(0)), rate)
        reader.square.lerp_(global_mean(rows.square().mean(0)), rate)
