"""The predictor of a stored run, built again from its record."""

from dataclasses import replace
from pathlib import Path

from torch import nn

from flint_cli.classifiers import sources
from flint_cli.classifiers.answers import are_same, check_repeatable, made_up_images, signature
from flint_cli.classifiers.checkpoints import State
from flint_cli.classifiers.predictor import Predictor
from flint_cli.classifiers.renaming import current_layer
from flint_cli.classifiers.source import Classifier, Request
from flint_cli.config.model import Model
from flint_cli.config.model_names import IN_MEMORY
from flint_cli.config.paths import anchored_at, convert_name
from flint_cli.data.images import Preprocessing
from flint_cli.run.format import SIGNATURE, WEIGHTS
from flint_cli.run.manifest import Manifest
from flint_cli.support.errors import InputError
from flint_cli.support.tensor_files import read_tensor

NET_PREFIX = "predictor.net."


def rebuild_predictor(
    folder: Path, manifest: Manifest, state: State, source: str | nn.Module | None, trusted: bool
) -> Predictor:
    """A frozen predictor that holds the run's `state`. `source` stands in for the code that the run names."""
    classifier = rebuild_classifier(folder, manifest, state, source, trusted)
    assert classifier.net is not None
    predictor = Predictor(classifier.net, manifest.preprocessing, manifest.model.channels_last)
    predictor.scores = manifest.model.scores
    predictor.taps = [replace(tap, name=current_layer(tap.name, classifier.renamed)) for tap in manifest.taps]
    predictor.freeze()
    return predictor


def check_same_answers(folder: Path, predictor: Predictor, preprocessing: Preprocessing) -> None:
    """Stop if the rebuilt classifier is not the one that the run is about."""
    if not (folder / SIGNATURE).exists():
        check_repeatable(predictor, made_up_images(predictor, preprocessing))
    elif not are_same(read_tensor(folder / SIGNATURE, "logits"), signature(predictor, preprocessing)):
        raise InputError(
            f"The model no longer gives the answers that it gave when {folder} was made, so its code, its library "
            "or the run's files have changed. Restore them, or repeat the command that made the run with another --out."
        )


def rebuild_classifier(
    folder: Path, manifest: Manifest, state: State, source: str | nn.Module | None, trusted: bool
) -> Classifier:
    """The same, as its source gives it."""
    record = manifest.model
    request = Request(
        Model(name=model_name(manifest, source), stages=record.stages),
        state={key.removeprefix(NET_PREFIX): value for key, value in state.items() if key.startswith(NET_PREFIX)},
        origin=str(folder / WEIGHTS),
        trusted=trusted or source is not None,
        module=source if isinstance(source, nn.Module) else None,
        size=manifest.preprocessing.size,
        channels=manifest.preprocessing.channels,
        outputs=record.outputs,
        notes=record.notes,
    )
    return replace(sources.load(request), expects=manifest.preprocessing)


def model_name(manifest: Manifest, source: str | nn.Module | None) -> str:
    if isinstance(source, nn.Module):
        return IN_MEMORY
    return convert_name(source, anchored_at(Path.cwd())) if source else manifest.model.name
