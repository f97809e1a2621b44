"""Following a run's shortcuts from inside a training loop."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from flint_cli.api.arguments import Data, File, images_of, text_or_none
from flint_cli.cues import Background, Bench, Cue
from flint_cli.experiment import FEWEST_IMAGES
from flint_cli.experiment.pool import ImagePool
from flint_cli.features.audit import Audit, AuditRequest, current_audit
from flint_cli.regions.patches import as_bytes
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.randomness import keeping_random_state

# A training step costs two or three forward passes, so this share of the training images is under a tenth of an epoch.
EPOCH_SHARE = 0.15
FEWEST_WATCHED = 60
MOST_WATCHED = 900
MOST_CUES = 8


@dataclass(frozen=True)
class _Trials:
    """uint8 images (n, C, H, W) of other classes, `edited` to have a cue of the class, and their `control`."""

    class_index: int
    edited: Tensor
    control: Tensor


class Watch:
    """Prepares edited images and counter-examples for the cues that the run's audit suspects, and audits it if need be.

    Call it on a live model, which takes the run's input and has its classes, to get numbers for a logger.
    A call passes about `images` images through the model.
    """

    @keeping_random_state()
    def __init__(self, run: Run, data: Data | None = None, *, subject: File = None, images: int | None = None):
        test = images_of(run, data, None, False, "test")
        audit = current_audit(run, test, AuditRequest(subject=text_or_none(subject)))
        bench = Bench(run, ImagePool.of(run, test), audit.subject.given if audit.subject else None)
        count = images or min(max(round(EPOCH_SHARE * run.manifest.data.images["train"]), FEWEST_WATCHED), MOST_WATCHED)
        cues = [one.cue for one in audit.reviewable if one.decision != "accepted"][:MOST_CUES]
        # A longer training may yet pick up a background that was cleared.
        room = min(max(count // 3 // FEWEST_IMAGES, 1), MOST_CUES) - len(cues)
        cues += [one.cue for one in audit.cleared if isinstance(one.cue, Background)][: max(room, 0)]
        self._predictor = run.model.predictor
        self._batch_size = test.batch_size
        self._trials: dict[str, _Trials] = {}
        for cue in cues:
            if trials := _trials(bench, cue, max(count // 3 // len(cues), FEWEST_IMAGES)):
                name = f"{cue.class_name}/{cue.kind}"
                self._trials[f"{name}-{len(self._trials) + 1}" if name in self._trials else name] = trials
        rows, self._classes = (column[: count // 3] for column in _counterexamples(bench, audit, cues))
        self._counterexamples = as_bytes(bench.images.pixels(rows)) if len(rows) >= FEWEST_IMAGES else None
        if not self._trials and self._counterexamples is None:
            raise InputError(f"The audit of {run.path} has no cue to watch. If it found no subject, give `subject`.")

    @keeping_random_state()
    @torch.no_grad()
    def __call__(self, model: nn.Module) -> dict[str, float]:
        """Each cue's `effect/CLASS/KIND`, the largest as `effect`, and the `counterexample_accuracy`."""
        figures = {}
        with _evaluating(model):
            for name, trials in self._trials.items():
                edited, control = (self._answers(model, pixels) for pixels in (trials.edited, trials.control))
                figures[f"effect/{name}"] = float((edited - control)[:, trials.class_index].mean())
            if figures:
                figures["effect"] = max(figures.values())
            if self._counterexamples is not None:
                mistakes = (self._answers(model, self._counterexamples) - self._classes).abs().amax(1)
                figures["counterexample_accuracy"] = 1 - float(mistakes.mean())
        return figures

    def _answers(self, model: nn.Module, pixels: Tensor) -> Tensor:
        """1 or 0 (n, C) for each class that `model` gives the uint8 `pixels` (n, channels, H, W), or does not."""
        predictor = self._predictor
        like = next(model.parameters(), predictor.mean)
        parts = []
        for batch in pixels.split(self._batch_size):
            inputs = predictor.normalise(batch.to(predictor.mean.device) / 255).to(like)
            parts.append(predictor.scores.logits(model(inputs), len(batch)).float().cpu())
        logits = torch.cat(parts)
        return predictor.task.says(logits).float().where(logits.isfinite().all(), torch.nan)


def _trials(bench: Bench, cue: Cue, count: int) -> _Trials | None:
    design = cue.design(bench)
    if design is None or len(design) < FEWEST_IMAGES:
        return None
    edited = []
    control = []
    for numbers in torch.arange(min(count, len(design))).split(bench.images.batch_size):
        made = design.images(numbers)
        counted = slice(None) if made.counted is None else made.counted
        edited.append(as_bytes(made.edited[counted]))
        control.append(as_bytes(made.control[counted]))
    return _Trials(cue.class_index, torch.cat(edited), torch.cat(control)) if sum(map(len, edited)) else None


def _counterexamples(bench: Bench, audit: Audit, cues: list[Cue]) -> tuple[Tensor, Tensor]:
    """Rows (n,) of test images that have a cue without its class or the reverse, and their classes (n, C)."""
    pool = bench.images
    members = pool.predictions.members(len(bench.run.classes))
    is_against = torch.zeros(len(pool), dtype=torch.bool)
    for cue in cues:
        if cue.attributes:
            is_against |= pool.having(cue.attributes) != members[:, cue.class_index]
    row_of = {pool.name(row): row for row in range(len(pool.audited))}
    for finding in audit.tested:
        scores = audit.traits.scores.get(finding.number, []) if finding.cue in cues else []
        for name, score in zip(audit.traits.images, scores, strict=False):
            if name in row_of:
                is_against[row_of[name]] |= members[row_of[name], finding.cue.class_index] != (score > 0)
    rows = pool.audited_first[: len(pool.audited)]
    rows = rows[(is_against & pool.predictions.is_labelled)[rows]]
    return rows, members[rows].float()


@contextmanager
def _evaluating(model: nn.Module) -> Iterator[None]:
    """Each layer gets its own mode back, as some are often kept in `eval` during training."""
    modes = {layer: layer.training for layer in model.modules()}
    model.eval()
    try:
        yield
    finally:
        for layer, is_training in modes.items():
            layer.training = is_training
