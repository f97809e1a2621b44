"""From a recipe's model settings to a predictor that runs, with its preprocessing."""

import copy
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from flint_cli.classifiers.checkpoints import load_strictly, read_weights, strip_prefix
from flint_cli.classifiers.hubs import build_hub_model
from flint_cli.classifiers.predictor import Predictor
from flint_cli.classifiers.taps import listening
from flint_cli.classifiers.user_code import build_from_file
from flint_cli.config.data import Data
from flint_cli.config.model import Model
from flint_cli.config.model_names import BUILT_IN, kind_of
from flint_cli.data.appearance import common_size
from flint_cli.data.images import Preprocessing
from flint_cli.run.format import MANIFEST
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError


@dataclass(frozen=True)
class Classifier:
    """A loaded network and the `data` settings that it expects. Built-in ones wait for the data: no `net`."""

    name: str
    net: nn.Module | None
    expects: dict[str, Any] = field(default_factory=dict)
    run: Run | None = None


def load_classifier(
    settings: Model, trusted: bool, module: nn.Module | None = None, pretrained: bool = True
) -> Classifier:
    """Without `pretrained`, a hub model with no weights file is left untrained and nothing is downloaded."""
    name = settings.name
    if not name:
        raise InputError("No model is named. Pass --model torchvision:NAME, timm:NAME, FILE.py:FUNCTION or a run.")
    kind = kind_of(name)
    if kind == "built-in":
        return Classifier(name, None)
    if kind in ("torchvision", "timm"):
        state = read_weights(Path(settings.weights)) if settings.weights else None
        return Classifier(name, *build_hub_model(name, state, str(settings.weights), pretrained))
    run = None
    if kind == "run":
        if not (Path(name) / MANIFEST).is_file():
            raise InputError(
                f"The model '{name}' is not a run folder, torchvision:NAME, timm:NAME, FILE.py:FUNCTION or one of "
                f"{', '.join(BUILT_IN)}. A weights file goes after --weights, with its architecture after --model."
            )
        run = Run(Path(name), torch.device("cpu"), trusted=trusted)
        net = run.model.predictor.net.requires_grad_(True)
    elif kind == "file":
        net = build_from_file(name, trusted)
    elif module is None:
        raise InputError("This recipe was fitted to a module in memory. Name one with --model FILE.py:FUNCTION.")
    else:
        net = copy.deepcopy(module)
    apply_weights(net, settings)
    if run:
        return Classifier(run.manifest.model.name, net, asdict(run.preprocessing), run)
    stem = next((layer for layer in net.modules() if isinstance(layer, nn.Conv2d)), None)
    return Classifier(name, net, {"channels": stem.in_channels} if stem and stem.in_channels in (1, 3) else {})


def apply_weights(net: nn.Module, settings: Model) -> None:
    if settings.weights:
        load_strictly(net, strip_prefix(read_weights(Path(settings.weights)), net), settings.weights)


def resolve_preprocessing(
    settings: Data, expects: dict[str, Any], shapes: Counter[tuple[int, int, int]]
) -> Preprocessing:
    """The recipe's settings, else the model's own, else what the images' `shapes` suggest."""
    given = settings.model_dump(include=set(Preprocessing.__dataclass_fields__), exclude_defaults=True)
    implied = {"resize": "crop"} if settings.crop else {"crop": 1.0} if settings.resize == "squash" else {}
    chosen: dict[str, Any] = expects | implied | given
    chosen["size"] = tuple(chosen.get("size") or common_size(shapes))
    channels = chosen.setdefault("channels", max((shape[2] for shape in shapes), default=3))
    if channels not in (1, 3):
        raise InputError(f"The model takes {channels} channels; flint reads grey and RGB images.")
    for key in {"mean", "std"} & set(chosen):
        values = chosen[key] = tuple(chosen[key])
        if len(values) > channels:
            if key in given:
                raise InputError(f"data.{key} has {len(values)} values, but the model takes one channel.")
            chosen[key] = (sum(values) / len(values),)
    return Preprocessing(**chosen)


@torch.no_grad()
def first_pass(net: nn.Module, preprocessing: Preprocessing, pixels: Tensor) -> tuple[Predictor, Any, list[Tensor]]:
    """Wrap `net` and run it on `pixels` (N, C, H, W), in eval mode.

    Returns the wrapper, the model's output, and the flat outputs of its dense layers.
    """
    names = [name for name, layer in net.named_modules() if isinstance(layer, nn.Linear)]
    dense: list[Tensor] = []

    def note(name: str, output: Tensor) -> None:
        if output.ndim == 2:
            dense.append(output.clone())

    # Channels-last is faster, but a model that calls .view on a feature map cannot take it.
    for channels_last in (True, False):
        predictor = Predictor(net, preprocessing, channels_last).to(pixels.device).eval()
        try:
            with listening(net, names, note):
                return predictor, net(predictor.normalise(pixels)), dense
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # Users' code can raise anything.
            fault = f"{type(error).__name__}: {error}"
    raise InputError(
        f"The model fails on input shaped {list(pixels.shape[1:])} ({fault}). Check data.size and data.channels."
    )
