"""The training loop, shared by joint and post-hoc training, with its optimisers and their schedule."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from flint_cli.classifiers.checkpoints import load_strictly
from flint_cli.config.recipe import Recipe, Train
from flint_cli.features.fit.feed import Feed, epoch_seed
from flint_cli.features.fit.objective import STATISTICS, Batch, Objective
from flint_cli.interpreter.model import Flint
from flint_cli.support.devices import training_dtype, tuned_convolutions
from flint_cli.support.distributed import global_mean, rank, replicated
from flint_cli.support.errors import WorkError
from flint_cli.support.progress import track

MOMENT_RATE = 0.05
BATCH_NORM_NETS = ("convnet", "resnet", "resnet18")
MUON_RATE = 6.0
MUON_MOMENTUM = 0.8
WARM_UP = 0.1


class Trainer:
    def __init__(self, model: Flint, feed: Feed, recipe: Recipe):
        self.model = model
        self.feed = feed
        self.recipe = recipe
        self.device = model.head.device
        self.dtype = training_dtype(recipe.train.precision, self.device)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        self.optimisers = _optimisers(model, recipe)
        self.history: list[list[float]] = []
        self.objective = replicated(Objective(model, recipe))

    def epochs(self) -> Iterator[None]:
        """Train the epochs that remain, pausing after each. `history` gains a row of STATISTICS each time."""
        self.model.train()
        total = self.recipe.train.epochs
        remaining = range(len(self.history) * self.feed.steps, total * self.feed.steps)
        for step in track(remaining, "Training", len(remaining)):
            epoch, position = divmod(step, self.feed.steps)
            if position == 0:
                # Seeding dropout afresh is what lets a resumed run repeat an unbroken one.
                torch.manual_seed(epoch_seed(self.recipe.seed + 7919 * (rank() + 1), epoch))
                batches = self.feed.epoch(epoch)
                sums = torch.zeros(len(STATISTICS), device=self.device)
            with tuned_convolutions():
                sums += self.step(next(batches), step)
            if position == self.feed.steps - 1:
                self._end_epoch(global_mean(sums) / self.feed.steps)
                yield
        self.model.eval()

    def step(self, batch: Batch, step: int) -> Tensor:
        """One update. Returns STATISTICS on the device, so that nothing waits for it."""
        factor = rate_factor(self.recipe.train, step, self.feed.steps)
        # The taps' moments settle as the rate falls, so the last steps fit the moments that are kept.
        adapt = max(1 / (step + 1), MOMENT_RATE * factor)
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            loss, statistics = self.objective(batch, step / self.feed.steps, adapt)
        self.model.zero_grad()
        self.scaler.scale(loss).backward()
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * factor
            self.scaler.step(optimiser)
        self.scaler.update()
        return statistics

    def _end_epoch(self, means: Tensor) -> None:
        if not (means.isfinite().all() and all(p.isfinite().all() for p in self.model.parameters())):
            raise WorkError(
                f"The loss stopped being finite in epoch {len(self.history) + 1}. The last good checkpoint, if "
                "any, is kept. Start a new run with a lower train.lr, or with train.precision=fp32."
            )
        self.history.append(means.tolist())

    def state(self) -> dict[str, Tensor]:
        """Everything that resuming needs, as flat tensors. A frozen predictor is left out."""
        frozen = self.model.predictor.frozen
        weights = self.model.state_dict().items()
        state = {f"model/{key}": value for key, value in weights if not (frozen and key.startswith("predictor."))}
        for number, optimiser in enumerate(self.optimisers):
            for index, slots in optimiser.state_dict()["state"].items():
                state |= {f"optimiser/{number}/{index}/{slot}": value for slot, value in slots.items()}
        if self.scaler.is_enabled():
            scaler = self.scaler.state_dict()
            state["scaler"] = torch.tensor([scaler["scale"], scaler["_growth_tracker"]], dtype=torch.float64)
        return state | {"history": torch.tensor(self.history, dtype=torch.float64)}

    def restore(self, state: dict[str, Tensor]) -> None:
        weights = {key.removeprefix("model/"): value for key, value in state.items() if key.startswith("model/")}
        load_strictly(self.model, self.model.state_dict() | weights, "the checkpoint")
        for number, optimiser in enumerate(self.optimisers):
            parameters = [p for group in optimiser.param_groups for p in group["params"]]
            saved = optimiser.state_dict()
            for key, value in state.items():
                if key.startswith(f"optimiser/{number}/"):
                    _, _, index, slot = key.split("/")
                    # Fused optimisers walk memory in order, so moments must be laid out like their weights.
                    value = torch.empty_like(parameters[int(index)]).copy_(value) if value.ndim else value.clone()
                    saved["state"].setdefault(int(index), {})[slot] = value
            optimiser.load_state_dict(saved)
        if self.scaler.is_enabled() and "scaler" in state:
            scale, steps = state["scaler"].tolist()
            self.scaler.load_state_dict(self.scaler.state_dict() | {"scale": scale, "_growth_tracker": int(steps)})
        self.history = state["history"].tolist()


class Muon(torch.optim.Optimizer):
    """Momentum with orthogonalised updates (Jordan et al. 2024), for convolutions that batch norm follows.

    torch's own takes only matrices and iterates in bf16, which many CPUs lack.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - MUON_MOMENTUM)
                update = _orthogonalise(weight.grad.lerp(momentum, MUON_MOMENTUM).reshape(len(weight), -1))
                # Batch norm ignores the weight's size; holding it fixed makes the rate a relative step.
                weight.mul_(len(weight) ** 0.5 / weight.norm())
                weight.sub_(update.view(weight.shape), alpha=group["lr"])


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Push the singular values towards 1 with three Newton-Schulz steps."""
    x = matrix / (matrix.norm() + 1e-7)
    x = x.bfloat16() if x.is_cuda else x
    for _ in range(3):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.to(matrix.dtype)


def _optimisers(model: Flint, recipe: Recipe) -> list[torch.optim.Optimizer]:
    """Each parameter group has its `peak` rate, from which each step sets its `lr`."""
    settings = recipe.train
    convolutions: list[Tensor] = []
    if settings.muon and recipe.model.name in BATCH_NORM_NETS and not model.predictor.frozen:
        convolutions = [layer.weight for layer in model.predictor.modules() if isinstance(layer, nn.Conv2d)][1:]
    predictor = [p for p in model.predictor.parameters() if p.requires_grad and p not in set(convolutions)]
    interpreter = [model.head, *model.attributes.parameters(), *model.decoder.parameters()]
    interpreter += [model.bias] if model.bias is not None else []
    predictor_rate = settings.lr * settings.predictor_lr
    groups = [{"params": interpreter, "peak": settings.lr}, {"params": predictor, "peak": predictor_rate}]
    fused = model.head.device.type in ("cpu", "cuda")
    adam = torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=fused)
    return [adam, Muon([{"params": convolutions, "peak": MUON_RATE * predictor_rate}], {})] if convolutions else [adam]


def rate_factor(settings: Train, step: int, steps_per_epoch: int) -> float:
    """The learning rate at `step`, as a share of its peak."""
    total = steps_per_epoch * settings.epochs
    reached = [epoch for epoch in settings.lr_steps if epoch <= step // steps_per_epoch + 1]
    factor = settings.lr_steps[max(reached)] if reached else 1.0
    if settings.schedule == "triangle":
        factor *= min((step + 1) / (WARM_UP * total), (1 - step / total) / (1 - WARM_UP), 1.0)
    return factor
