"""timm's classifiers, as `timm:NAME`, `timm:hf-hub:OWNER/NAME`, or a folder that timm saved."""

from functools import partial
from pathlib import Path
from typing import Any

import timm
from timm.models import _hub
from torch import nn

from flint_cli.classifiers.checkpoints import own_keys
from flint_cli.classifiers.fine_tuned import fill_fine_tuned, misfits, position_tokens, replace_head, trained_size
from flint_cli.classifiers.source import Classifier, ModelRequest, hub_errors, stem_channels
from flint_cli.data.images import Preprocessing
from flint_cli.support.errors import InputError, suggestion
from flint_cli.support.files import Json

PREFIX = "timm:"
FOLDER = "local-dir:"
CROP_MODES = {"crop": "center", "squash": "squash", "letterbox": "border"}


def load(request: ModelRequest) -> Classifier:
    model = request.name.removeprefix(PREFIX) if request.name.startswith(PREFIX) else FOLDER + request.name
    if ":" not in model and not timm.is_model(model):
        raise InputError(f"timm has no model '{model}'. {suggestion(model, timm.list_models())}")
    with hub_errors(request.name):
        notes = request.notes or _hub_notes(model)
        # A run holds a hub model's description, so that it reopens offline.
        net = _create(request, request.notes.get("architecture", model), request.notes.get("arguments", {}))
        config = timm.data.resolve_model_data_config(net)
        size = tuple(config["input_size"][1:])
        wanted = request.size or trained_size(request.state, size, position_tokens(net.state_dict()))
        if wanted != size and net.pretrained_cfg.get("fixed_input_size") and not request.notes:
            resized = _create(request, model, {"img_size": wanted})
            # Weights made for the usual size may still suit a model that adapts to its input.
            if len(misfits(resized, request.state)) <= len(misfits(net, request.state)):
                net = resized
                size = wanted
                notes["arguments"] = notes.get("arguments", {}) | {"img_size": list(size)}
    if request.state:
        # timm builds no head for weights pretrained without labels, such as DINOv2's, but a fine-tuned file has one.
        head = f"{net.pretrained_cfg.get('classifier')}."
        if net.num_classes == 0 and any(key.startswith(head) for key in own_keys(request.state, net, quiet=True)):
            net.reset_classifier(2)  # The weights then give it its size.
        notes = notes | fill_fine_tuned(net, request)
    names = net.pretrained_cfg.get("label_names")
    return Classifier(
        PREFIX + notes["architecture"] if model.startswith(FOLDER) else request.name,
        net,
        _expected(config, size, net),
        classes=names if isinstance(names, list) and len(names) == net.num_classes else None,
        notes=notes,
        has_own_input=request.downloads and not model.startswith(FOLDER),
        headless=net.num_classes == 0,
        new_head=_new_head,
        save=None if "head" in notes else partial(_save, notes.get("arguments", {})),
    )


def _create(request: ModelRequest, model: str, arguments: Json) -> Any:
    tupled: Json = {key: tuple(value) if isinstance(value, list) else value for key, value in arguments.items()}
    return timm.create_model(model, pretrained=request.downloads, **tupled)


def _hub_notes(model: str) -> Json:
    if ":" not in model:
        return {}
    read: Any = _hub.load_model_config_from_path if model.startswith(FOLDER) else timm.models.load_model_config_from_hf
    config, architecture, arguments = read(model.partition(":")[2])
    headless = {"num_classes": 0} if config.get("num_classes") == 0 else {}
    return {"architecture": architecture, "arguments": arguments | headless}


def _expected(config: Json, size: tuple[int, int], net: nn.Module) -> Json:
    resize = next((ours for ours, theirs in CROP_MODES.items() if theirs == config["crop_mode"]), "crop")
    padding = tuple(round(255 * value) for value in config["mean"]) if resize == "letterbox" else (0,)
    mean, std = tuple(config["mean"]), tuple(config["std"])
    steps = Preprocessing(size, stem_channels(net) or 3, resize, config["crop_pct"], config["interpolation"], mean, std)
    return vars(steps) | {"padding": padding}


def _new_head(net: Any, classes: int) -> None:
    if not hasattr(net, "reset_classifier"):
        replace_head(net, classes)
    elif net.num_classes != classes:
        net.reset_classifier(classes)


def _save(arguments: Json, net: Any, folder: Path, steps: Preprocessing, classes: list[str]) -> None:
    kept = {key: value for key, value in net.pretrained_cfg.items() if not key.startswith("test_")}
    net.pretrained_cfg = kept | {
        "input_size": (steps.channels, *steps.size),
        "crop_mode": CROP_MODES[steps.resize],
        "crop_pct": steps.crop,
        "interpolation": steps.interpolation,
        "mean": (steps.mean * 3)[: steps.channels],
        "std": (steps.std * 3)[: steps.channels],
    }
    config = {"num_classes": net.num_classes, "label_names": classes if len(classes) == net.num_classes else None}
    arguments = {key: value for key, value in arguments.items() if key != "num_classes"}
    _hub.save_for_hf(net, str(folder), model_config=config, model_args=arguments, safe_serialization=True)
