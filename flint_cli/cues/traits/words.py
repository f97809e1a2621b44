"""Contrasts in words, such as a man or a woman, as the naming model sees them."""

from pathlib import Path

import torch
from torch import Tensor

from flint_cli.cues.traits.description import Candidate, Description
from flint_cli.embeddings.namer import load_namer
from flint_cli.embeddings.phrases import embed_phrases, shipped_phrases
from flint_cli.support import hub
from flint_cli.support.files import read_text

CONTRASTS = Path(__file__).parents[2] / "assets" / "contrasts.txt"
# What a phrase of the user's is set against.
NEUTRAL = "a photo"
# The model's own logit is 117 times a similarity, less 13. Under this one it gives a phrase one chance in a thousand.
PLAUSIBLE = 0.05
# A contrast is about these images if its first side is plausible in this share of them.
LEAST_SHARE = 0.1


def read_contrasts() -> list[list[tuple[str, str]]]:
    """Both sides of each, as a name and a description."""
    lines = [line for line in read_text(CONTRASTS).splitlines() if not line.startswith("#")]
    return [[side.partition(" = ")[::2] for side in line.split(" | ")] for line in lines]


def candidates(described: Description) -> list[Candidate]:
    vectors = described.vectors
    if vectors is None or not (described.embedder and described.embedder.knows_words):
        return []
    contrasts = read_contrasts()
    texts = shipped_phrases([text for sides in contrasts for _, text in sides]).unflatten(0, (-1, 2))
    fits = torch.einsum("nd,ksd->kns", vectors, texts)
    found = [
        Candidate(name, "words", fit[:, :1] - fit[:, 1:], opposite)
        for ((name, _), (opposite, _)), fit in zip(contrasts, fits, strict=True)
        if (fit[:, 0] > PLAUSIBLE).float().mean() >= LEAST_SHARE
    ]
    return found + _users(described, vectors)


def _users(described: Description, vectors: Tensor) -> list[Candidate]:
    if not described.phrases:
        return []
    namer = load_namer(hub.SIGLIP, described.bench.run.device)
    fits = vectors @ embed_phrases(namer, [NEUTRAL, *described.phrases.values()], is_default=True).T
    leads = (fits[:, 1:] - fits[:, :1]).split(1, 1)
    return [Candidate(name, "words", lead, f"no {name}") for name, lead in zip(described.phrases, leads, strict=True)]
