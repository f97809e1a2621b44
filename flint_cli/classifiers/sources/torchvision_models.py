"""torchvision's classifiers, detectors and segmenters, as `torchvision:NAME` or `torchvision:NAME.VERSION`."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

from torch import nn
from torchvision import models
from torchvision.models.detection import _utils, ssdlite
from torchvision.ops import FrozenBatchNorm2d

from flint_cli.classifiers.checkpoints import State
from flint_cli.classifiers.fine_tuned import fill_fine_tuned, misfits, replace_head, trained_size
from flint_cli.classifiers.source import Classifier, ModelRequest, hub_errors, stem_channels
from flint_cli.support.errors import InputError, suggestion
from flint_cli.support.files import Json
from flint_cli.support.progress import log

CLASSIFIERS = models.list_models(models)
DETECTORS = models.list_models(models.detection)
KNOWN = [*CLASSIFIERS, *DETECTORS, *models.list_models(models.segmentation)]
LOCATING_SIDE = 520
# These can rescale their input themselves, and weights do not record whether they did.
RESCALING = ("googlenet", "inception_v3")
# With their COCO weights, torchvision gives these an epsilon of 0 in each batch norm, which no file records.
WITHOUT_EPSILON = tuple(f"{name}_resnet50_fpn" for name in ("fasterrcnn", "keypointrcnn", "maskrcnn", "retinanet"))


def load(request: ModelRequest) -> Classifier:
    model, _, version = request.name.removeprefix("torchvision:").partition(".")
    if model not in KNOWN:
        quantised = "Quantised models cannot be explained. " if model.startswith("quantized_") else ""
        raise InputError(f"torchvision has no classifier '{model}'. {quantised}{suggestion(model, KNOWN)}")
    versions = models.get_model_weights(model).__members__
    if version and version not in versions:
        raise InputError(f"torchvision's {model} has no weights '{version}'. {suggestion(version, versions)}")
    build = _classifier if model in CLASSIFIERS else _locator
    with hub_errors(request.name):
        return build(request, model, versions[version or "DEFAULT"])


def _classifier(request: ModelRequest, model: str, weights: Any) -> Classifier:
    steps = weights.transforms()
    size = (steps.crop_size[0], steps.crop_size[0])
    state = {_current_key(key): value for key, value in (request.state or {}).items()}
    # Fine-tuning from torchvision's own weights leaves the option on.
    stated = request.notes.get("transform_input", request.settings.transform_input)
    notes: Json = {"transform_input": stated is not False} if model in RESCALING else {}
    guesses = {"transform_input": [True, False]} if notes and request.settings.weights and stated is None else {}
    options = notes | ({"weights": weights, "progress": False} if request.downloads else {})
    if model in RESCALING and not request.downloads:
        options |= {"aux_logits": any("aux" in key.lower() for key in state), "init_weights": False}
    if model.startswith("vit_"):
        patch = int(model.rpartition("_")[2])
        size = trained_size(state, size, tokens=(size[0] // patch) ** 2 + 1)
        options["image_size"] = size[0]
    net = models.get_model(model, **options)
    if state:
        notes |= fill_fine_tuned(net, replace(request, state=state))
    expects = {
        "size": size,
        "channels": stem_channels(net),
        "resize": "crop",
        "crop": steps.crop_size[0] / steps.resize_size[0],
        "interpolation": steps.interpolation.value,
        "mean": tuple(steps.mean),
        "std": tuple(steps.std),
    }
    return Classifier(
        request.name, net, expects, has_own_input=request.downloads, notes=notes, new_head=replace_head, guesses=guesses
    )


def _locator(request: ModelRequest, model: str, weights: Any) -> Classifier:
    """A detector or a segmenter, with as many classes as its weights have."""
    task = "detection" if model in DETECTORS else "segmentation"
    names = weights.meta["categories"]
    count = len(names)
    state = request.state or {}
    options: Json = {"weights": weights, "progress": False} if request.downloads else {"weights_backbone": None}
    if state and task == "segmentation" and "lraspp" not in model:
        options["aux_loss"] = any("aux_classifier" in key for key in state)
    net = _build(model, options, state, count)
    if rows := [(saved[0], own[0]) for saved, own in misfits(net, state) if saved[0] != own[0]]:
        count = count * rows[0][0] // rows[0][1]
        net = _build(model, options, state, count)
        names = None
    size = request.size or (LOCATING_SIDE, LOCATING_SIDE)
    expects = {"size": size, "channels": 3}
    if task == "segmentation":
        expects |= {"mean": tuple(weights.transforms().mean), "std": tuple(weights.transforms().std)}
    elif net.transform.fixed_size is None:
        # It would scale every image to 800 pixels again, whatever data.size says.
        net.transform.min_size, net.transform.max_size = (min(size),), max(size)
    norms = [layer for layer in net.modules() if isinstance(layer, nn.BatchNorm2d | FrozenBatchNorm2d)]
    stated = None if request.notes else _epsilon(state, model, request.settings.norm_epsilon)
    epsilons = request.notes.get("epsilons") or [layer.eps if stated is None else stated for layer in norms]
    for layer, epsilon in zip(norms, epsilons, strict=True):
        layer.eps = epsilon
    return Classifier(request.name, request.fill(net), expects, names, task, count, notes={"epsilons": epsilons})


def _build(model: str, options: Json, state: State, classes: int) -> Any:
    net = models.get_model(model, **options, num_classes=classes)
    # SSDlite halves its tail unless it began with a backbone from ImageNet, which only a download can ask for.
    if "ssdlite" in model and any(value.shape[:2] == (960, 160) for value in state.values()):
        norm = partial(nn.BatchNorm2d, eps=0.001, momentum=0.03)
        net.backbone = ssdlite._mobilenet_extractor(models.mobilenet_v3_large(norm_layer=norm), 6, norm)
        widths = _utils.retrieve_out_channels(net.backbone, net.transform.fixed_size)
        net.head = ssdlite.SSDLiteHead(widths, net.anchor_generator.num_anchors_per_location(), classes, norm)
    return net


def _epsilon(state: State, model: str, stated: float | None) -> float | None:
    """Weights that were tuned from COCO's have frozen batch norms, which count no batches."""
    is_frozen = state and not any(key.endswith("num_batches_tracked") for key in state)
    can_divide = all((value > 0).all() for key, value in state.items() if key.endswith("running_var"))
    if stated is None and model in WITHOUT_EPSILON and is_frozen and can_divide:
        log.info("The weights are taken to be tuned from COCO's. If not, pass --set model.norm_epsilon=1e-5.")
        return 0.0
    return stated


def _current_key(key: str) -> str:
    """torchvision's own DenseNet and ViT files name some layers otherwise than its models do."""
    key = re.sub(r"(denselayer\d+\.\w+)\.(\d)\.", r"\1\2.", key)
    return key.replace(".mlp.linear_1.", ".mlp.0.").replace(".mlp.linear_2.", ".mlp.3.")
