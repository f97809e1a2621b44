"""Fitting an interpreter to a frozen classifier."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from flint_cli.engine.fitting import Prepared, TrainOptions, fit, fit_setup
from flint_cli.engine.pool import finite_or_named
from flint_cli.run.run import Run
from flint_cli.support.progress import log
from flint_cli.training.accuracy import accuracy_warnings
from flint_cli.training.feed import Feed
from flint_cli.training.setup import Job, Setup
from flint_cli.training.start import start_from_clusters, starts_from_clusters
from flint_cli.training.tap_cache import TapCache


def posthoc(job: Job, options: TrainOptions) -> Run | None:
    return fit(job, options, partial(_prepare, job.recipe.interpreter.attributes))


def interpret(setup: Setup, folder: Path) -> None:
    """Fit a ready `setup`, with its recipe's number of attributes, in a folder that is already claimed."""
    fit_setup(setup, folder, partial(_prepare, setup.recipe.interpreter.attributes))


@contextmanager
def _prepare(attributes: int | None, setup: Setup, scratch: Path | None) -> Iterator[Prepared]:
    with closing(TapCache(setup.model, setup.train, setup.recipe, scratch)) as cache:
        finite_or_named(cache.is_finite, torch.arange(len(setup.train)), setup.train)
        warnings = _check_classifier(setup, cache.predicted[: len(setup.train)])
        if starts_from_clusters(setup):
            setup = start_from_clusters(setup, cache, attributes)
        yield Prepared(setup, Feed(setup.train, setup.recipe, cache), cache.readings, warnings)


def _check_classifier(setup: Setup, predicted: Tensor) -> list[str]:
    """Warnings from f's classes (N,) for the training images."""
    labels = setup.train.labels.cpu()
    warnings = []
    if setup.train.samples.labelled:
        log.info(f"The predictor's accuracy on the training images is {(predicted == labels).float().mean():.1%}.")
        warnings = accuracy_warnings(predicted, labels, setup.manifest.classes)
    if setup.manifest.data.held_out:
        warnings.append("The test images were held out here; the predictor may have trained on them.")
    for warning in warnings:
        log.warning(warning)
    return warnings
