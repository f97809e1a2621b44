"""From a recipe's model settings to a predictor that runs, with its preprocessing."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from flint_cli.classifiers import sources
from flint_cli.classifiers.checkpoints import read_weights
from flint_cli.classifiers.predictor import Predictor
from flint_cli.classifiers.processors import describe_transform
from flint_cli.classifiers.source import Classifier, ModelRequest
from flint_cli.classifiers.taps import listening
from flint_cli.config.data import Data
from flint_cli.config.recipe import Recipe
from flint_cli.data.appearance import common_size
from flint_cli.data.images import Preprocessing
from flint_cli.data.samples import Samples, sample_indices
from flint_cli.data.tensors import Transform, Transformed
from flint_cli.features.fit.job import Job
from flint_cli.run.format import MANIFEST
from flint_cli.run.run import Run
from flint_cli.support.devices import is_out_of_memory
from flint_cli.support.errors import InputError
from flint_cli.support.files import Json

# The settings that say how a file is read, before any resizing.
READING = ("range", "background", "extra_bands", "exif")
TRANSFORM_IMAGES = 16


@dataclass(frozen=True, kw_only=True)
class EarlierClassifier(Classifier):
    """A run's. It goes by the name of its first source, so that a new run does not depend on the old one's folder."""

    run: Run


def load_classifier(
    recipe: Recipe, trusted: bool, module: nn.Module | None = None, pretrained: bool = True, frozen: bool = True
) -> Classifier:
    """Without `pretrained`, a hub model with no weights file is left untrained and no weights are downloaded."""
    request = _request(recipe, trusted=trusted, module=module, pretrained=pretrained, frozen=frozen)
    request = replace(request, size=recipe.data.size, classes=recipe.data.classes if pretrained else None)
    return sources.load(request, _from_run if Path(request.name, MANIFEST).is_file() and request.name else None)


def _from_run(request: ModelRequest) -> Classifier:
    run = Run(Path(request.name), torch.device("cpu"), trusted=request.trusted)
    classifier = run.classifier()
    assert classifier.net is not None
    request.fill(classifier.net).requires_grad_(True)
    classifier = replace(classifier, expects=vars(run.manifest.preprocessing), task=run.recipe.model.task)
    return EarlierClassifier(**vars(replace(classifier, classes=None, mean_warning=None)), run=run)


def build_for_data(recipe: Recipe, preprocessing: Preprocessing, outputs: int) -> nn.Module:
    """The network of a source that had to wait for the data."""
    if not outputs:
        raise InputError("A built-in model needs its classes. Name them with --classes.")
    net = sources.load(_request(recipe, size=preprocessing.size, channels=preprocessing.channels, outputs=outputs)).net
    assert net is not None
    return net


def resolve_preprocessing(
    settings: Data, classifier: Classifier, shapes: Counter[tuple[int, int, int]], assumed: Preprocessing | None = None
) -> Preprocessing:
    """The recipe's settings, else the model's own, else what the images' `shapes` (height, width, channels) suggest.

    Where a transform is `assumed`, the settings only change how files are read.
    """
    given = settings.model_dump(include=set(Preprocessing.__dataclass_fields__), exclude_unset=True, exclude_none=True)
    if isinstance(assumed, Transformed):
        return replace(assumed, **{key: given[key] for key in READING if key in given})
    expects = classifier.expects
    chosen: Json = {key: value for key, value in expects.items() if value is not None}
    if settings.crop:
        chosen["resize"] = "crop"
    elif settings.resize in ("squash", "letterbox"):
        chosen["crop"] = 1.0
    chosen |= given
    chosen["size"] = tuple(chosen.get("size") or common_size(shapes))
    channels = chosen.setdefault("channels", max((shape[2] for shape in shapes), default=3))
    if channels not in (1, 3):
        raise InputError(f"The model takes {channels} channels; flint reads grey and RGB images.")
    if settings.channel_order:
        chosen["bgr"] = settings.channel_order == "bgr" and channels == 3
    for key in {"mean", "std"} & set(chosen):
        values = tuple(chosen[key])
        if len(values) > channels and key in given:
            raise InputError(f"data.{key} has {len(values)} values, but the model takes one channel.")
        # Code that reads images as BGR lists its normalisation in that order, even where it is copied from RGB's.
        if settings.channel_order == "bgr" and (key in given or not expects.get("bgr")):
            values = values[::-1]
        chosen[key] = (sum(values) / len(values),) if len(values) > channels else values
    chosen["padding"] = tuple(chosen.get("padding", (0,)))
    return Preprocessing(**chosen)


def transformed(job: Job, classifier: Classifier, samples: Samples) -> Transformed:
    """The preprocessing for `data.transform`. Files are read as `Image.open(path).convert("RGB")` reads them."""
    settings = job.recipe.data
    assert settings.transform
    if job.images:
        raise InputError("A Dataset's tensors are the model's input already. Drop `transform`, or pass the folder.")
    usual: Json = {"background": "drop", "exif": False}
    if isinstance(classifier, EarlierClassifier):
        usual = {key: classifier.expects[key] for key in READING}
    given = settings.model_dump(include=set(READING), exclude_unset=True, exclude_none=True)
    reading = Preprocessing((1, 1), classifier.expects.get("channels") or settings.channels or 3, **(usual | given))
    images = []
    for item in samples.images[samples.rows[sample_indices(len(samples), TRANSFORM_IMAGES, 0)]]:
        with suppress(InputError):
            images.append(reading.open(item) if samples.are_files else Image.fromarray(item.squeeze()))
    if not images:
        raise InputError(f"None of the images that were tried in {samples.origin} can be read.")
    return describe_transform(Transform.load(settings.transform, job.trusts_transform), reading, images)


@torch.no_grad()
def first_pass(net: nn.Module, preprocessing: Preprocessing, pixels: Tensor) -> tuple[Predictor, Any, list[Tensor]]:
    """Wrap `net` and run it on `pixels` (N, C, H, W), in eval mode.

    Returns the wrapper, the model's output, and the flat outputs (N, width) of its dense layers.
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
                return predictor, predictor.run(pixels), dense
        except Exception as error:  # Users' code can raise anything.
            if is_out_of_memory(error) or isinstance(error, InputError):
                raise
            fault = f"{type(error).__name__}: {error}"
    # Some operators, such as adaptive pooling to a size that does not divide its input, are missing on MPS.
    elsewhere = "" if pixels.device.type == "cpu" else ", or try --device cpu"
    raise InputError(
        f"The model fails on input shaped {list(pixels.shape[1:])} ({fault}). "
        f"Check data.size and data.channels{elsewhere}."
    )


def _request(recipe: Recipe, **details: Any) -> ModelRequest:
    settings = recipe.model
    is_timm = (settings.name or "").startswith("timm:")
    state = read_weights(Path(settings.weights), settings.weight_set, is_timm) if settings.weights else None
    return ModelRequest(settings, state, str(settings.weights), **details)
