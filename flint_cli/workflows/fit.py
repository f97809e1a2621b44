"""A training from recipe to finished run folder, resumable at any moment."""

import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from flint_cli.engine.diagnosis import accuracy_warnings
from flint_cli.run.folders import claimed
from flint_cli.run.format import CHECKPOINT, MANIFEST, METRICS, RECIPE
from flint_cli.run.run import Run
from flint_cli.support.distributed import from_first, rank, wait_for_all
from flint_cli.support.files import write_json, write_text
from flint_cli.support.progress import log
from flint_cli.support.tensor_files import read_tensors, write_tensors
from flint_cli.support.yaml_text import dump_yaml
from flint_cli.training.feed import Feed
from flint_cli.training.loop import Trainer
from flint_cli.training.resuming import check_unchanged
from flint_cli.training.setup import Job, Setup, set_up
from flint_cli.training.tap_cache import TapCache
from flint_cli.workflows.results import store_results, write_history


def fit(job: Job, folder: Path, device: torch.device, resume: bool = False) -> dict[str, Any]:
    """Train, store the run and return its metrics. Under torchrun only the first process stores or returns any."""
    first = rank() == 0
    with ExitStack() as stack:
        if first:
            stack.enter_context(claimed(folder, resume))
        setup = set_up(job, device)
        if first and resume and any((folder / name).exists() for name in (CHECKPOINT, METRICS)):
            check_unchanged(folder, setup)
        if from_first((folder / METRICS).exists()):
            log.info(f"{folder} is already finished.")
            return Run(folder, device).metrics if first else {}
        if first:
            write_json(folder / MANIFEST, setup.manifest.model_dump(mode="json"))
            write_text(folder / RECIPE, dump_yaml(setup.recipe.model_dump(mode="json")))
        cache, warnings = None, []
        if job.posthoc:
            cache = TapCache(setup.model, setup.train, setup.recipe, folder if first else None)
            stack.enter_context(closing(cache))
            warnings = _check_classifier(setup, cache.predicted[: len(setup.train)])
        trainer = Trainer(setup.model, Feed(setup.train, setup.recipe, cache), setup.recipe)
        checkpoint = folder / CHECKPOINT
        if state := from_first(read_tensors(checkpoint) if first and checkpoint.exists() else None):
            trainer.restore(state)
            log.info(f"Resuming after epoch {len(trainer.history)}.")
        started = time.perf_counter()
        for _ in trainer.epochs():
            if first:
                write_tensors(checkpoint, trainer.state())
                write_history(folder, trainer.history)
        wait_for_all()  # No process may exit while its last exchange is still being cleared away.
        if not first:
            return {}
        seconds = time.perf_counter() - started
        metrics = store_results(folder, setup, cache, trainer.history)
        for warning in metrics["warnings"]:
            log.warning(warning)
        metrics |= {"warnings": warnings + metrics["warnings"], "classifier_warnings": warnings}
        metrics["training_seconds"] = round(seconds, 1)
        write_json(folder / METRICS, metrics)
        checkpoint.unlink()
        return metrics


def _check_classifier(setup: Setup, predicted: Tensor) -> list[str]:
    labels, warnings = setup.train.labels.cpu(), []
    if setup.train.samples.labelled:
        log.info(f"The predictor's accuracy on the training images is {(predicted == labels).float().mean():.1%}.")
        warnings = accuracy_warnings(predicted, labels, setup.manifest.classes)
    if setup.manifest.data.held_out:
        warnings.append("The test images were held out here; the predictor may have trained on them.")
    for warning in warnings:
        log.warning(warning)
    return warnings
