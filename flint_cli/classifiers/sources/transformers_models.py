"""Classifiers of the transformers library: a `save_pretrained` folder, or `hf:OWNER/NAME`."""

import copy
import inspect
import json
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from torch import nn
from transformers.utils import cached_file

from flint_cli.classifiers.answers import check_usable
from flint_cli.classifiers.checkpoints import ADAPTER_FILE, State, own_keys, read_weights
from flint_cli.classifiers.fine_tuned import fill_fine_tuned, last_layer, replace_head
from flint_cli.classifiers.processors import mask_padding, measure_processor, padding_levels
from flint_cli.classifiers.source import Classifier, ModelRequest, hub_errors, stem_channels
from flint_cli.classifiers.weight_sets import BASE, refuse_adapter
from flint_cli.support.errors import InputError, listing
from flint_cli.support.files import Json, parse_json, read_text, text_digest
from flint_cli.support.hub import first_line, quiet_transformers
from flint_cli.support.progress import log

PREFIX = "hf:"
LOCATING = {"detection": "ForObjectDetection", "segmentation": "ForSemanticSegmentation"}
USUAL_PROMPT = "a photo of a {}"
# Above anything that a fresh weight is filled with.
FIRST_TAG = 1000


@quiet_transformers()
def load(request: ModelRequest) -> Classifier:
    place = request.name.removeprefix(PREFIX)
    with hub_errors(request.name):
        # A run holds the model's description, so that it reopens offline and without its folder.
        adapter = None if request.notes else _file(place, ADAPTER_FILE)
        weights = adapter and (_file(place, "model.safetensors") or _file(place, "pytorch_model.bin"))
        base = parse_json(read_text(adapter))["base_model_name_or_path"] if adapter and not weights else place

        def having(file: str) -> str:
            """An adapter's folder may leave `file` to its base model."""
            return place if place == base or _file(place, file) else base

        config = request.notes.get("config") or transformers.PretrainedConfig.get_config_dict(having("config.json"))[0]
        remote = _needs_remote_code(config, request)
        task = _task(config, request)
        is_backbone = not (adapter or remote or task) and _is_backbone(config, request)
        kind = "" if is_backbone else LOCATING.get(task or "", "ForImageClassification")
        net, untrained = _build(getattr(transformers, f"AutoModel{kind}"), base, config, remote, request, weights)
        zero_shot = _drop_text_tower(net, place, request) if hasattr(net, "get_text_features") else None
        if adapter and request.state:
            refuse_adapter(f"{place} holds an adapter", request.settings.weight_set)
        elif adapter and request.downloads and request.settings.weight_set != BASE:
            fresh = last_layer(net).weight.clone()
            net = _with_adapter(net, place)
            untrained = untrained and torch.equal(fresh, last_layer(net).weight)
    if untrained and request.frozen and not is_backbone:
        raise InputError(f"The weights of {request.name} lack its classifier. Pass fine-tuned --weights.")
    check_usable(net, request.name)
    config = json.loads(net.config.to_json_string(use_diff=False)) | {"_name_or_path": ""}
    notes = {"config": config, "is_backbone": is_backbone}
    renamed = {}
    if request.state:
        state = _without_derived(net, own_keys(request.state, net))
        renamed = {} if remote else _current_keys(net, state)
        state = {renamed.get(key, key): value for key, value in state.items()}
        notes |= fill_fine_tuned(net, replace(request, state=state))
    expects, doubt = ({}, None) if request.notes else _expected(net, having("preprocessor_config.json"), remote, task)
    if levels := padding_levels(expects) if expects.get("resize") == "pad" else request.notes.get("padding_levels"):
        net.register_forward_pre_hook(partial(mask_padding, levels), with_kwargs=True)
        notes["padding_levels"] = levels
    code = Path(inspect.getfile(type(net)))
    return Classifier(
        # Only a model with remote code needs its folder again.
        f"{PREFIX}{place if remote or not Path(place).is_dir() else Path(place).name}",
        net,
        expects,
        classes=_labels(net, task),
        task=task,
        # A detector with one more logit than this has a softmax, as the segmenters do.
        outputs=net.config.num_labels if task in LOCATING else None,
        layout="softmax" if task == "segmentation" and net.config.num_labels > 1 else None,
        has_own_input=not (request.state or doubt),
        zero_shot=zero_shot,
        notes=notes,
        code={code.name: text_digest(code)} if remote else {},
        renamed=renamed,
        headless=untrained or is_backbone,
        new_head=_new_head,
        save=None if remote or "head" in notes else _save,
        mean_warning=doubt,
    )


