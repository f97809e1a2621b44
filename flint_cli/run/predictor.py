"""The predictor of a stored run, built again from its record."""

import copy
from pathlib import Path

from torch import nn

from flint_cli.classifiers.builtin import build_builtin
from flint_cli.classifiers.checkpoints import State
from flint_cli.classifiers.hubs import build_hub_model
from flint_cli.classifiers.predictor import Predictor
from flint_cli.classifiers.user_code import build_from_file
from flint_cli.config.model_names import anchor_model_name, kind_of
from flint_cli.run.format import WEIGHTS
from flint_cli.run.manifest import Manifest
from flint_cli.support.errors import InputError

NET_PREFIX = "predictor.net."


def rebuild_predictor(
    folder: Path, manifest: Manifest, state: State, source: str | nn.Module | None, trusted: bool
) -> Predictor:
    """A frozen predictor that the run's `state` fits. `source` stands in for the code that the run names."""
    net = _net(folder, manifest, state, source, trusted)
    predictor = Predictor(net, manifest.preprocessing, manifest.model.channels_last)
    predictor.scores = manifest.model.scores
    predictor.taps = manifest.taps
    predictor.freeze()
    return predictor


def _net(folder: Path, manifest: Manifest, state: State, source: str | nn.Module | None, trusted: bool) -> nn.Module:
    record = manifest.model
    kind = kind_of(record.name)
    if isinstance(source, nn.Module):
        return copy.deepcopy(source)
    if source:
        return build_from_file(anchor_model_name(source, Path.cwd()), trusted=True)
    if kind == "file":
        return build_from_file(record.name, trusted)
    if kind == "built-in":
        shape = (manifest.preprocessing.channels, *manifest.preprocessing.size)
        return build_builtin(record.name, record.stages, shape, record.outputs)
    if kind in ("torchvision", "timm"):
        own = {key.removeprefix(NET_PREFIX): value for key, value in state.items() if key.startswith(NET_PREFIX)}
        return build_hub_model(record.name, own, str(folder / WEIGHTS))[0]
    raise InputError(f"{folder} was fitted to a module in memory. Say what builds it: --model FILE.py:FUNCTION.")
