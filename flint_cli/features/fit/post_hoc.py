"""Fitting an interpreter to a frozen classifier."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.features.fit.accuracy import accuracy_warnings
from flint_cli.features.fit.feed import Feed
from flint_cli.features.fit.fitting import Prepared, TrainOptions, fit, fit_setup
from flint_cli.features.fit.head import refit_head
from flint_cli.features.fit.job import Job, Setup, build_model
from flint_cli.features.fit.resuming import begun_with
from flint_cli.features.fit.sample import FRESH_IMAGES, sample_sizes, stratified_order, why_grow
from flint_cli.features.fit.start import start_from_clusters
from flint_cli.features.fit.tap_cache import TapCache
from flint_cli.run.predictions import Predictions, renumbered
from flint_cli.run.run import Run
from flint_cli.support.distributed import from_rank_zero
from flint_cli.support.progress import log


def posthoc(job: Job, options: TrainOptions) -> Run | None:
    return fit(job, options, partial(_prepare, job.recipe.interpreter.attributes))


def interpret(setup: Setup, folder: Path) -> None:
    """Fit a ready `setup`, with its recipe's number of attributes, in a folder that is already claimed."""
    fit_setup(setup, folder, partial(_prepare, setup.recipe.interpreter.attributes))


def _prepare(attributes: int | None, setup: Setup, scratch: Path | None) -> Iterator[Prepared]:
    """Fits to ever larger samples, until more images would not help. A checkpoint's sample is the first fitted to."""
    count = len(setup.train)
    sizes = sample_sizes(setup.recipe, setup.manifest)
    begun = setup.manifest.data.fitted or 0
    order = np.arange(count) if sizes[0] == count else stratified_order(setup.train.samples.labels, setup.recipe.seed)
    cache = None
    warnings = None
    for size in sizes:
        sample = setup.train if sizes[0] == count else setup.train.subset(order[:size])
        if size < count:
            log.info(f"Fitting to a sample of {size:,} of the {count:,} training images.")
        cache = TapCache(setup.model, sample, setup.recipe, scratch, cache)
        if warnings is None:
            warnings = _check_classifier(setup, sample, cache.predicted[:size])
        if size < begun:
            continue
        setup.manifest.data.fitted = size
        # Rounding could find one cluster more than the checkpoint has.
        wanted = begun_with(scratch)[0].interpreter.attributes if size == begun and scratch else attributes
        started = _started(setup, cache, from_rank_zero(wanted), is_first=size == sizes[0])
        yield Prepared(started, Feed(sample, started.recipe, cache), partial(_readings, cache, order), warnings)
        if started.model.bias is not None:
            refit_head(started.model, cache)
        if size == sizes[-1]:
            return
        fresh = setup.train.subset(order[size : size + FRESH_IMAGES])
        reason = from_rank_zero(why_grow(started.model, cache, fresh, setup.model.has_maps))
        if not reason:
            return
        log.info(f"The sample grows, as {reason}.")


def _started(setup: Setup, cache: TapCache, attributes: int | None, is_first: bool) -> Setup:
    """`setup` with an interpreter that is ready to be trained on `cache`."""
    if not is_first:
        torch.manual_seed(setup.recipe.seed)
        cache.model = build_model(setup.recipe, setup.model.predictor, setup.train, len(setup.manifest.classes))
        setup = replace(setup, model=cache.model)
    return start_from_clusters(setup, cache, attributes) if setup.model.has_maps else setup


def _readings(cache: TapCache, order: np.ndarray, description: str) -> Iterator[Predictions]:
    return (renumbered(part, torch.from_numpy(order)) for part in cache.readings(description))


def _check_classifier(setup: Setup, sample: ImageSet, predicted: Tensor) -> list[str]:
    """Warnings from f's classes (N,) for a `sample` of the training images."""
    labels = sample.labels.cpu()
    warnings = []
    if sample.samples.labelled:
        which = (
            "the training images" if len(sample) == len(setup.train) else "that sample, which evens out the classes,"
        )
        log.info(f"The predictor's accuracy on {which} is {(predicted == labels).float().mean():.1%}.")
        warnings = accuracy_warnings(predicted, labels, setup.manifest.classes, setup.doubts_order)
    if setup.manifest.data.held_out:
        warnings.append("The test images were held out here; the predictor may have trained on them.")
    for warning in warnings:
        log.warning(warning)
    return warnings
