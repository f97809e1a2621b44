"""The images that choose among candidate weights, and that place the line between the classes."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.features.repair.tuning.cut import Cut
from flint_cli.features.repair.tuning.last_layer import find_last_layer, layer_logits
from flint_cli.features.repair.tuning.lbfgs import minimise
from flint_cli.features.repair.tuning.located import Located
from flint_cli.features.repair.tuning.swapper import BATCH, Swapper
from flint_cli.support.distributed import from_rank_zero

# Of the held-out training images' weight. Left as they are, they share the shortcut, and would vote to keep it.
EDITED_SHARE = 0.75


@dataclass(frozen=True)
class Weighted:
    """The `features` (N, ...) of images, with their `labels` (N,) and `weights` (N,) that average 1."""

    features: Tensor
    labels: Tensor
    weights: Tensor

    @classmethod
    def of(cls, views: list[tuple[Tensor, Located, float]]) -> "Weighted":
        """Each view has the features of some images, and their share of the weight."""
        weights = torch.cat([share * located.weights / located.weights.sum() for _, located, share in views])
        labels = torch.cat([located.labels for _, located, _ in views])
        return cls(torch.cat([features for features, _, _ in views]), labels, (weights / weights.mean()).float())

    def logits(self, cut: Cut) -> Tensor:
        return torch.cat([cut.logits(batch).cpu() for batch in self.features.split(BATCH)])

    def losses(self, logits: Tensor) -> Tensor:
        """Weighted, as (N,), from `logits` (N, C)."""
        return F.cross_entropy(logits, self.labels, reduction="none") * self.weights

    def calibration(self, outputs: Tensor, as_logits: Callable[[Tensor], Tensor]) -> list[Tensor]:
        """The best shift (width,) of `outputs` (N, width), and the best scale before a softplus."""

        def loss(shift: Tensor, scale: Tensor) -> Tensor:
            # Unit normal priors keep a class with few images near where it was.
            priors = (shift.square().sum() + scale.square()) / 2
            # A tuned model is too sure of itself, and without the scale its few mistakes would decide the shift.
            return self.losses(as_logits(outputs + shift) * F.softplus(scale)).sum() + priors

        return minimise(loss, [torch.zeros(outputs.shape[1]), torch.zeros(())])


class HeldOut:
    """Training images as they are and edited, the same way each time. Any `validation` images count as much again.

    The `spare` ones are never edited.
    """

    def __init__(self, swapper: Swapper, spare: Swapper, validation: Swapper | None = None):
        self.cut = swapper.cut
        self.images = len(swapper.located) + (len(validation.located) if validation else 0)
        self.has_validation = validation is not None
        self.unedited = [spare, validation] if validation else [spare]
        views = [(swapper.plain, swapper.located, 1 - EDITED_SHARE if swapper.materials else 1)]
        if swapper.materials:
            random = torch.Generator().manual_seed(0)
            edited = [swapper.edited(rows, random) for rows in torch.arange(len(swapper.located)).split(BATCH)]
            views.append((torch.cat(edited), swapper.located, EDITED_SHARE))
        if validation:
            views.append((validation.plain, validation.located, 1))
        self.weighted = Weighted.of(views)
        own = torch.arange(len(swapper.located)).repeat(2 if swapper.materials else 1)
        self.image_of_view = torch.cat([own, torch.arange(len(swapper.located), self.images)])

    def loss(self) -> float:
        return float(self.losses().sum())

    @torch.no_grad()
    def losses(self) -> Tensor:
        """Each image's part (N,) of the cross-entropy.

        It is taken at the best offsets and temperature, so that a moved threshold gains nothing.
        """
        logits = self.weighted.logits(self.cut)
        if not logits.isfinite().all():
            return torch.full((self.images,), torch.inf)
        shift, scale = self.weighted.calibration(logits, lambda outputs: outputs)
        parts = self.weighted.losses((logits + shift) * F.softplus(scale)) / len(logits)
        return from_rank_zero(torch.zeros(self.images).index_add(0, self.image_of_view, parts))

    @torch.no_grad()
    def centre_classes(self) -> None:
        """After a short tuning, the line between classes lies where the last batches left it. Move the last bias.

        Only unedited images place it, since an edit can favour one class.
        """
        predictor = self.cut.predictor
        layer = find_last_layer(predictor, self.cut.probe)
        if layer is None or layer.bias is None:
            return
        weighted = Weighted.of([(one.plain, one.located, 1) for one in self.unedited])
        found: list[Tensor] = []
        with layer.register_forward_hook(lambda _, __, output: found.append(output.float().cpu())):
            weighted.logits(self.cut)
        shift, _ = weighted.calibration(torch.cat(found), lambda outputs: layer_logits(predictor, outputs))
        layer.bias.add_(from_rank_zero(shift).to(layer.bias))
