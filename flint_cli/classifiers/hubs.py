"""Models from torchvision and timm, with their own preprocessing."""

import re
from typing import Any

import torch
from torch import nn

from flint_cli.classifiers.checkpoints import State, load_strictly, strip_prefix
from flint_cli.support.errors import InputError, suggestion
from flint_cli.support.progress import log


def build_hub_model(
    name: str, state: State | None, origin: str, pretrained: bool = True
) -> tuple[nn.Module, dict[str, Any]]:
    """The model, with `state` or else its pretrained weights, and the `data` settings that it expects."""
    hub, _, model = name.partition(":")
    try:
        net, expects = (_torchvision if hub == "torchvision" else _timm)(model, state, pretrained and state is None)
    except InputError:
        raise
    except Exception as error:  # Each hub client has its own family of network errors.
        raise InputError(f"Cannot load {name} ({error}). Pass local weights with --weights FILE.") from None
    if state is not None:
        state = strip_prefix(_current_names(state) if hub == "torchvision" else state, net)
        _add_missing_head(net, state)
        _resize_ends(net, state)
        load_strictly(net, state, origin)
    stem = next((module for module in net.modules() if isinstance(module, nn.Conv2d)), None)
    expects["channels"] = stem.in_channels if stem else 3
    return net, expects


def replace_head(net: nn.Module, classes: int) -> None:
    """Give a hub model a fresh last layer with `classes` outputs, unless it has that many."""
    if hasattr(net, "reset_classifier"):
        hub_net: Any = net
        if hub_net.num_classes != classes:
            hub_net.reset_classifier(classes)
        return
    head = [module for module in net.modules() if isinstance(module, nn.Linear | nn.Conv2d)][-1]
    if len(head.weight) != classes:
        _reshape(head, torch.Size([classes, *head.weight.shape[1:]]))


def _torchvision(model: str, state: State | None, download: bool) -> tuple[nn.Module, dict[str, Any]]:
    from torchvision import models

    model, _, version = model.partition(".")
    known = models.list_models(models)
    if model not in known:
        raise InputError(f"torchvision has no classifier '{model}'. {suggestion(model, known)}")
    versions = models.get_model_weights(model).__members__
    if version and version not in versions:
        raise InputError(f"torchvision's {model} has no weights '{version}'. {suggestion(version, versions)}")
    weights = versions[version or "DEFAULT"]
    options: dict[str, Any] = {"weights": weights, "progress": False} if download else {}
    if not download and model in ("googlenet", "inception_v3"):
        # Their pretrained weights switch these on, so fine-tuned ones expect them too.
        auxiliary = any("aux" in key.lower() for key in state or ())
        options = {"transform_input": True, "aux_logits": auxiliary, "init_weights": False}
    steps = weights.transforms()
    size, resized = steps.crop_size[0], steps.resize_size[0]
    if model.startswith("vit_"):
        options["image_size"] = size
    expects = _expects((size, size), "crop", size / resized, steps.interpolation.value, steps.mean, steps.std)
    return models.get_model(model, **options), expects


def _timm(model: str, state: State | None, download: bool) -> tuple[nn.Module, dict[str, Any]]:
    try:
        import timm
    except ImportError:
        raise InputError(f"timm:{model} needs the timm package. Run: pip install timm") from None
    if not timm.is_model(model):
        raise InputError(f"timm has no model '{model}'. {suggestion(model, timm.list_models())}")
    net = timm.create_model(model, pretrained=download)
    config = timm.data.resolve_model_data_config(net)
    size, crop = config["input_size"][1:], min(config["crop_pct"], 1.0)
    if config["crop_mode"] == "border" or config["crop_pct"] > 1:
        log.warning(f"timm pads the images of {model}; flint crops them, so its outputs will differ from timm's.")
    resize = "squash" if config["crop_mode"] == "squash" else "crop"
    return net, _expects(size, resize, crop, config["interpolation"], config["mean"], config["std"])


def _expects(size: Any, resize: str, crop: float, interpolation: str, mean: Any, std: Any) -> dict[str, Any]:
    return {"size": size, "resize": resize, "crop": crop, "interpolation": interpolation, "mean": mean, "std": std}


def _current_names(state: State) -> State:
    """torchvision's own DenseNet and ViT files name some layers otherwise than its models do."""

    def renamed(key: str) -> str:
        key = re.sub(r"(denselayer\d+\.\w+)\.(\d)\.", r"\1\2.", key)
        return key.replace(".mlp.linear_1.", ".mlp.0.").replace(".mlp.linear_2.", ".mlp.3.")

    return {renamed(key): value for key, value in state.items()}


def _add_missing_head(net: Any, state: State) -> None:
    """timm builds no head for weights pretrained without labels, such as DINOv2's, but a fine-tuned file has one."""
    if getattr(net, "num_classes", None) != 0:
        return
    weight = state.get(f"{net.pretrained_cfg.get('classifier')}.weight")
    if weight is not None:
        net.reset_classifier(len(weight))


def _resize_ends(net: nn.Module, state: State) -> None:
    """Size the stem's inputs and the heads' outputs from a fine-tuned checkpoint."""
    layers = [(name, layer) for name, layer in net.named_modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    outputs = len(layers[-1][1].weight)
    for name, layer in layers:
        have, saved = layer.weight.shape, state.get(f"{name}.weight", layer.weight).shape
        is_head = have[0] == outputs and have[1:] == saved[1:]
        # Several convolutions can read the image, as in RepVGG.
        is_stem = have[1] == 3 and have[0] == saved[0] and have[2:] == saved[2:]
        if have != saved and (is_head or is_stem):
            _reshape(layer, saved)
            if is_head and hasattr(net, "num_classes"):
                net.num_classes = saved[0]  # type: ignore[assignment]


def _reshape(layer: nn.Linear | nn.Conv2d, shape: torch.Size) -> None:
    layer.weight = nn.Parameter(torch.empty(shape))
    if layer.bias is not None:
        layer.bias = nn.Parameter(torch.empty(shape[0]))
    if isinstance(layer, nn.Linear):
        layer.out_features, layer.in_features = shape
    else:
        layer.out_channels, layer.in_channels = shape[:2]
    layer.reset_parameters()