def _file(place: str, name: str) -> Path | None:
    """The path of a model's file, in its folder or fetched from the hub. None if it has no such file."""
    found = cached_file(
        place, name, _raise_exceptions_for_missing_entries=False, _raise_exceptions_for_connection_errors=False
    )
    return Path(found) if found else None


def _needs_remote_code(config: Json, request: ModelRequest) -> bool:
    remote = "AutoModelForImageClassification" in (config.get("auto_map") or {})
    if remote and not request.trusted:
        raise InputError(
            f"{request.name} comes with Python code of its own, which this would run. If you trust it, pass "
            "--trust-code or set FLINT_TRUST_CODE=1."
        )
    if not remote and config.get("model_type") not in transformers.CONFIG_MAPPING:
        raise InputError(
            f"transformers knows no image classifier in {request.name}. Check the name, upgrade transformers "
            "or, for a model of timm's, pass --model timm:hf-hub:OWNER/NAME."
        )
    return remote


def _task(config: Json, request: ModelRequest) -> str | None:
    if config.get("quantization_config"):
        raise InputError(f"{request.name} is quantised. Pass the model as it was before quantisation.")
    architecture = "".join(config.get("architectures") or [])
    if locating := [task for task, ending in LOCATING.items() if ending in architecture]:
        return locating[0]
    if "Segmentation" in architecture:
        raise InputError(
            f"{architecture} gives masks by query, which flint does not read. Wrap it in a module that returns "
            "scores shaped (images, classes, height, width), and pass that as --model FILE.py:FUNCTION."
        )
    if request.notes or request.settings.output is not None or not request.pretrained:
        return None
    problem = config.get("problem_type")
    if problem == "regression" and request.settings.scores == "auto":
        raise InputError(
            f"{request.name} is a regression model, by its config.json, and flint explains classifiers. "
            "If its outputs are logits after all, pass --set model.scores=logits."
        )
    outputs = len(config.get("id2label") or "01")
    return "multi-label" if problem == "multi_label_classification" and outputs > 1 else None


def _is_backbone(config: Json, request: ModelRequest) -> bool:
    """Whether a frozen model was saved with no classifier, and no weights bring one."""
    if request.notes or not request.frozen:
        return request.notes.get("is_backbone", False)
    architecture = "".join(config.get("architectures") or ["Classification"])
    return "Classification" not in architecture and not any("classifier" in key for key in request.state or ())


def _build(
    maker: Any, place: str, described: Json, remote: bool, request: ModelRequest, beside_adapter: Path | None
) -> tuple[Any, bool]:
    """The model in fp32, and whether its head is untrained. Its weights may be in a file `beside_adapter`."""
    if remote:
        config = transformers.AutoConfig.from_pretrained(place, trust_remote_code=True)
    else:
        config = transformers.CONFIG_MAPPING[described["model_type"]].from_dict(dict(described))
    config.return_dict = True
    options: Json = {"config": config, "output_loading_info": True, "dtype": torch.float32}
    report: Json = {"missing_keys": []}
    if not request.downloads:
        net = maker.from_config(config, trust_remote_code=remote).float()
    elif beside_adapter:
        # Given the folder, the library would put the adapter in by itself, in layers of its own.
        own_type = type(maker.from_config(config, trust_remote_code=remote))
        net, report = own_type.from_pretrained(None, state_dict=read_weights(beside_adapter, BASE), **options)
    else:
        net, report = maker.from_pretrained(place, trust_remote_code=remote, **options)
    missing = sorted(key for key in report["missing_keys"] if not key.endswith("num_batches_tracked"))
    if body := [key for key in missing if "classifier" not in key and not key.startswith("pooler.")]:
        raise InputError(f"The weights of {request.name} lack {listing(body, 4)}. Save the whole model again.")
    # ViT's backbone adds a dense layer that most of its checkpoints have no weights for.
    lacks_pooler = missing or (request.state and not any("pooler." in key for key in request.state))
    if lacks_pooler and hasattr(getattr(net, "pooler", None), "dense"):
        net.pooler = None
    return net, bool(missing)


