"""A linear probe: the head that flint fits for a backbone that comes with none."""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from flint_cli.classifiers.checkpoints import State
from flint_cli.classifiers.linear_head import read_head
from flint_cli.classifiers.predictor import Predictor
from flint_cli.data.imageset import ImageSet
from flint_cli.features.fit.job import Job
from flint_cli.run.format import HEAD
from flint_cli.support.errors import InputError, listing
from flint_cli.support.progress import hushed, log
from flint_cli.support.sharing import on_rank_zero

# A linear layer gains little from more. Each class also gets its first so many, whatever the budget.
MOST_IMAGES = 4000
FIRST_PER_CLASS = 10
BUDGET_SHARE = 0.2


def probe_head(job: Job, predictor: Predictor, images: ImageSet, classes: list[str]) -> State:
    """The head for a `predictor` that returns embeddings, from the training `images`. A begun run has its own."""
    if job.begun_in and (job.begun_in / HEAD).exists():
        return read_head(job.begun_in / HEAD)[0]
    if len(classes) < 2:
        raise InputError(
            "The model gives embeddings, not class scores. Give its --head, or labelled images of two or more classes "
            "to fit a linear probe on. For a model of images and text, --classes makes a zero-shot classifier."
        )
    embeddings, targets = _embedded(job, predictor, images, len(classes))
    log.warning(
        f"The model gives embeddings, so flint fitted a linear probe on {len(targets):,} training images, and judges "
        f"that. The run keeps it as {HEAD}. To judge a head of your own, give --head."
    )
    return on_rank_zero(lambda: _fitted(embeddings, targets, classes))


@torch.no_grad()
def _embedded(job: Job, predictor: Predictor, images: ImageSet, classes: int) -> tuple[Tensor, Tensor]:
    """Embeddings (n, D) of a sample that holds every class, and its labels (n,) or ticks (n, C)."""
    order = np.random.RandomState(job.recipe.seed).permutation(len(images))
    targets = images.samples.targets[order]
    is_first = np.zeros(len(order), bool)
    for c in range(classes):
        is_first[np.flatnonzero(targets == c if targets.ndim == 1 else targets[:, c] == 1)[:FIRST_PER_CLASS]] = True
    order = np.concatenate([order[is_first], order[~is_first][:MOST_IMAGES]])
    with hushed():
        sample = images.subset(order).checked("Reading images for the probe")
    deadline = job.deadline.sooner(BUDGET_SHARE)
    parts: list[Tensor] = []
    for part in sample.mapped(lambda _, pixels: predictor.run(pixels).cpu(), "Fitting a probe"):
        parts.append(part)
        if deadline.left() < 0 and len(parts) * sample.batch_size >= is_first.sum():
            break
    embeddings = torch.cat(parts)
    if not embeddings.isfinite().all():
        raise InputError("The model's embeddings are not finite. Check its weights, data.mean and data.std.")
    return embeddings, sample.targets[: len(embeddings)].cpu()


def _fitted(embeddings: Tensor, targets: Tensor, classes: list[str]) -> State:
    """scikit-learn's logistic regression on its defaults. At one scale, those suit every backbone."""
    centre = embeddings.mean(0)
    scale = (embeddings - centre).std().clamp_min(1e-12)
    features = ((embeddings - centre) / scale).double()
    ticks = targets if targets.ndim == 2 else (targets[:, None] == torch.arange(len(classes))).long()
    if lacking := [name for name, own in zip(classes, ticks.T, strict=True) if not {0, 1} <= set(own.tolist())]:
        raise InputError(f"A linear probe needs training images with and without each class: {listing(lacking)}.")
    columns = targets.T if targets.ndim == 2 else targets[None]
    fits = [LogisticRegression(max_iter=1000).fit(features[own >= 0], own[own >= 0]) for own in columns]
    weight = torch.cat([torch.from_numpy(fit.coef_) for fit in fits]).float() / scale
    bias = torch.cat([torch.from_numpy(fit.intercept_) for fit in fits]).float() - weight @ centre
    if len(weight) < len(classes):  # Two classes have one logit.
        weight, bias = (torch.cat([-part, part]) / 2 for part in (weight, bias))
    return {"weight": weight, "bias": bias}
