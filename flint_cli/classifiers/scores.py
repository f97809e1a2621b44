"""From whatever a model returns to one logit per class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from flint_cli.config.model import Model
from flint_cli.support.errors import InputError, listing

SCORE_KEYS = ("logits", "scores", "out", "output")


@dataclass(frozen=True)
class Scores:
    """How to read a model's output.

    `key` picks the entry of a tuple or dict, `form` says what its numbers are, and `outputs` picks columns.
    A single column is explained as no against yes.
    """

    key: str | None = None
    form: str = "logits"
    outputs: list[int] | None = None

    def logits(self, output: Any, count: int) -> Tensor:
        """Logits (N, C) for `count` images. A model that squeezes its output drops the N of a lone image."""
        entries = _entries(output)
        # Inception returns a bare tensor in eval mode, but `.logits` in training.
        scores = entries[self.key] if self.key else next(iter(entries.values()))
        scores = scores.reshape(count, -1).float()
        scores = scores if self.outputs is None else scores[:, self.outputs]
        tiny = torch.finfo(scores.dtype).tiny
        if scores.shape[1] > 1:
            return scores.clamp_min(tiny).log() if self.form == "probabilities" else scores
        if self.form != "logits":
            chance = scores if self.form == "probabilities" else scores.exp()
            scores = chance.clamp_min(tiny).log() - (1 - chance).clamp_min(1e-8).log()
        return torch.cat([torch.zeros_like(scores), scores], 1)


def find_scores(output: Any, count: int, settings: Model, dense_outputs: Sequence[Tensor] = ()) -> Scores:
    """Work out how to read a model from its output on `count` real images.

    Scores that come straight from a dense layer, among `dense_outputs`, are logits however small they are.
    """
    entries = {
        key: value.reshape(count, -1).float()
        for key, value in _entries(output).items()
        if isinstance(value, Tensor)
        and value.is_floating_point()
        and value.shape[:1] == (count,)
        and value.shape[2:].numel() == 1
    }
    key = _choose_entry(entries, settings.key)
    scores = entries[key]
    if not scores.isfinite().all():
        raise InputError("The model's outputs are not finite. Check its weights, data.mean and data.std.")
    width = scores.shape[1]
    outputs = [settings.output] if settings.output is not None else list((settings.class_map or {}).values())
    if outputs and max(outputs) >= width:
        raise InputError(f"The recipe asks for output {max(outputs)}, but the model has {width}, counted from 0.")
    raw = any(torch.equal(scores, dense) for dense in dense_outputs)
    squashed = not raw and bool(((scores >= 0) & (scores <= 1)).all())
    form = "logits"
    if settings.scores == "probabilities" or (settings.scores == "auto" and squashed):
        form = "probabilities"
        if width > 1 and settings.output is None and (scores.sum(1) - 1).abs().max() > 0.01:
            raise InputError(
                f"The model's {width} outputs lie in [0, 1] but do not sum to 1, like a multi-label model's. "
                "Pick one to explain with --set model.output=N, or, if they are logits, --set model.scores=logits."
            )
    elif width > 1 and scores.logsumexp(1).abs().max() < 1e-3:
        form = "log-probabilities"
    return Scores(key or None, form, outputs or None)


def _choose_entry(entries: dict[str, Tensor], key: str | None) -> str:
    if not entries:
        raise InputError("The model returns no tensor of class scores shaped (images, classes).")
    if key is not None and key not in entries:
        raise InputError(f"model.key '{key}' is not among the model's outputs: {listing(filter(None, entries))}.")
    if key is not None or len(entries) == 1:
        return key or next(iter(entries))
    if named := [name for name in SCORE_KEYS if name in entries]:
        return named[0]
    choices = listing(f"{name} ({value.shape[1]} wide)" for name, value in entries.items())
    raise InputError(f"The model returns {choices}. Say which holds the class scores with --set model.key=KEY.")


def _entries(output: Any) -> dict[str, Any]:
    if isinstance(output, Tensor):
        return {"": output}
    if isinstance(output, Mapping):
        return {str(key): value for key, value in output.items()}
    if hasattr(output, "logits"):
        return {"logits": output.logits}
    return {str(i): value for i, value in enumerate(output)} if isinstance(output, tuple | list) else {}
