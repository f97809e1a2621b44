"""Finding the image-text model: in a folder, in the hub's cache, or on the hub."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from flint_cli.config.naming import DEFAULT_NAMER
from flint_cli.engine.words.namer import FAMILIES, Namer
from flint_cli.support.devices import training_dtype
from flint_cli.support.errors import InputError
from flint_cli.support.progress import log

INSTALL = "Install them with: pip install 'flint-interpret[names]'"
SMALL_FILES = (".json", ".txt", ".model")


class NamerUnavailable(InputError):
    """The `names` extra is not installed, or the model cannot be fetched."""


def load_namer(name: str, device: torch.device) -> Namer:
    """`name` is a folder or a hub id. The hub is asked only for a model that its cache lacks."""
    try:
        with _quiet_transformers():
            folder = Path(name).expanduser()
            if folder.is_dir():
                return _load(folder, name, device)
            if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
                raise InputError(f"--namer {name} is neither a folder nor a hub id such as {DEFAULT_NAMER}.")
            return _cached(name, device) or _load(_download(name), name, device)
    except ImportError as error:
        raise NamerUnavailable(f"Suggesting names needs more packages ({_first_line(error)}). {INSTALL}") from None


def _cached(name: str, device: torch.device) -> Namer | None:
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json")
    if not isinstance(config, str):
        return None
    try:
        return _load(Path(config).parent, name, device)
    except NamerUnavailable:
        # A download that was cut short.
        return None


def _download(name: str) -> Path:
    from huggingface_hub import HfApi, constants, get_hf_file_metadata, hf_hub_url, snapshot_download

    try:
        listed = HfApi().model_info(name, timeout=20).siblings or []
        files = [file.rfilename for file in listed if "/" not in file.rfilename]
        weights = [file for file in files if re.fullmatch(r"model.*\.safetensors", file)]
        weights = weights or [file for file in files if re.fullmatch(r"pytorch_model.*\.bin", file)]
        wanted = weights + [file for file in files if file.endswith(SMALL_FILES)]
        megabytes = sum(get_hf_file_metadata(hf_hub_url(name, file)).size or 0 for file in wanted) / 1e6
        log.warning(f"Downloading {name} ({megabytes:,.0f} MB) from Hugging Face to {constants.HF_HUB_CACHE}, once.")
        return Path(snapshot_download(name, allow_patterns=wanted))
    except Exception as error:  # The hub's client raises those of its HTTP library, which differs between versions.
        raise NamerUnavailable(
            f"Cannot download the naming model {name} ({_first_line(error)}). "
            "Check the name and the connection, or pass a local copy with --namer FOLDER."
        ) from None


def _load(folder: Path, name: str, device: torch.device) -> Namer:
    from safetensors import SafetensorError
    from transformers import AutoConfig, AutoImageProcessor, AutoModel, AutoTokenizer

    try:
        family = AutoConfig.from_pretrained(folder, trust_remote_code=False).model_type
        if family not in FAMILIES:
            raise InputError(f"--namer {name} is a '{family}' model. It must be of the SigLIP or CLIP family.")
        model, report = AutoModel.from_pretrained(folder, trust_remote_code=False, output_loading_info=True)
        if report["missing_keys"]:
            raise ValueError(f"its weights lack {min(report['missing_keys'])}")
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError, TypeError, RuntimeError, SafetensorError) as error:
        raise NamerUnavailable(
            f"The naming model {name} cannot be loaded ({_first_line(error)}). "
            "It needs the weights, tokenizer and image processor, as `save_pretrained` writes them."
        ) from None
    return FAMILIES[family](model.to(device, training_dtype("auto", device)), tokenizer, processor)


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """Keep its bars and its remarks on the model's configuration out of the terminal."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    earlier_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if earlier_bars:
            logging.enable_progress_bar()


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
