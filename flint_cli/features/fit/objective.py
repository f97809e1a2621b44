"""One training step's loss, for joint and post-hoc training alike."""

from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from flint_cli.config.recipe import Loss, Recipe
from flint_cli.features.fit import losses
from flint_cli.features.fit.dictionary import anchor, dictionary_loss
from flint_cli.interpreter.model import Flint, Reading
from flint_cli.interpreter.network import Attributes
from flint_cli.interpreter.reader import GridNetwork
from flint_cli.support.devices import full_precision
from flint_cli.support.distributed import world_size

TERMS = ("prediction", *Loss.model_fields)
STATISTICS = ("loss", *(f"{term}_loss" for term in TERMS), "accuracy", "fidelity")
DICTIONARY_IMAGES = 16

Terms = dict[str, Tensor]


@dataclass(frozen=True)
class Batch:
    """Pixels (N, C, H, W), and labels (N,) or ticks (N, C). A cache adds f's outputs.

    `blend` (N,) says how much of a partner's taps and logits to mix into each image's.
    """

    pixels: Tensor
    labels: Tensor
    blend: Tensor | None = None
    logits: Tensor | None = None
    taps: list[Tensor] | None = None


class Objective(nn.Module):
    def __init__(self, model: Flint, recipe: Recipe):
        super().__init__()
        self.model = model
        self.settings = recipe.loss
        self.flip = recipe.data.flip
        self.start = [weight.detach().clone() for weight in model.attributes.parameters() if weight.requires_grad]

    def forward(self, batch: Batch, epochs_done: float, adapt: float) -> tuple[Tensor, Tensor]:
        """The loss, and the values of STATISTICS. `adapt` is how far the taps' running moments move."""
        model = self.model
        logits, taps = self._outputs(batch)
        task = model.predictor.task
        answers = logits.argmax(1) if batch.labels.ndim == 1 else task.says(logits)
        correct = (answers == batch.labels).float().mean()
        network = model.attributes if isinstance(model.attributes, GridNetwork) else None
        # Where f trains too, a few images are enough for the moments and the dictionary, and keep the step cheap.
        few = [tap[: max(DICTIONARY_IMAGES // world_size(), 1)] for tap in taps]
        if network and not model.predictor.frozen:
            network.follow(few, adapt)
        logits = _blended(logits, batch.blend)
        taps = [_blended(tap, batch.blend) for tap in taps]
        reading = model.read(logits, taps)
        terms = self._paper_terms(reading, batch.pixels)
        if network and model.predictor.frozen:
            terms["start_distance"] = self._start_distance()
        elif network and network.grid != (1, 1):
            terms |= self._joint_terms(network, reading.attributes, few, batch.pixels)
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
        with full_precision(self.model.head.device) if self.model.predictor.frozen else nullcontext():
            return self.model.predictor(batch.pixels)

    def _paper_terms(self, reading: Reading, pixels: Tensor) -> Terms:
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

    def _start_distance(self) -> Tensor:
        """The squared distance of Ψ's weights from their closed-form start, where each attribute was one thing."""
        weights = [weight for weight in self.model.attributes.parameters() if weight.requires_grad]
        return torch.stack([(now - then).square().sum() for now, then in zip(weights, self.start, strict=True)]).sum()

    def _joint_terms(self, network: GridNetwork, found: Attributes, taps: list[Tensor], pixels: Tensor) -> Terms:
        """Over the first images of the batch, whose `taps` are given."""
        assert found.parts is not None and found.shares is not None
        count = len(taps[0])
        shares = found.shares[:count]
        salience = found.parts[:count].sum(3, keepdim=True)
        targets = self._with_mirror_images(taps, pixels[:count]) if self.flip else taps
        with full_precision(salience.device):
            error = dictionary_loss(network, shares, salience, targets, max(pixels.shape[2:]), self.settings.dictionary)
        return {"anchor": anchor(salience, network.energy(taps)), "dictionary": error}

    @torch.no_grad()
    def _with_mirror_images(self, taps: list[Tensor], pixels: Tensor) -> list[Tensor]:
        """Averaged with the mirror image's features, a left sleeve and a right one look alike."""
        try:
            # In eval mode, batch norm's running statistics do not follow these few images.
            mirrored = self.model.predictor.eval().tapped(pixels.flip(3))
        finally:
            self.model.predictor.train()
        return [(tap + other.flip(2)) / 2 for tap, other in zip(taps, mirrored, strict=True)]

    def _weighted(self, terms: Terms, epochs_done: float) -> Tensor:
        # A term that is switched off is still reported, but costs no backward pass.
        active = [name for name in terms if name == "head" or getattr(self.settings, name).weight]
        weights = [losses.scheduled_weight(getattr(self.settings, name), epochs_done) for name in active]
        return torch.stack([weight * terms[name] for name, weight in zip(active, weights, strict=True)]).sum()


def _blended(tensor: Tensor, blend: Tensor | None) -> Tensor:
    """Mixing two images' features makes the close calls that a confident classifier's own images lack."""
    if blend is None:
        return tensor
    partners = tensor.roll(len(tensor) // 2, 0)
    return torch.lerp(tensor, partners, blend.view(-1, *[1] * (tensor.ndim - 1)).to(tensor.dtype))
