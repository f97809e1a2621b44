"""From whatever a model returns to one logit per class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from flint_cli.classifiers.tasks import LOCATING, SINGLE_LABEL, TASKS
from flint_cli.classifiers.tasks.locating import Found, Layout
from flint_cli.config.model import Model
from flint_cli.support.errors import InputError, listing
from flint_cli.support.progress import log

SCORE_KEYS = ("logits", "scores", "out", "output")
# Odds of three million to one. A classifier that is this sure of one class is also sure of the other somewhere.
LARGEST_LOGIT = 15


@dataclass(frozen=True)
class Scores:
    """How to read a model's output.

    `key` picks the entry of a tuple or dict, `form` says what its numbers are, and `outputs` picks columns.
    A single column is explained as no against yes. `thresholds` are the user's, by class. A model that locates things
    has a `layout`.
    """

    key: str | None = None
    form: str = "logits"
    outputs: list[int] | None = None
    thresholds: dict[int, float] | None = None
    task: str = SINGLE_LABEL.name
    layout: Layout | None = None

    def read(self, output: Any, count: int) -> Tensor:
        """The chosen scores (N, outputs) of `count` images. A model that squeezes drops the N of a lone image."""
        if self.layout:
            scores = LOCATING[self.task].pooled(output, self.layout)
        else:
            # Inception returns a bare tensor in eval mode, but `.logits` in training.
            entries = entries_of(output)
            scores = entries[self.key] if self.key else next(iter(entries.values()))
        scores = scores.reshape(count, -1).float()
        return scores if self.outputs is None else scores[:, self.outputs]

    def logits(self, output: Any, count: int) -> Tensor:
        """Logits (N, C) from the model's `output` for `count` images, at the user's thresholds."""
        logits = self._as_logits(self.read(output, count))
        return TASKS[self.task].at_thresholds(logits, self.thresholds) if self.thresholds else logits

    def _as_logits(self, scores: Tensor) -> Tensor:
        """Logits (N, C) from `scores` (N, outputs)."""
        tiny = torch.finfo(scores.dtype).tiny
        has_one_answer = TASKS[self.task].has_one_answer
        if scores.shape[1] > 1 and has_one_answer:
            return scores.clamp_min(tiny).log() if self.form == "probabilities" else scores
        if self.form != "logits":
            chance = scores if self.form == "probabilities" else scores.exp()
            scores = chance.clamp_min(tiny).log() - (1 - chance).clamp_min(1e-8).log()
        return torch.cat([torch.zeros_like(scores), scores], 1) if has_one_answer else scores

    def describe(self) -> str:
        if self.layout:
            return f"layout {self.layout.name}"
        return f"{self.form} of {'one answer' if TASKS[self.task].has_one_answer else 'independent classes'}"

    def find(self, output: Any, size: tuple[int, int]) -> list[list[Found]]:
        """The things in each image, with the run's classes as their `output`."""
        assert self.layout
        classes = {own: c for c, own in enumerate(self.outputs or range(self.layout.width))}
        found = LOCATING[self.task].find(output, self.layout, size)
        return [[replace(one, output=classes[one.output]) for one in own if one.output in classes] for own in found]


def find_scores(output: Any, count: int, settings: Model, dense: Sequence[Tensor] = ()) -> Scores:
    """Work out how to read a model from its output on `count` real images, and those (N, width) of `dense` layers."""
    tables = _tables(output, count)
    key = _choose_entry(tables, settings.key)
    scores = _finite(tables[key])
    if not len(scores):
        raise InputError("The model's outputs are not finite. Check its weights, data.mean and data.std.")
    width = scores.shape[1]
    shares_softmax = width > 1 and settings.task != "multi-label"
    form = "log-probabilities" if shares_softmax and scores.logsumexp(1).abs().max() < 1e-3 else "logits"
    if settings.scores == "probabilities" or (settings.scores == "auto" and _are_chances(scores, dense)):
        form = "probabilities"
        if shares_softmax and settings.output is None and _do_not_add_up(scores):
            raise InputError(
                f"The model's {width} outputs lie in [0, 1] but do not sum to 1, like a multi-label model's. "
                "Pass --set model.task=multi-label or, if they are logits, --set model.scores=logits."
            )
    return Scores(key or None, form, stated_outputs(settings, width), task=settings.task or SINGLE_LABEL.name)


