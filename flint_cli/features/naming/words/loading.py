"""Finding the image-text model: in a folder, in the hub's cache, or on the hub."""

import re
from pathlib import Path

import torch

from flint_cli.config.naming import DEFAULT_NAMER
from flint_cli.features.naming.words.image_tower import PREFIX, download_tower, tower_path
from flint_cli.features.naming.words.namer import FAMILIES, Namer, Siglip
from flint_cli.support.devices import training_dtype
from flint_cli.support.errors import InputError
from flint_cli.support.hub import Unavailable, cached_model, download_model, first_line, quiet_transformers
from flint_cli.support.tensor_files import read_tensors

INSTALL = "Install them with: pip install 'flint-interpret[names]'"


class NamerUnavailable(InputError):
    """The `names` extra is not installed, or the model cannot be fetched."""


def has_default_namer() -> bool:
    """Whether there is no download to wait for."""
    return tower_path().exists() or cached_model(DEFAULT_NAMER) is not None


def load_namer(name: str, device: torch.device, reads_text: bool = True) -> Namer:
    """`name` is a folder or a hub id. The hub is asked only for a model that its cache lacks."""
    try:
        with quiet_transformers():
            if name == DEFAULT_NAMER and not reads_text and (tower_path().exists() or not cached_model(name)):
                return _load_tower(device)
            folder = Path(name).expanduser()
            if folder.is_dir():
                return _load(folder, name, device)
            if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
                raise InputError(f"--namer {name} is neither a folder nor a hub id such as {DEFAULT_NAMER}.")
            return _cached(name, device) or _load(_download(name), name, device)
    except ImportError as error:
        raise NamerUnavailable(f"Suggesting names needs more packages ({first_line(error)}). {INSTALL}") from None


def _cached(name: str, device: torch.device) -> Namer | None:
    folder = cached_model(name)
    try:
        return _load(folder, name, device) if folder else None
    except NamerUnavailable:
        # A download that was cut short.
        return None


def _download(name: str) -> Path:
    try:
        return download_model(name, "suggest names")
    except Unavailable as error:
        raise _not_downloaded(name, error) from None


def _not_downloaded(name: str, error: Unavailable) -> NamerUnavailable:
    return NamerUnavailable(
        f"Cannot download the naming model {name} ({error}). You can also pass a local copy with --namer FOLDER."
    )


def _load_tower(device: torch.device) -> Namer:
    from transformers import SiglipConfig, SiglipModel

    try:
        if not tower_path().exists():
            download_tower()
    except Unavailable as error:
        raise _not_downloaded(DEFAULT_NAMER, error) from None
    # The class's own defaults are the default model's sizes.
    with torch.device("meta"):
        model = SiglipModel(SiglipConfig())
    weights = {key.removeprefix(PREFIX): value for key, value in read_tensors(tower_path()).items()}
    model.vision_model.load_state_dict(weights, assign=True)
    embeddings = model.vision_model.embeddings
    embeddings.position_ids = torch.arange(embeddings.num_positions)[None]
    del model.text_model, model.logit_scale, model.logit_bias
    return Siglip(model.to(device, training_dtype("auto", device)), None, [0.5] * 3, [0.5] * 3)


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
            f"The naming model {name} cannot be loaded ({first_line(error)}). "
            "It needs the weights, tokenizer and image processor, as `save_pretrained` writes them."
        ) from None
    model = model.to(device, training_dtype("auto", device))
    return FAMILIES[family](model, tokenizer, processor.image_mean, processor.image_std)
