"""Telling the subject from its background by what stands out to DINOv2."""

from functools import cache

import torch
import torch.nn.functional as F
from sklearn.linear_model import Ridge
from torch import Tensor

from flint_cli import __version__
from flint_cli.embeddings.dino import GRID, load_dino, read_patches
from flint_cli.embeddings.store import VectorStore, image_key
from flint_cli.experiment import ImagePool
from flint_cli.interpreter.regions import enlarge
from flint_cli.regions.masks import Remembered, Subject, SubjectSource, border, main_parts
from flint_cli.run.run import Run
from flint_cli.support.files import value_digest
from flint_cli.support.progress import log
from flint_cli.support.sharing import on_rank_zero

# Where there is a subject to find, DINOv2 attends to the edge far less than to the rest: 0.3 to 0.7 as much in
# photos of things, and more than 1 in X-rays and close-ups of skin.
MOST_EDGE_ATTENTION = 0.85
# The probe is fitted to 1 on the subject and −1 off it. A patch that it is unsure of stays with the subject: with a
# narrower rim, parts of large subjects are swapped too, and sound classifiers seem to rely on the background.
SURELY_OUTSIDE = -0.3
SURELY_INSIDE = 0.35
# A tight mask that keeps less of the loose one may have lost a small or faint subject.
LEAST_KEPT = 0.3
# With a clear subject in fewer of the images than this, the frame is all subject.
LEAST_CLEAR = 0.25


def salient_subject(run: Run, images: ImagePool, sample: Tensor) -> Subject | None:
    """By a probe that is fitted to a `sample` (n, C, H, W), unless that shows no clear subject.

    The model takes much of an audit's time, so the probe and each image's scores are kept in the user's cache.
    """
    model = cache(lambda: load_dino(run.device))
    name = value_digest([__version__, run.device.type])
    probes, scores = (VectorStore(folder, name, not run.recipe.thumbnails) for folder in ("probes", "subjects"))
    sample_key = image_key(sample)

    def keys_of(pixels: Tensor) -> list[int]:
        return [sample_key ^ image_key(image) for image in pixels]

    def scored(features: Tensor, attention: Tensor, probe: Tensor) -> Tensor:
        """Each patch's score, and then 1 if the image has a clear subject (n, GRID² + 1)."""
        return torch.cat([scores_of(features, probe).flatten(1), has_clear_subject(attention)[:, None]], 1)

    def fit(_: list[int]) -> Tensor:
        """The probe (1, D + 1), which is all 0 if there is no subject to fit it to."""
        log.info("Finding the subject in the images.")
        features, attention = read_patches(model(), sample)
        is_clear = has_clear_subject(attention)
        if is_clear.float().mean() < LEAST_CLEAR:
            return torch.zeros(1, features.shape[3] + 1)
        probe = probe_from_attention(features[is_clear], attention[is_clear])
        scores.vectors(keys_of(sample), lambda missing: scored(features, attention, probe)[missing])
        return probe[None]

    probe = on_rank_zero(lambda: probes.vectors([sample_key], fit)[0])
    probes.save()
    if not probe.any():
        return None

    @Remembered
    def read(rows: Tensor) -> Tensor:
        pixels = images.pixels(rows)
        return scores.vectors(keys_of(pixels), lambda missing: scored(*read_patches(model(), pixels[missing]), probe))

    return Subject(
        SubjectSource(source="model", description="what stands out to DINOv2, a self-supervised model"),
        locate=lambda rows: masks_of(read(rows)[:, :-1].unflatten(1, (GRID, GRID)), run.preprocessing.size),
        covered=torch.ones(len(images), dtype=torch.bool),
        tight=lambda rows: tight_masks_of(read(rows)[:, :-1].unflatten(1, (GRID, GRID)), run.preprocessing.size),
        trust=lambda rows: read(rows)[:, -1] > 0,
    )


def fit_probe(features: Tensor, inside: Tensor, outside: Tensor) -> Tensor:
    """Weights and an intercept (D + 1,) that tell the patches `inside` (N, GRID, GRID) from those `outside`."""
    known = inside | outside
    fitted = Ridge(alpha=100).fit(features[known].numpy(), (2.0 * inside[known] - 1).numpy())
    return torch.tensor([*fitted.coef_, fitted.intercept_]).float()


def scores_of(features: Tensor, probe: Tensor) -> Tensor:
    """Each patch's score (N, GRID, GRID), from the patches' `features` (N, GRID, GRID, D)."""
    return features @ probe[:-1] + probe[-1]


def probe_from_attention(features: Tensor, attention: Tensor) -> Tensor:
    """The tenth of the patches with most `attention` (N, GRID, GRID) are subject, and dull ones at the edge are not."""
    middle, high = attention.flatten(1).quantile(torch.tensor([0.5, 0.9]), 1)[..., None, None]
    is_edge = F.pad(torch.zeros(GRID - 2, GRID - 2, dtype=torch.bool), [1] * 4, value=True)
    return fit_probe(features, attention >= high, is_edge & (attention < middle))


def has_clear_subject(attention: Tensor) -> Tensor:
    """Which images (N,) draw the `attention` (N, GRID, GRID) away from their edges."""
    return border(attention).mean(1) < MOST_EDGE_ATTENTION * attention.mean((1, 2))


def masks_of(scores: Tensor, size: tuple[int, int], above: float = SURELY_OUTSIDE) -> Tensor:
    """Masks (N, 1, H, W) from a probe's `scores` (N, GRID, GRID)."""
    return main_parts(enlarge(scores, size) > above)


def tight_masks_of(scores: Tensor, size: tuple[int, int]) -> Tensor:
    """The same with as little of the background as can be spared."""
    loose, tight = (masks_of(scores, size, above) for above in (SURELY_OUTSIDE, SURELY_INSIDE))
    is_whole = tight.flatten(1).sum(1) >= LEAST_KEPT * loose.flatten(1).sum(1)
    return torch.where(is_whole.view(-1, 1, 1, 1), tight, loose)