def stated_outputs(settings: Model, width: int) -> list[int] | None:
    outputs = [settings.output] if settings.output is not None else list((settings.class_map or {}).values())
    if outputs and max(outputs) >= width:
        raise InputError(f"The recipe asks for output {max(outputs)}, but the model has {width}, counted from 0.")
    return outputs or None


def task_of(output: Any, count: int, settings: Model, dense: Sequence[Tensor]) -> str | None:
    """The task that a model's `output` for `count` images shows, where that is not a single label's."""
    if settings.key or settings.output is not None:
        return None
    tables = list(_tables(output, count).values())
    if not tables:
        return next((name for name, task in LOCATING.items() if task.claims(output)), None)
    scores = _finite(tables[0])
    is_open = len(tables) == 1 and len(scores) and scores.shape[1] > 1 and settings.scores != "logits"
    return "multi-label" if is_open and _are_chances(scores, dense) and _do_not_add_up(scores) else None


def _finite(scores: Tensor) -> Tensor:
    """An odd image, such as a blank one, may give NaN in its row of `scores` (N, outputs). It is named later."""
    return scores[scores.isfinite().all(1)]


def _are_chances(scores: Tensor, dense: Sequence[Tensor]) -> bool:
    """Scores that come straight from one of the `dense` layers are logits, however small they are."""
    return bool(((scores >= 0) & (scores <= 1)).all()) and not any(torch.equal(scores, _finite(one)) for one in dense)


def _do_not_add_up(scores: Tensor) -> bool:
    return bool((scores.sum(1) - 1).abs().max() > 0.01)


def check_not_regression(values: Tensor) -> None:
    """Stop if a model's one output, `values` (N,) over many images, cannot be a logit."""
    values = values[values.isfinite()]
    if (values > 0).any() and (values < 0).any():
        return
    found = f"The model's one output runs from {values.min():.3g} to {values.max():.3g} and never changes sign"
    if values.abs().max() > LARGEST_LOGIT:
        raise InputError(
            f"{found}, so this looks like a regression model, and flint explains classifiers. To explain "
            "'above a threshold', return output - threshold. If it is a logit, pass --set model.scores=logits."
        )
    log.warning(f"{found}. It is read as a logit; if this is a regression model, the results will mean nothing.")


def _tables(output: Any, count: int) -> dict[str, Tensor]:
    """The entries that could be scores (N, outputs), perhaps with more axes of length 1."""
    return {
        key: value.reshape(count, -1).float()
        for key, value in entries_of(output).items()
        if value.is_floating_point() and value.shape[:1] == (count,) and value.shape[2:].numel() == 1
    }


def _choose_entry(entries: dict[str, Tensor], key: str | None) -> str:
    if not entries:
        raise InputError(
            "The model returns no tensor of class scores shaped (images, classes), nor the output of a detector or a "
            "segmenter that flint knows. Wrap it in a module that returns a score for each class."
        )
    if key is not None and key not in entries:
        raise InputError(f"model.key '{key}' is not among the model's outputs: {listing(filter(None, entries))}.")
    if key is not None or len(entries) == 1:
        return key or next(iter(entries))
    if named := [name for name in SCORE_KEYS if name in entries]:
        return named[0]
    choices = listing(f"{name} ({value.shape[1]} wide)" for name, value in entries.items())
    raise InputError(f"The model returns {choices}. Say which holds the class scores with --set model.key=KEY.")


def entries_of(output: Any) -> dict[str, Tensor]:
    """The tensors in what a model returns, by key or position."""
    if isinstance(output, Mapping):
        parts = dict(output)
    elif hasattr(output, "logits"):
        parts = {"logits": output.logits}
    else:
        parts = dict(enumerate(output)) if isinstance(output, tuple | list) else {"": output}
    return {str(key): value for key, value in parts.items() if isinstance(value, Tensor)}
