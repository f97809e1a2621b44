"""The predictor of a stored run, built again from its record."""

from dataclasses import replace
from pathlib import Path

from torch import nn

from flint_cli.classifiers import sources
from flint_cli.classifiers.checkpoints import State
from flint_cli.classifiers.predictor import Predictor
from flint_cli.classifiers.source import Classifier, Request
from flint_cli.config.model import Model
from flint_cli.config.model_names import IN_MEMORY, anchor_model_name
from flint_cli.run.format import WEIGHTS
from flint_cli.run.manifest import Manifest
from flint_cli.support.errors import listing
from flint_cli.support.progress import log

NET_PREFIX = "predictor.net."


def rebuild_predictor(
    folder: Path, manifest: Manifest, state: State, source: str | nn.Module | None, trusted: bool
) -> Predictor:
    """A frozen predictor that holds the run's `state`. `source` stands in for the code that the run names."""
    net = rebuild_classifier(folder, manifest, state, source, trusted).net
    assert net is not None
    predictor = Predictor(net, manifest.preprocessing, manifest.model.channels_last, manifest.model.bgr)
    predictor.scores = manifest.model.scores
    predictor.taps = manifest.taps
    predictor.freeze()
    return predictor


def rebuild_classifier(
    folder: Path, manifest: Manifest, state: State, source: str | nn.Module | None, trusted: bool
) -> Classifier:
    """The same, as its source gives it."""
    record = manifest.model
    name = record.name
    if isinstance(source, nn.Module):
        name = IN_MEMORY
    elif source:
        name = anchor_model_name(source, Path.cwd())
    request = Request(
        Model(name=name, stages=record.stages),
        state={key.removeprefix(NET_PREFIX): value for key, value in state.items() if key.startswith(NET_PREFIX)},
        origin=str(folder / WEIGHTS),
        trusted=trusted or source is not None,
        module=source if isinstance(source, nn.Module) else None,
        size=manifest.preprocessing.size,
        channels=manifest.preprocessing.channels,
        outputs=record.outputs,
        notes=record.notes,
    )
    classifier = sources.load(request)
    if files := record.changed_files(classifier.code):
        log.warning(
            f"The model's code has changed since {folder} was made ({listing(files, 3)}). If the model now computes "
            "something else, the run's attributes and figures are not about it: restore the code, or fit again."
        )
    return replace(classifier, expects=manifest.preprocessing, bgr=record.bgr)
