"""The phrases that names are chosen from, and the cache of their embeddings."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from flint_cli.features.naming.words.namer import Namer
from flint_cli.support.cache import cache_folder
from flint_cli.support.errors import InputError
from flint_cli.support.files import read_text
from flint_cli.support.progress import log, track
from flint_cli.support.tensor_files import read_tensors, write_tensors

BUILT_IN = Path(__file__).parents[3] / "assets" / "vocabulary.txt"
BATCH = 32

# Each phrase, and the text that the model is shown for it.
Vocabulary = dict[str, str]


def read_vocabulary(extra: Path | None = None) -> Vocabulary:
    """Ours, and the user's. Where both have a phrase, in any case, the user's stands."""
    entries = _read(BUILT_IN) + (_read(extra) if extra else [])
    return dict({phrase.casefold(): (phrase, text) for phrase, text in entries}.values())


def prompt(phrase: str) -> str:
    return f"a photo of {phrase}"


def _read(path: Path) -> list[tuple[str, str]]:
    """Lines are `phrase` or `phrase = what it looks like`. Those that start with # are comments."""
    entries = []
    for line in read_text(path).splitlines():
        phrase, _, description = " ".join(line.split()).partition(" = ")
        if phrase and not phrase.startswith("#"):
            entries.append((phrase, description or prompt(phrase)))
    if not entries:
        raise InputError(f"{path} has no phrases. Write one to a line.")
    return entries


def has_cached_phrases() -> bool:
    """Whether names have been suggested here before, so that there is no download to wait for."""
    return any((cache_folder() / "phrases").glob("*.safetensors"))


def embed_cached(namer: Namer, texts: Sequence[str]) -> Tensor:
    """Embeddings (len(texts), D). A model embeds each text once, and the user's cache keeps it."""
    path = cache_folder() / "phrases" / f"{namer.digest()}.safetensors"
    known = _read_cache(path)
    missing = [text for text in dict.fromkeys(texts) if _key(text) not in known]
    batches = [missing[start : start + BATCH] for start in range(0, len(missing), BATCH)]
    if batches:
        try:
            for batch in track(batches, "Reading the vocabulary (once)", len(batches)):
                known.update(zip(map(_key, batch), namer.embed_texts(batch).half(), strict=True))
        finally:
            # This takes minutes on a CPU, so an interrupted start is cached too.
            _write_cache(path, known)
    return torch.stack([known[_key(text)] for text in texts]).float()


def _read_cache(path: Path) -> dict[int, Tensor]:
    try:
        stored = read_tensors(path)
    except InputError:
        return {}
    return dict(zip(stored["keys"].tolist(), stored["vectors"], strict=True))


def _write_cache(path: Path, known: dict[int, Tensor]) -> None:
    if not known:
        return
    try:
        write_tensors(path, {"keys": torch.tensor(list(known)), "vectors": torch.stack(list(known.values()))})
    except OSError as error:
        log.warning(f"Cannot keep the phrases in {path.parent}: {error.strerror}. Set FLINT_CACHE to a folder.")


def _key(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little", signed=True)
