"""A short tuning of a classifier's late layers, which goes back to earlier weights if it overfits."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from flint_cli.config.repair import Tuning
from flint_cli.features.fit import epoch_seed
from flint_cli.features.repair.tuning.held_out import HeldOut
from flint_cli.features.repair.tuning.loss import repair_loss
from flint_cli.features.repair.tuning.swapper import Swapper
from flint_cli.support.distributed import global_mean, rank, world_size
from flint_cli.support.errors import InputError, WorkError
from flint_cli.support.progress import track

ROUNDS = 4
WARM_UP = 0.1
# An earlier round's weights have not settled, so they are kept only if the last round's loss is this many times theirs.
OVERFITTED = 1.1
# Inputs to a unit in the last stage of a ResNet-18, on which the default rate was chosen.
WIDE = 4608
MOMENTS = ("exp_avg", "exp_avg_sq")


class Tuner:
    """The classifier stays in eval mode: statistics of edited batches would not suit real images.

    `losses` gains the held-out loss after each round.
    """

    def __init__(self, swapper: Swapper, held_out: HeldOut, settings: Tuning, with_edits: bool):
        assert settings.steps
        self.steps = settings.steps
        self.with_edits = with_edits
        self.swapper = swapper
        self.held_out = held_out
        self.settings = settings
        self.parameters = swapper.cut.later_parameters()
        if not self.parameters:
            raise InputError(
                f"No weights after the layer '{swapper.cut.tap.name}' can be tuned. Name an earlier one with --layer, "
                "or, if the model cuts off its gradients, use --method last-layer."
            )
        self.device = self.parameters[0].device
        # Adam's steps have one size whatever the weights', and theirs differs tenfold between kinds of model.
        self.peak = settings.rate * _typical_size(self.parameters) * _narrowness(self.parameters)
        self.optimiser = torch.optim.Adam(self.parameters, self.peak, fused=self.device.type in ("cpu", "cuda"))
        self.ends = sorted({max(self.steps * part // ROUNDS, 1) for part in range(1, ROUNDS + 1)})
        self.losses: list[float] = []
        self.best = [parameter.detach().clone() for parameter in self.parameters]

    def rounds(self) -> Iterator[None]:
        """Tune the rounds that remain, pausing after each, and leave the best weights in the classifier."""
        remaining = range([0, *self.ends][len(self.losses)], self.steps)
        for parameter in self.parameters:
            parameter.requires_grad_(True)
        for step in track(remaining, "Repairing", len(remaining)):
            self._step(step)
            if step + 1 in self.ends:
                self._end_round()
                yield
        is_overfitted = self.losses[-1] > OVERFITTED * min(self.losses)
        for parameter, best in zip(self.parameters, self.best, strict=True):
            parameter.requires_grad_(False).copy_(best if is_overfitted else parameter)
            parameter.grad = None

    @torch.enable_grad()
    def _step(self, step: int) -> None:
        # Seeding each step afresh is what lets a resumed repair repeat an unbroken one.
        random = torch.Generator().manual_seed(epoch_seed(self.settings.seed + 7919 * rank(), step))
        self.optimiser.zero_grad()
        self._loss(random).backward()
        for parameter in self.parameters:
            if parameter.grad is not None and world_size() > 1:
                parameter.grad.copy_(global_mean(parameter.grad.contiguous()))
        steps = self.steps
        factor = min((step + 1) / (WARM_UP * steps), (steps - step) / ((1 - WARM_UP) * steps), 1)
        self.optimiser.param_groups[0]["lr"] = self.peak * factor
        self.optimiser.step()

    def _loss(self, random: torch.Generator) -> Tensor:
        swapper = self.swapper
        has_pairs = self.with_edits and swapper.materials.makes_pairs
        count = self.settings.batch_size // world_size() // (2 if has_pairs else 1)
        rows = torch.multinomial(swapper.located.weights, max(count, 1), replacement=True, generator=random)
        views = swapper.views(rows, random, self.with_edits)
        return repair_loss(swapper.cut.logits(torch.cat(views)).chunk(len(views)), swapper.located.labels[rows])

    def _end_round(self) -> None:
        loss = self.held_out.loss()
        if not torch.tensor(loss).isfinite():
            raise WorkError("The loss stopped being finite. Repair again, in another --out, with a lower --rate.")
        if loss < min(self.losses, default=torch.inf):
            self.best = [parameter.detach().clone() for parameter in self.parameters]
        self.losses.append(loss)

    def state(self) -> dict[str, Tensor]:
        """Everything that resuming needs, as flat tensors."""
        state = {"losses": torch.tensor(self.losses, dtype=torch.float64)}
        for index, parameter in enumerate(self.parameters):
            state[f"{index}/now"] = parameter
            state[f"{index}/best"] = self.best[index]
            state |= {f"{index}/{slot}": value for slot, value in self.optimiser.state[parameter].items()}
        return state

    @torch.no_grad()
    def restore(self, state: dict[str, Tensor]) -> None:
        self.losses = state["losses"].tolist()
        saved = self.optimiser.state_dict()
        for index, parameter in enumerate(self.parameters):
            parameter.copy_(state[f"{index}/now"])
            self.best[index].copy_(state[f"{index}/best"])
            if f"{index}/step" in state:
                # A fused optimiser walks memory in order, so moments must be laid out like their weights.
                moments = {slot: torch.empty_like(parameter).copy_(state[f"{index}/{slot}"]) for slot in MOMENTS}
                saved["state"][index] = moments | {"step": state[f"{index}/step"]}
        self.optimiser.load_state_dict(saved)


def _typical_size(parameters: list[nn.Parameter]) -> float:
    """The root mean square of the matrices' weights. A transformer's few norm gains would outweigh them all."""
    matrices = [parameter for parameter in parameters if parameter.ndim > 1] or parameters
    total = sum(float(matrix.detach().square().sum()) for matrix in matrices)
    return (total / sum(matrix.numel() for matrix in matrices)) ** 0.5


def _narrowness(parameters: list[nn.Parameter]) -> float:
    """A step moves a unit's output by the root of its number of inputs, so a narrow net needs longer steps."""
    units = sum(len(parameter) for parameter in parameters if parameter.ndim > 1)
    weights = sum(parameter.numel() for parameter in parameters if parameter.ndim > 1)
    return max(WIDE * units / max(weights, 1), 1) ** 0.5
