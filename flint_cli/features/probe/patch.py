"""Pasting the user's own logo or marker."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torchvision.transforms.functional import pil_to_tensor

from flint_cli.cues import Bench, try_edit
from flint_cli.data.images import open_image
from flint_cli.experiment import ERROR_RATE, Design, ImagePool, TrialImages
from flint_cli.features.probe.factors import MOST_ATTRIBUTES, Factor, Probed, stratified_auc
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.progress import log

# These images choose the place, and others measure what the patch does there.
CHOOSING = 8
# A file that is larger than the images is a logo's master copy, and is scaled to this share of their side.
LARGE = 0.3
# An attribute tracks the patch if it rises by this many of its standard deviations.
LEAST_RISE = 0.5


@torch.no_grad()
def probe_patch(bench: Bench, path: Path, tests: int) -> Probed:
    run, images, classify = bench.run, bench.images, bench.classify
    choosing, rest = images.pixels(images.audited_first[:CHOOSING]), images.audited_first[CHOOSING:]
    layers = _placings(_read_patch(path, run, images), run.preprocessing.size).to(choosing.device)
    gains = torch.stack([(classify(_over(choosing, layer)) - classify(choosing)).mean(0) for layer in layers])
    gains = (gains - gains.mean(1, keepdim=True)).nan_to_num(0)
    layer = layers[gains.amax(1).argmax()]
    hosts = rest[(images.predictions.predicted[rest] == gains.amax(0).argmax()).int().argsort(stable=True)]

    def trial_images(trials: Tensor) -> TrialImages:
        """The control shows the next host through the same opacity."""
        host, stand_in = map(images.pixels, (hosts[trials], hosts.roll(-1)[trials]))
        alpha = layer[-1:].expand(len(host), -1, -1, -1)
        shown = _over(torch.full_like(host, 0.5), layer)
        return TrialImages(shown, alpha > 0, host, _over(host, layer), host.lerp(stand_in, alpha))

    reliance, tried = try_edit(bench, Design(hosts, trial_images), tests)
    if reliance is None:
        step = "The classifier's outputs were not finite." if tried.tried else "Give more with --data."
        raise InputError(f"There are too few images to test {path} on. {step}")
    c = run.classes.index(reliance.class_name)
    scores = run.task.score(torch.cat([tried.edited, tried.control]), c).numpy()
    trials = tried.trials.repeat(2)
    classes = images.predictions.classes[hosts[trials]].numpy()
    auc = stratified_auc(scores, np.arange(len(trials)) < reliance.trials, classes, trials.numpy(), ERROR_RATE / tests)
    factor = Factor(
        name=path.stem,
        source="patch",
        evidence="experiment",
        relied_on=reliance.relied_on,
        class_name=reliance.class_name,
        auc=auc.value if auc else None,
        interval=auc.interval if auc else None,
        images=reliance.trials,
        images_without=reliance.trials,
        attributes=_rising(run, images, choosing, _over(choosing, layer)),
        experiment=reliance,
    )
    return Probed(factor, example=tried.example(c))


def _over(pixels: Tensor, layer: Tensor) -> Tensor:
    """`pixels` (N, channels, H, W) under a `layer` (channels + 1, H, W), which has colours and then opacity."""
    return pixels.lerp(layer[:-1], layer[-1:])


def _read_patch(path: Path, run: Run, images: ImagePool) -> Tensor:
    """Colours and then opacity (channels + 1, h, w), scaled as the images are on their way to the classifier."""
    open_image(path)  # It says what is wrong with a bad file.
    with Image.open(path) as stored:
        patch = ImageOps.exif_transpose(stored).convert("RGBA")
    if not patch.getchannel("A").getbbox():
        raise InputError(f"--patch {path} is wholly transparent, so pasting it would change nothing.")
    height, width = run.preprocessing.size
    across, down = 1.0, 1.0
    if images.audited.images.samples.are_files:
        paths = [Path(images.name(row)) for row in images.audited_first[:CHOOSING].tolist()]
        sizes = [run.preprocessing.open(path).size for path in paths]
        left, top, right, bottom = run.preprocessing.box(*sorted(sizes)[len(sizes) // 2])
        across, down = width / (right - left), height / (bottom - top)
    size = (max(round(patch.width * across), 1), max(round(patch.height * down), 1))
    if size[0] > width or size[1] > height:
        log.info(f"{path.name} is larger than the images, so it is scaled to {LARGE:.0%} of their side.")
        size = ImageOps.contain(patch, (round(LARGE * width), round(LARGE * height))).size
    mode = "LA" if run.preprocessing.channels == 1 else "RGBA"
    return pil_to_tensor(patch.resize(size, Image.Resampling.BILINEAR).convert(mode)) / 255


def _placings(patch: Tensor, size: tuple[int, int]) -> Tensor:
    """The `patch` (channels + 1, h, w) near each corner and edge and in the middle, as (9, channels + 1, H, W)."""
    layers = patch.new_zeros(3, 3, len(patch), *size)
    for row, down in enumerate((0.03, 0.5, 0.97)):
        for column, across in enumerate((0.03, 0.5, 0.97)):
            top = round(down * (size[0] - patch.shape[1]))
            left = round(across * (size[1] - patch.shape[2]))
            layers[row, column, :, top : top + patch.shape[1], left : left + patch.shape[2]] = patch
    return layers.flatten(0, 1)


def _rising(run: Run, images: ImagePool, plain: Tensor, patched: Tensor) -> list[int]:
    before, after = (run.model.attributes_of(pixels).values.mean(0).cpu() for pixels in (plain, patched))
    rise = (after - before) / images.predictions.activations.std(0).clamp_min(1e-6)
    return [j for j in rise.argsort(descending=True)[:MOST_ATTRIBUTES].tolist() if rise[j] >= LEAST_RISE]
