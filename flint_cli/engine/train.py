"""Training a classifier and its interpreter together."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from flint_cli.engine.fitting import Prepared, TrainOptions, fit
from flint_cli.run.readout import read_images
from flint_cli.run.run import Run
from flint_cli.training.feed import Feed
from flint_cli.training.setup import Job, Setup


def train(job: Job, options: TrainOptions) -> Run | None:
    return fit(job, options, _prepare)


def _prepare(setup: Setup, scratch: Path | None) -> Iterator[Prepared]:
    yield Prepared(setup, Feed(setup.train, setup.recipe), partial(read_images, setup.model, setup.train))
