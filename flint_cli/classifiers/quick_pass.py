"""A frozen predictor in bf16, for passes over many images. Its answers stay those of fp32.

A `margin` is the lead, in logits, that rounding cannot overturn. Closer calls are made again in fp32.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from flint_cli.classifiers.predictor import Predictor
from flint_cli.config.recipe import Recipe
from flint_cli.data.imageset import ImageSet
from flint_cli.support.devices import runs_in_bf16, training_dtype
from flint_cli.support.progress import log
from flint_cli.support.sharing import on_rank_zero

PROBE_IMAGES = 16
# Below this many pixels in all, a pass takes too little time to be worth a probe.
FEWEST_PIXELS = 30_000_000
# Of a tap's size. Rounding alone leaves about 0.01.
LARGEST_TAP_ERROR = 0.03
# A call is close if its lead is within this many times the probe's largest error in a logit.
SAFETY = 4
# Scores are averaged into shifts only if no logit's error is over this share of the logits' spread.
LARGEST_SCORE_ERROR = 0.1


def tap_margin(predictor: Predictor, images: ImageSet, recipe: Recipe) -> float | None:
    """For `quick_pass` over `images`. None keeps it in fp32."""
    height, width = images.preprocessing.size
    if not _may_round(predictor, images, recipe) or len(images) * height * width < FEWEST_PIXELS:
        return None
    margin = on_rank_zero(lambda: safe_margin(predictor, images.probe(PROBE_IMAGES)))
    if margin is not None:
        log.info("The classifier runs in bf16 on the training images, and again in fp32 where it is unsure or wrong.")
    return margin


@torch.no_grad()
def safe_margin(predictor: Predictor, pixels: Tensor) -> float | None:
    """None unless bf16 gives `pixels` (N, C, H, W) nearly the same taps."""
    logits, taps = predictor(pixels)
    try:
        with torch.autocast(pixels.device.type, torch.bfloat16):
            rounded, rounded_taps = predictor(pixels)
    except (RuntimeError, TypeError):
        return None
    errors = [(quick - tap).norm() / tap.norm() for quick, tap in zip(rounded_taps, taps, strict=True)]
    margin = SAFETY * (rounded - logits).abs().max()
    return float(margin) if margin.isfinite() and torch.stack(errors).max() < LARGEST_TAP_ERROR else None


def quick_pass(
    predictor: Predictor, margin: float | None, pixels: Tensor, labels: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """Logits (N, C) and taps (N, h, w, channels) for `pixels` (N, C, H, W), whose `labels` (N,) may be −1."""
    if margin is None:
        return predictor(pixels)
    with torch.autocast(pixels.device.type, torch.bfloat16):
        logits, taps = predictor(pixels)
    taps = [tap.float() for tap in taps]
    is_mistake = (labels >= 0) & (logits.argmax(1) != labels)
    if (again := is_mistake | _is_close(logits, margin)).any():
        logits[again], exact = predictor(pixels[again])
        for tap, part in zip(taps, exact, strict=True):
            tap[again] = part
    return logits, taps


@torch.no_grad()
def quick_logits(predictor: Predictor, images: ImageSet, recipe: Recipe) -> Callable[[Tensor], Tensor]:
    """`predictor.logits` for edits of `images`, in bf16 if that holds the scores of some of them."""
    # A probability near 1 rounds to 1, which loses the score.
    if not _may_round(predictor, images, recipe) or predictor.scores.form != "logits":
        return predictor.logits
    in_bf16 = torch.autocast(images.device.type, torch.bfloat16)(predictor.logits)

    def find_margin(pixels: Tensor) -> float | None:
        if not runs_in_bf16(predictor.logits, pixels[:1]):
            return None
        exact = predictor.logits(pixels)
        error = float((in_bf16(pixels) - exact).abs().max())
        spread = float((exact - exact.mean(1, keepdim=True)).std(0, correction=0).mean())
        return SAFETY * error if error < LARGEST_SCORE_ERROR * spread else None

    margin = on_rank_zero(lambda: find_margin(images.probe(PROBE_IMAGES)))
    if margin is None:
        return predictor.logits

    def quickly(pixels: Tensor) -> Tensor:
        logits = in_bf16(pixels)
        if (again := _is_close(logits, margin)).any():
            logits[again] = predictor.logits(pixels[again])
        return logits

    return quickly


def _may_round(predictor: Predictor, images: ImageSet, recipe: Recipe) -> bool:
    return predictor.task.has_one_answer and training_dtype(recipe.train.precision, images.device) == torch.bfloat16


def _is_close(logits: Tensor, margin: float) -> Tensor:
    """Which of `logits` (N, C) rounding may have overturned or spoilt, as (N,)."""
    best = logits.topk(2, 1).values
    return ~((best[:, 0] - best[:, 1] > margin) & logits.isfinite().all(1))