@torch.no_grad()
def _drop_text_tower(net: Any, place: str, request: ModelRequest) -> State | None:
    """A run needs only the images' half of a model such as CLIP. The other half first makes a zero-shot head.

    That layer gives the model's own logit for each class's prompt, from an image's unit embedding.
    """
    if any(key.startswith("text_model.") for key in request.state or ()):
        raise InputError("Give a fine-tuned model of images and text as its save_pretrained folder, without --weights.")
    head = None
    if request.classes and not request.settings.head:
        prompt = request.settings.prompt or USUAL_PROMPT
        log.info(f"Zero-shot classifier, with the prompt '{prompt}'. --prompt changes it.")
        prompts = [prompt.replace("{}", name.replace("_", " ")) for name in request.classes]
        # SigLIP reads its last position, so it must be padded as in training.
        padding: Json = {"padding": True}
        if "siglip" in net.config.model_type:
            padding = {"padding": "max_length", "max_length": net.config.text_config.max_position_embeddings}
        tokenizer = transformers.AutoTokenizer.from_pretrained(place)
        tokens = tokenizer(prompts, truncation=True, return_token_type_ids=False, return_tensors="pt", **padding)
        texts = net.eval().get_text_features(**tokens)
        weight = net.logit_scale.exp() * F.normalize(getattr(texts, "pooler_output", texts))
        head = {"weight": weight, "bias": torch.zeros(len(weight)) + getattr(net, "logit_bias", 0)}
    net.text_model = None
    return head


def _with_adapter(net: Any, place: str) -> Any:
    """`net` with a peft adapter in its own weights, so that a run needs neither peft nor the adapter's files."""
    without = "For the base model alone, pass --set model.weight_set=base."
    try:
        import peft
    except ImportError:
        raise InputError(f"{place} holds an adapter. To apply it, run: pip install peft. {without}") from None
    for key, value in peft.load_peft_weights(place, device="cpu").items():
        if key.endswith("classifier.weight"):
            replace_head(net, len(value))
    adapted = peft.PeftModel(net, peft.PeftConfig.from_pretrained(place))
    report = adapted.load_adapter(place, "default", torch_device="cpu")
    if misfits := [*report.missing_keys, *report.unexpected_keys]:
        raise InputError(f"The adapter in {place} does not fit its model ({listing(misfits, 3)}). Save it merged.")
    log.warning(f"Applied the adapter in {place}. {without}")
    return adapted.merge_and_unload().requires_grad_(True)


def _without_derived(net: Any, state: State) -> State:
    """`state` without the buffers that the library once saved and now computes, such as Swin's indices."""
    saved = net.state_dict()
    derived = {key.rpartition(".")[2] for key, _ in net.named_buffers() if key not in saved}
    return {key: value for key, value in state.items() if key in saved or key.rpartition(".")[2] not in derived}


def _current_keys(net: Any, state: State) -> dict[str, str]:
    """The key in `net` for each of `state` that the library loads. It is shown by filling each with its own number."""
    if set(net.state_dict()) <= set(state):
        return {}
    keys = {FIRST_TAG + number: key for number, key in enumerate(state)}
    tagged = {key: torch.full(state[key].shape, float(tag)) for tag, key in keys.items()}
    loaded = type(net).from_pretrained(
        None, config=copy.deepcopy(net.config), state_dict=tagged, ignore_mismatched_sizes=True, dtype=torch.float32
    )
    tags = {key: int(value.min()) for key, value in loaded.state_dict().items() if value.min() == value.max()}
    return {keys[tag]: key for key, tag in tags.items() if tag in keys}


def _expected(net: Any, place: str, remote: bool, task: str | None) -> tuple[Json, str | None]:
    """The input that the model's processor gives, or else a warning."""
    channels = stem_channels(net) or 3
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(place, trust_remote_code=remote)
        return vars(measure_processor(processor, channels, may_squash=task in LOCATING)), None
    except Exception as error:  # It may be missing, want remote code, or give something other than one image.
        reason = first_line(error)[:80]
    side = getattr(net.config, "image_size", None)
    expects = {"size": (side, side) if isinstance(side, int) else None, "channels": channels}
    return expects, f"{place} has no image processor that flint can copy ({reason}). Set data.mean and data.std."


def _labels(net: Any, task: str | None) -> list[str] | None:
    """The model's names for its outputs, unless they are placeholders or belong to a head that was replaced."""
    names = [str(name) for _, name in sorted(net.config.id2label.items())]
    outputs = [layer.out_features for layer in net.modules() if isinstance(layer, nn.Linear)][-1:]
    is_own = task in LOCATING or (len(names) > 1 and outputs == [len(names)])
    return names if is_own and not all(re.fullmatch(r"LABEL_\d+", name) for name in names) else None


def _new_head(net: nn.Module, classes: int) -> None:
    # A distilled model averages two heads.
    for name, part in net.named_children():
        if "classifier" in name:
            replace_head(part, classes)


@quiet_transformers()
def _save(net: Any, folder: Path, *_: object) -> None:
    outputs = len(last_layer(net).weight)
    if net.config.num_labels != outputs:
        net.config.num_labels = outputs
    net.save_pretrained(folder)
