"""A run folder as a source of classifiers. It stands apart from the other sources because it opens runs."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch

from flint_cli.classifiers.source import Classifier, Request, Source
from flint_cli.config.recipe import Recipe
from flint_cli.run.format import MANIFEST
from flint_cli.run.manifest import Manifest
from flint_cli.run.run import Run


@dataclass(frozen=True, kw_only=True)
class EarlierClassifier(Classifier):
    """It goes by the name of its first source, so that a new run does not depend on the old one's folder."""

    manifest: Manifest
    recipe: Recipe


def _load(request: Request) -> Classifier:
    folder = Path(request.name)
    run = Run(folder, torch.device("cpu"), trusted=request.trusted)
    manifest = run.manifest
    classifier = run.classifier()
    assert classifier.net is not None
    request.fill(classifier.net).requires_grad_(True)
    classifier = replace(classifier, classes=None, mean_warning=None, task=run.recipe.model.task)
    return EarlierClassifier(**vars(classifier), manifest=manifest, recipe=run.recipe)


SOURCE = Source("a run folder", lambda name: (Path(name) / MANIFEST).is_file(), _load)
