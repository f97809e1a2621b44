"""Training a classifier and its interpreter together."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from flint_cli.features.fit.feed import Feed
from flint_cli.features.fit.fitting import Prepared, TrainOptions, fit
from flint_cli.features.fit.job import Job, Setup
from flint_cli.run.predictions import read_images
from flint_cli.run.run import Run


def train(job: Job, options: TrainOptions) -> Run | None:
    return fit(job, options, _prepare)


def _prepare(setup: Setup, scratch: Path | None) -> Iterator[Prepared]:
    yield Prepared(setup, Feed(setup.train, setup.recipe), partial(read_images, setup.model, setup.train))
