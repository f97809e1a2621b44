"""torchvision's classifiers, as `torchvision:NAME` or `torchvision:NAME.VERSION`."""

import re
from dataclasses import replace
from typing import Any

from torch import nn

from flint_cli.classifiers.checkpoints import State
from flint_cli.classifiers.fine_tuned import fill_fine_tuned, hub_errors, replace_head, trained_size
from flint_cli.classifiers.source import Classifier, Expected, Request, Source
from flint_cli.support.errors import InputError, suggestion
from flint_cli.support.files import Json

PREFIX = "torchvision:"
RESCALING = ("googlenet", "inception_v3")


def _load(request: Request) -> Classifier:
    from torchvision import models

    model, _, version = request.name.removeprefix(PREFIX).partition(".")
    weights = _weights(model, version)
    steps = weights.transforms()
    size = (steps.crop_size[0], steps.crop_size[0])
    state = _current_names(request.state) if request.state else None
    notes = _rescaling(request, model)
    options = notes | ({"weights": weights, "progress": False} if request.downloads else {})
    if model in RESCALING and not request.downloads:
        options |= {"aux_logits": any("aux" in key.lower() for key in state or ()), "init_weights": False}
    if model.startswith("vit_"):
        patch = int(model.rpartition("_")[2])
        size = trained_size(state, size, tokens=(size[0] // patch) ** 2 + 1)
        options["image_size"] = size[0]
    with hub_errors(request.name):
        net: nn.Module = models.get_model(model, **options)
    if state:
        notes |= fill_fine_tuned(net, replace(request, state=state))
    expects = Expected(
        size=size,
        channels=Expected.of_stem(net).channels,
        resize="crop",
        crop=steps.crop_size[0] / steps.resize_size[0],
        interpolation=steps.interpolation.value,
        mean=tuple(steps.mean),
        std=tuple(steps.std),
    )
    # Fine-tuning from torchvision's own weights leaves the option on.
    is_guessed = model in RESCALING and request.settings.weights and request.settings.transform_input is None
    guesses = {"transform_input": [True, False]} if is_guessed else {}
    return Classifier(request.name, net, expects, notes=notes, new_head=replace_head, guesses=guesses)


def _weights(model: str, version: str) -> Any:
    from torchvision import models

    known = models.list_models(models)
    if model not in known:
        quantised = "Quantised models cannot be explained. " if model.startswith("quantized_") else ""
        raise InputError(f"torchvision has no classifier '{model}'. {quantised}{suggestion(model, known)}")
    versions = models.get_model_weights(model).__members__
    if version and version not in versions:
        raise InputError(f"torchvision's {model} has no weights '{version}'. {suggestion(version, versions)}")
    return versions[version or "DEFAULT"]


def _rescaling(request: Request, model: str) -> Json:
    """GoogLeNet and Inception can rescale their input themselves, and weights do not record whether they did."""
    if model not in RESCALING:
        return {}
    stated = request.notes.get("transform_input", request.settings.transform_input)
    return {"transform_input": stated is not False}


def _current_names(state: State) -> State:
    """torchvision's own DenseNet and ViT files name some layers otherwise than its models do."""

    def renamed(key: str) -> str:
        key = re.sub(r"(denselayer\d+\.\w+)\.(\d)\.", r"\1\2.", key)
        return key.replace(".mlp.linear_1.", ".mlp.0.").replace(".mlp.linear_2.", ".mlp.3.")

    return {renamed(key): value for key, value in state.items()}


SOURCE = Source(f"{PREFIX}NAME", lambda name: name.startswith(PREFIX), _load)
