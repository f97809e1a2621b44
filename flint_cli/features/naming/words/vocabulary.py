"""The phrases that names are chosen from, and the cache of their embeddings."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.features.naming.words.fields import suits
from flint_cli.features.naming.words.namer import Namer
from flint_cli.support.cache import cache_folder
from flint_cli.support.errors import InputError
from flint_cli.support.files import read_text
from flint_cli.support.progress import log, track
from flint_cli.support.tensor_files import read_tensors, write_tensors

BUILT_IN = Path(__file__).parents[3] / "assets" / "vocabulary.txt"
# The default model's embeddings of those phrases, which benchmarks/phrases.py writes.
SHIPPED = BUILT_IN.with_suffix(".safetensors")
BATCH = 32

# Each phrase, and the text that the model is shown for it.
Vocabulary = dict[str, str]


class _Entry(NamedTuple):
    phrase: str
    text: str
    section: str


def read_vocabulary(extra: Path | None = None, fields: set[str] | None = None) -> Vocabulary:
    """Ours that suit the `fields`, and the user's. Where both have a phrase, in any case, the user's stands."""
    ours = [entry for entry in _read(BUILT_IN) if fields is None or not entry.section or suits(entry.section, fields)]
    entries = ours + (_read(extra) if extra else [])
    return dict({entry.phrase.casefold(): (entry.phrase, entry.text) for entry in entries}.values())


def prompt(phrase: str) -> str:
    return f"a photo of {phrase}"


def _read(path: Path) -> list[_Entry]:
    """Lines are `phrase` or `phrase = what it looks like`. Those that start with # are comments, and head a section."""
    entries = []
    section = ""
    for line in read_text(path).splitlines():
        phrase, _, description = " ".join(line.split()).partition(" = ")
        if phrase.startswith("#"):
            section = phrase.removeprefix("# ")
        elif phrase:
            entries.append(_Entry(phrase, description or prompt(phrase), section))
    if not entries:
        raise InputError(f"{path} has no phrases. Write one to a line.")
    return entries


def are_shipped(texts: Sequence[str]) -> bool:
    return set(map(text_key, texts)) <= set(_read_cache(SHIPPED))


def embed_phrases(namer: Namer, texts: Sequence[str], is_default: bool = False) -> Tensor:
    """Embeddings (len(texts), D). A model embeds each text once, and the user's cache keeps it."""
    shipped = _read_cache(SHIPPED) if is_default else {}
    known = shipped | _embed_cached(namer, [text for text in texts if text_key(text) not in shipped])
    return F.normalize(torch.stack([known[text_key(text)].float() for text in texts]))


def _embed_cached(namer: Namer, texts: Sequence[str]) -> dict[int, Tensor]:
    path = cache_folder() / "phrases" / f"{namer.digest()}.safetensors"
    known = _read_cache(path)
    missing = [text for text in dict.fromkeys(texts) if text_key(text) not in known]
    batches = [missing[start : start + BATCH] for start in range(0, len(missing), BATCH)]
    if batches:
        try:
            for batch in track(batches, "Reading the vocabulary (once)", len(batches)):
                known.update(zip(map(text_key, batch), namer.embed_texts(batch).half(), strict=True))
        finally:
            # This takes minutes on a CPU, so an interrupted start is cached too.
            _write_cache(path, known)
    return known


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


def text_key(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little", signed=True)
