"""The training loop, shared by joint and post-hoc training."""

from collections.abc import Iterator

import torch
from torch import Tensor

from flint_cli.classifiers.checkpoints import load_strictly
from flint_cli.config.recipe import Recipe
from flint_cli.features.fit.feed import Feed, epoch_seed
from flint_cli.features.fit.objective import STATISTICS, Batch, Objective
from flint_cli.features.fit.optimisers import build_optimisers, rate_factor
from flint_cli.interpreter.model import Flint
from flint_cli.support.devices import training_dtype, tuned_convolutions
from flint_cli.support.distributed import global_mean, rank, replicated
from flint_cli.support.errors import WorkError
from flint_cli.support.progress import track

MOMENT_RATE = 0.05


class Trainer:
    def __init__(self, model: Flint, feed: Feed, recipe: Recipe):
        self.model = model
        self.feed = feed
        self.recipe = recipe
        self.device = model.head.device
        self.dtype = training_dtype(recipe.train.precision, self.device)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        self.optimisers = build_optimisers(model, recipe)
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
