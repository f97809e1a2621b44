"""What a trait may be read from, which is never the classifier: a table, the files, words, and hidden groups."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

from flint_cli.cues.bench import Bench
from flint_cli.data.sketches import COLUMN, column_cues, image_cues, sketch
from flint_cli.embeddings.namer import load_namer
from flint_cli.embeddings.phrases import embed_phrases, shipped_phrases
from flint_cli.embeddings.vectors import Embedder
from flint_cli.experiment import FEWEST_IMAGES
from flint_cli.support import hub
from flint_cli.support.files import read_text

# In the order in which they name a cause that several of them see: the plainest first.
Source = Literal["column", "words", "appearance", "file", "group"]
FILE_FACTS = {"size": "the image's size", "format": "the file's format", "compression": "the file's compression"}
BINS = 8
CONTRASTS = Path(__file__).parents[2] / "assets" / "contrasts.txt"
# What a phrase of the user's is set against.
NEUTRAL = "a photo"
# The model's own logit is 117 times a similarity, less 13. Under this one it gives a phrase one chance in a thousand.
PLAUSIBLE = 0.05
# A contrast is about these images if its first side is plausible in this share of them.
LEAST_SHARE = 0.1
CLUSTERS = 4


@dataclass(frozen=True)
class Candidate:
    """Something to tell a class by: `features` (n, D) that are fitted to it, or with an `opposite` one score (n, 1).

    A high score then stands for the `name`, and a low one for the `opposite`.
    """

    name: str
    source: Source
    features: Tensor
    opposite: str | None = None


@dataclass(frozen=True, eq=False)
class Description:
    """Of the images at the sorted `rows` (n,) of a bench. `phrases` are the user's, each with its description."""

    bench: Bench
    rows: Tensor
    embedder: Embedder | None
    phrases: dict[str, str]

    @cached_property
    def vectors(self) -> Tensor | None:
        """The helper model's (n, D)."""
        parts = self.bench.images.parts(self.rows)
        return torch.cat([self.embedder.vectors(*part) for part in parts]) if self.embedder else None


def of_table(described: Description) -> list[Candidate]:
    parts = [images.samples.subset(own.numpy()) for images, own in described.bench.images.parts(described.rows)]
    headings = [heading for heading in parts[-1].columns if heading != parts[-1].group_column]
    columns = column_cues({heading: np.concatenate([part.column(heading) for part in parts]) for heading in headings})
    return [Candidate(f"the column {key.removeprefix(COLUMN)}", "column", _binned(own)) for key, own in columns.items()]


def of_files(described: Description) -> list[Candidate]:
    """The facts that `flint data` finds giveaways in."""
    parts = described.bench.images.parts(described.rows)
    if not all(images.samples.are_files for images, _ in parts):
        return []
    sketches = [sketch(images.samples, images.settings)[indices.numpy()] for images, indices in parts]
    facts = image_cues(np.concatenate(sketches))
    return [Candidate(name, "file", _binned(facts[key])) for key, name in FILE_FACTS.items()]


def _binned(features: np.ndarray) -> Tensor:
    """Which range (n, K) each of `features` (n, D) falls in. A class may have middling values, which a line misses."""
    parts = []
    for values in torch.from_numpy(features).double().T:
        levels = values.unique()
        edges = levels if len(levels) <= BINS else values.quantile(torch.linspace(0, 1, BINS).double()).unique()
        parts.append(F.one_hot(torch.bucketize(values.contiguous(), edges)))
    return torch.cat(parts, 1).float()


def read_contrasts() -> list[list[tuple[str, str]]]:
    """Both sides of each, as a name and a description."""
    lines = [line for line in read_text(CONTRASTS).splitlines() if not line.startswith("#")]
    return [[side.partition(" = ")[::2] for side in line.split(" | ")] for line in lines]


def of_words(described: Description) -> list[Candidate]:
    """Contrasts, such as a man or a woman, as the naming model sees them."""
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
    if described.phrases:
        namer = load_namer(hub.SIGLIP, described.bench.run.device)
        own = vectors @ embed_phrases(namer, [NEUTRAL, *described.phrases.values()], is_default=True).T
        leads = zip(described.phrases, (own[:, 1:] - own[:, :1]).split(1, 1), strict=True)
        found += [Candidate(name, "words", lead, f"no {name}") for name, lead in leads]
    return found


def of_groups(described: Description) -> list[Candidate]:
    """Clusters within a class, for where words fail. A score is above 0 nearer to one than to the class's rest."""
    vectors = described.vectors
    if vectors is None:
        return []
    names = described.bench.run.classes
    members = described.bench.images.predictions[described.rows].members(len(names))
    found = []
    for c in (members.sum(0) >= 2 * CLUSTERS * FEWEST_IMAGES).nonzero()[:, 0].tolist():
        own = vectors[members[:, c]]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Copies make too few points.
            clusters = torch.from_numpy(KMeans(CLUSTERS, n_init=3, random_state=0).fit_predict(own.numpy()))
        for number, cluster in enumerate(clusters.bincount().argsort(stable=True).tolist(), 1):
            inside = clusters == cluster
            if min(int(inside.sum()), int((~inside).sum())) >= FEWEST_IMAGES:
                centre, rest = own[inside].mean(0), own[~inside].mean(0)
                scores = (vectors - (centre + rest) / 2) @ (centre - rest)
                name = f"hidden group {number} of {names[c]}"
                found.append(Candidate(f"likeness to {name}", "group", scores[:, None], f"unlikeness to {name}"))
    return found
