"""Helper models from the Hugging Face hub, downloaded once."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from pathlib import Path

from flint_cli.support.progress import log
from flint_cli.support.text import printable

SMALL_FILES = (".json", ".txt", ".model")
SIGLIP = "google/siglip-base-patch16-224"
DINO = "facebook/dinov2-small"
# Stated here, so that flint can ask before it contacts anything.
MEGABYTES = {SIGLIP: 816, DINO: 88}
# The shipped vectors and the published figures belong to these weights and no others.
REVISIONS = {SIGLIP: "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed", DINO: "ed25f3a31f01632728cabb09d1542f84ab7b0056"}
ANY = ""

_consent: ContextVar[dict[str, bool]] = ContextVar("consent")


class Unavailable(Exception):
    """The download was not allowed, or the hub could not be reached or has no such model."""


def cached_model(name: str) -> Path | None:
    """The model's folder in the hub's cache, if its configuration and weights are there."""
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json", revision=REVISIONS.get(name))
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    return folder if any(file.suffix in (".safetensors", ".bin") for file in folder.iterdir()) else None


@contextmanager
def allowing_downloads(is_allowed: bool) -> Iterator[None]:
    """For `--download`. A person's answers at the terminal also last as long as this context."""
    token = _consent.set({ANY: True} if is_allowed else {})
    try:
        yield
    finally:
        _consent.reset(token)


def _ask_to_download(name: str, purpose: str) -> None:
    """Raise Unavailable unless the user agrees to the download. Nothing is contacted before that."""
    answers = _consent.get({})
    if answers.get(ANY) or os.environ.get("FLINT_DOWNLOAD") == "1":
        return
    size = f"{MEGABYTES[name]} MB" if name in MEGABYTES else "of a size that only the hub can tell"
    if name not in answers and sys.stdin and sys.stdin.isatty() and sys.stderr.isatty():
        question = f"To {purpose}, flint needs {name} ({size}) from Hugging Face. Download it, once? [y/N] "
        print(printable(question), end="", file=sys.stderr, flush=True)
        answers[name] = sys.stdin.readline().strip().lower() in ("y", "yes")
    if not answers.get(name):
        raise Unavailable(f"it is {size}, and needs --download or FLINT_DOWNLOAD=1")


def download_model(name: str, purpose: str) -> Path:
    from huggingface_hub import HfApi, constants, snapshot_download

    _ask_to_download(name, purpose)
    revision = REVISIONS.get(name)
    try:
        listed = HfApi().model_info(name, revision=revision, timeout=20).siblings or []
        files = [file.rfilename for file in listed if "/" not in file.rfilename]
        weights = [file for file in files if re.fullmatch(r"model.*\.safetensors", file)]
        weights = weights or [file for file in files if re.fullmatch(r"pytorch_model.*\.bin", file)]
        wanted = weights + [file for file in files if file.endswith(SMALL_FILES)]
        log.warning(f"Downloading {name} from Hugging Face to {constants.HF_HUB_CACHE}, once.")
        return Path(snapshot_download(name, revision=revision, allow_patterns=wanted))
    except Exception as error:  # The hub's client raises those of its HTTP library, which differs between versions.
        raise Unavailable(first_line(error)) from None


def is_at_hand(name: str, purpose: str, download: bool) -> bool:
    """Whether transformers is installed, and the model is cached or could be downloaded just now."""
    if not find_spec("transformers"):
        return False
    if download and not cached_model(name):
        try:
            download_model(name, purpose)
        except Unavailable as error:
            log.warning(f"{name}, which flint uses to {purpose}, was not downloaded ({error}).")
    return cached_model(name) is not None


@contextmanager
def quiet_transformers() -> Iterator[None]:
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


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
