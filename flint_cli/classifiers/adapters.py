"""A LoRA or other adapter of the peft library, merged into the transformers model that it was trained on."""

from pathlib import Path
from typing import Any

from flint_cli.classifiers.checkpoints import ADAPTER_FILE
from flint_cli.classifiers.fine_tuned import replace_head
from flint_cli.support.errors import InputError, listing
from flint_cli.support.files import Json, parse_json, read_text
from flint_cli.support.progress import log


def find_file(place: str, name: str) -> Path | None:
    """The path of a model's file, in its folder or fetched from the hub. None if it has no such file."""
    from transformers.utils import cached_file

    found = cached_file(
        place, name, _raise_exceptions_for_missing_entries=False, _raise_exceptions_for_connection_errors=False
    )
    return Path(found) if found else None


def adapter_settings(place: str) -> Json | None:
    path = find_file(place, ADAPTER_FILE)
    return parse_json(read_text(path)) if path else None


def merge_adapter(net: Any, place: str) -> Any:
    """`net` with the adapter in its own weights, so that a run needs neither peft nor the adapter's files."""
    try:
        import peft
    except ImportError:
        raise InputError(
            f"{place} holds an adapter. To apply it, run: pip install peft. "
            "For the base model alone, pass --set model.weight_set=base."
        ) from None
    for key, value in peft.load_peft_weights(place, device="cpu").items():
        if key.endswith("classifier.weight"):
            replace_head(net, len(value))
    adapted = peft.PeftModel(net, peft.PeftConfig.from_pretrained(place))
    report = adapted.load_adapter(place, "default", torch_device="cpu")
    if misfits := [*report.missing_keys, *report.unexpected_keys]:
        raise InputError(f"The adapter in {place} does not fit its model ({listing(misfits, 3)}). Save it merged.")
    log.warning(f"Applied the adapter in {place}. For the base model alone, pass --set model.weight_set=base.")
    return adapted.merge_and_unload().requires_grad_(True)
