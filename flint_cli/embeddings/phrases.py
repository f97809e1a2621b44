"""Phrases as vectors of the naming model. Those of flint's own phrases ship with it."""

from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.embeddings.namer import Namer
from flint_cli.embeddings.store import UNSAVED_SHARE, VectorStore, key_of, read_vectors
from flint_cli.support.progress import track

# benchmarks/phrases.py writes it.
SHIPPED = Path(__file__).parents[1] / "assets" / "vocabulary.safetensors"
BATCH = 32


def are_shipped(texts: Sequence[str]) -> bool:
    return set(map(text_key, texts)) <= set(read_vectors(SHIPPED))


def shipped_phrases(texts: Sequence[str]) -> Tensor:
    """The default model's unit vectors (len(texts), D) of flint's own phrases."""
    return _stacked(read_vectors(SHIPPED), texts)


def embed_phrases(namer: Namer, texts: Sequence[str], is_default: bool = False) -> Tensor:
    """Unit vectors (len(texts), D). A model embeds each text once, and the user's cache keeps it."""
    shipped = read_vectors(SHIPPED) if is_default else {}
    store = VectorStore("phrases", namer.digest())
    known = shipped.keys() | store.known.keys()
    missing = [text for text in dict.fromkeys(texts) if text_key(text) not in known]
    batches = [missing[start : start + BATCH] for start in range(0, len(missing), BATCH)]
    for batch in track(batches, "Reading the vocabulary (once)", len(batches)) if batches else ():
        store.known.update(zip(map(text_key, batch), namer.embed_texts(batch).half(), strict=True))
        store.save(UNSAVED_SHARE)
    store.save()
    return _stacked(store.known | shipped, texts)


def text_key(text: str) -> int:
    return key_of(text.encode())


def _stacked(known: dict[int, Tensor], texts: Sequence[str]) -> Tensor:
    return F.normalize(torch.stack([known[text_key(text)].float() for text in texts]))
