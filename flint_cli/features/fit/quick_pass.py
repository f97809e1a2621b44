"""A frozen predictor in bf16, for the taps that an interpreter is fitted to. Its answers stay those of fp32."""

import torch
from torch import Tensor

from flint_cli.classifiers.predictor import Predictor
from flint_cli.config.recipe import Recipe
from flint_cli.data.imageset import ImageSet
from flint_cli.support.devices import training_dtype
from flint_cli.support.progress import log
from flint_cli.support.sharing import on_rank_zero

PROBE_IMAGES = 16
# Below this many pixels in all, a pass takes too little time to be worth a probe.
FEWEST_PIXELS = 30_000_000
# Of a tap's size. Rounding alone leaves about 0.01.
LARGEST_TAP_ERROR = 0.03
# A call is close if its lead is within this many times the probe's largest error in a logit.
SAFETY = 4


class QuickPass:
    """Runs in bf16 only if it has a `margin`: the lead, in logits, that rounding cannot overturn."""

    def __init__(self, predictor: Predictor, margin: float | None = None):
        self.predictor = predictor
        self.margin = margin

    @classmethod
    def probed(cls, predictor: Predictor, images: ImageSet, recipe: Recipe) -> "QuickPass":
        height, width = images.preprocessing.size
        has_bf16 = training_dtype(recipe.train.precision, images.device) == torch.bfloat16
        if not has_bf16 or not predictor.task.has_one_answer or len(images) * height * width < FEWEST_PIXELS:
            return cls(predictor)
        margin = on_rank_zero(lambda: safe_margin(predictor, images.probe(PROBE_IMAGES)))
        if margin is not None:
            log.info(
                "The classifier runs in bf16 on the training images, and again in fp32 where it is unsure or wrong."
            )
        return cls(predictor, margin)

    def __call__(self, pixels: Tensor, labels: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Logits (N, C) and taps (N, h, w, channels) for `pixels` (N, C, H, W), whose `labels` (N,) may be −1."""
        if self.margin is None:
            return self.predictor(pixels)
        logits, taps = _in_bf16(self.predictor, pixels)
        best, classes = logits.topk(2, 1)
        is_clear = best[:, 0] - best[:, 1] > self.margin
        is_mistake = (labels >= 0) & (classes[:, 0] != labels)
        again = (is_mistake | ~is_clear).nonzero()[:, 0]
        if len(again):
            logits[again], exact = self.predictor(pixels[again])
            for tap, part in zip(taps, exact, strict=True):
                tap[again] = part
        return logits, taps


@torch.no_grad()
def safe_margin(predictor: Predictor, pixels: Tensor) -> float | None:
    """None unless bf16 gives `pixels` (N, C, H, W) the same answers and nearly the same taps."""
    logits, taps = predictor(pixels)
    try:
        quick_logits, quick_taps = _in_bf16(predictor, pixels)
    except (RuntimeError, TypeError):
        return None
    errors = [(quick - tap).norm() / tap.norm() for quick, tap in zip(quick_taps, taps, strict=True)]
    margin = SAFETY * (quick_logits - logits).abs().max()
    agrees = torch.equal(quick_logits.argmax(1), logits.argmax(1))
    return float(margin) if agrees and margin.isfinite() and torch.stack(errors).max() < LARGEST_TAP_ERROR else None


def _in_bf16(predictor: Predictor, pixels: Tensor) -> tuple[Tensor, list[Tensor]]:
    with torch.autocast(pixels.device.type, torch.bfloat16):
        logits, taps = predictor(pixels)
    return logits.float(), [tap.float() for tap in taps]
