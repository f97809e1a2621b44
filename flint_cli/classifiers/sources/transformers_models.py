"""Classifiers of the transformers library: a `save_pretrained` folder, or `hf:OWNER/NAME`."""

import json
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from flint_cli.classifiers.fine_tuned import fill_fine_tuned, hub_errors, replace_head
from flint_cli.classifiers.modules import check_usable, text_digest
from flint_cli.classifiers.processors import measure_processor
from flint_cli.classifiers.source import Classifier, Expected, Request, Source
from flint_cli.support.errors import InputError, listing
from flint_cli.support.files import Json

PREFIX = "hf:"
FOLDER_FILE = "config.json"


def _claims(name: str) -> bool:
    return name.startswith(PREFIX) or (Path(name) / FOLDER_FILE).is_file()


def _load(request: Request) -> Classifier:
    try:
        import transformers
    except ImportError:
        raise InputError(f"{request.name} needs the transformers package. Run: pip install transformers") from None
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    place = request.name.removeprefix(PREFIX)
    with hub_errors(request.name):
        # A run holds the model's description, so that it reopens offline and without its folder.
        described = request.notes.get("config") or transformers.PretrainedConfig.get_config_dict(place)[0]
        remote = _needs_remote_code(described, request)
        _check_task(described, request)
        net, untrained = _build(place, described, remote, request)
    check_usable(net, request.name)
    notes = {"config": json.loads(net.config.to_json_string(use_diff=False))}
    if request.state:
        notes |= fill_fine_tuned(net, request)
    classifier = Classifier(
        f"{PREFIX}{place}",
        net,
        classes=_labels(net),
        notes=notes,
        code=_remote_code(net) if remote else {},
        headless=untrained,
        new_head=_new_head,
    )
    return classifier if request.notes else _with_preprocessing(classifier, place, remote)


def _needs_remote_code(described: Json, request: Request) -> bool:
    from transformers import CONFIG_MAPPING

    if "AutoModelForImageClassification" not in (described.get("auto_map") or {}):
        if described.get("model_type") not in CONFIG_MAPPING:
            raise InputError(
                f"transformers knows no image classifier in {request.name}. Check the name, upgrade transformers "
                "or, for a model of timm's, pass --model timm:hf-hub:OWNER/NAME."
            )
        return False
    if not request.trusted:
        raise InputError(
            f"{request.name} comes with Python code of its own, which this would run. If you trust it, pass "
            "--trust-code or set FLINT_TRUST_CODE=1."
        )
    return True


def _check_task(described: Json, request: Request) -> None:
    task = described.get("problem_type")
    if described.get("quantization_config"):
        raise InputError(f"{request.name} is quantised. Pass the model as it was before quantisation.")
    if request.notes or request.settings.output is not None or not request.pretrained:
        return
    outputs = len(described.get("id2label") or "01")
    if task == "regression" and request.settings.scores == "auto":
        raise InputError(
            f"{request.name} is a regression model, by its config.json, and flint explains classifiers. "
            "If its outputs are logits after all, pass --set model.scores=logits."
        )
    if task == "multi_label_classification" and outputs > 1 and request.settings.scores == "auto":
        raise InputError(
            f"{request.name} is a multi-label model, by its config.json. Pick one output to explain with "
            "--set model.output=N or, if each image has one class after all, pass --set model.scores=logits."
        )


def _build(place: str, described: Json, remote: bool, request: Request) -> tuple[Any, bool]:
    """The model in fp32, and whether its head is untrained."""
    from transformers import CONFIG_MAPPING, AutoConfig, AutoModelForImageClassification

    if remote:
        config = AutoConfig.from_pretrained(place, trust_remote_code=True)
    else:
        config = CONFIG_MAPPING[described["model_type"]].from_dict(dict(described))
    config.return_dict = True
    if not request.downloads:
        return AutoModelForImageClassification.from_config(config, trust_remote_code=remote).float(), False
    net, report = AutoModelForImageClassification.from_pretrained(
        place, config=config, trust_remote_code=remote, output_loading_info=True, dtype=torch.float32
    )
    missing = sorted(key for key in report["missing_keys"] if not key.endswith("num_batches_tracked"))
    if body := [key for key in missing if "classifier" not in key]:
        raise InputError(f"The weights of {request.name} lack {listing(body, 4)}. Save the whole model again.")
    return net, bool(missing)


def _with_preprocessing(classifier: Classifier, place: str, remote: bool) -> Classifier:
    from transformers import AutoImageProcessor

    net: Any = classifier.net
    channels = Expected.of_stem(net).channels or 3
    try:
        processor = AutoImageProcessor.from_pretrained(place, trust_remote_code=remote)
        expects, bgr = measure_processor(processor, channels)
    except Exception as error:  # It may be missing, want remote code, or give something other than one image.
        reason = str(error).strip().partition("\n")[0][:80]
        side = getattr(net.config, "image_size", None)
        expects = Expected(size=(side, side) if isinstance(side, int) else None, channels=channels)
        warning = f"{place} has no image processor that flint can copy ({reason}). Set data.mean and data.std."
        return replace(classifier, expects=expects, mean_warning=warning)
    return replace(classifier, expects=expects, bgr=bgr)


def _labels(net: Any) -> list[str] | None:
    """The model's names for its outputs, unless they are placeholders or belong to a head that was replaced."""
    names = [str(name) for _, name in sorted(net.config.id2label.items())]
    outputs = [layer.out_features for layer in net.modules() if isinstance(layer, nn.Linear)][-1:]
    if len(names) < 2 or outputs != [len(names)] or all(re.fullmatch(r"LABEL_\d+", name) for name in names):
        return None
    return names


def _remote_code(net: nn.Module) -> dict[str, str]:
    path = Path(sys.modules[type(net).__module__].__file__ or "")
    return {path.name: text_digest(path)}


def _new_head(net: nn.Module, classes: int) -> None:
    # A distilled model averages two heads.
    for name, part in net.named_children():
        if "classifier" in name:
            replace_head(part, classes)


SOURCE = Source(f"{PREFIX}OWNER/NAME or a save_pretrained folder", _claims, _load)
