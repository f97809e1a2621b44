"""The chance that each label is wrong, from a linear head that never saw it, on vectors that never saw any."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.embeddings.phrases import shipped_phrases
from flint_cli.embeddings.vectors import Embedder

FOLDS = 5
# Ridge penalties, as multiples of the features' mean variance. The one that predicts the labels best is used.
PENALTIES = (0.1, 1, 10)
SHARPNESSES = torch.logspace(-1, 1.5, 26).tolist()
WRONG_SHARES = torch.tensor([0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2])[:, None]
# If leaving out the background costs more of the head's balanced accuracy, the classes are about the background.
MOST_LOST = 0.05
# All are among the phrases whose vectors ship with flint.
PLACES = (
    *("sea", "lake", "beach", "forest", "meadow", "desert", "mountains", "snow", "farmland", "garden", "sky"),
    *("street", "living room", "office"),
)
FILTERS = 96
FILTER_SIDE = 5
BATCH = 256


@dataclass(frozen=True)
class LabelScores:
    """For each image (N,), the head's class and the chance that its label is `wrong`. `accuracy` is balanced."""

    suggested: Tensor
    wrong: Tensor
    accuracy: float
    likelihood: float


def score_labels(features: Tensor, labels: Tensor, units: Tensor, backgrounds: Tensor | None = None) -> LabelScores:
    """From `features` (N, D) and `labels` (N,) with no gaps. Each of the `units` (N,) stays in one fold.

    The head ignores what goes with the `backgrounds` (N, K), or it would doubt every image that has a rare one.
    """
    folds = _folds(labels, units)

    def best(ignored: Tensor | None) -> LabelScores:
        scores = torch.zeros(len(PENALTIES), len(labels), int(labels.max()) + 1)
        for fold in folds.unique():
            rest = folds != fold
            kept = features if ignored is None else _without(features, ignored, labels, rest)
            scores[:, ~rest] = _ridge(kept[rest], labels[rest], kept[~rest], scores.shape[2])
        return max((_calibrated(one, labels) for one in scores), key=lambda found: found.likelihood)

    whole = best(None)
    subject = whole if backgrounds is None else best(backgrounds)
    return subject if subject.accuracy >= whole.accuracy - MOST_LOST else whole


def _folds(labels: Tensor, units: Tensor) -> Tensor:
    """Each class's units are dealt out in turn, so that every fold has some."""
    numbers = units.unique(return_inverse=True)[1]
    classes = torch.zeros(int(numbers.max()) + 1, dtype=torch.long).scatter_reduce(0, numbers, labels, "amax")
    shuffled = torch.randperm(len(classes), generator=torch.Generator().manual_seed(0))
    return (shuffled[classes[shuffled].argsort(stable=True)].argsort() % FOLDS)[numbers]


def _without(features: Tensor, ignored: Tensor, labels: Tensor, rows: Tensor) -> Tensor:
    """`features` (N, D) less their regression on `ignored` (N, K), fitted within the classes of the `rows` (N,)."""
    members = F.one_hot(labels[rows]).float()
    means = members.T @ ignored[rows] / members.sum(0).clamp_min(1)[:, None]
    return features - ignored @ (torch.linalg.pinv(ignored[rows] - means[labels[rows]]) @ features[rows])


def _ridge(features: Tensor, labels: Tensor, held: Tensor, classes: int) -> Tensor:
    """Scores (penalties, n, C) for the `held` features (n, D). Classes weigh alike, or a rare one would never win."""
    shares = F.normalize(1 / labels.bincount()[labels], 1, 0)
    mean = shares @ features
    weighted = (features - mean).T * shares
    variances, axes = torch.linalg.eigh(weighted @ (features - mean))
    products = axes.T @ torch.zeros(len(mean), classes).index_add(1, labels, weighted)
    floor = variances.mean().clamp_min(1e-12)
    return torch.stack([(held - mean) @ axes / (variances + penalty * floor) @ products for penalty in PENALTIES])


def _calibrated(scores: Tensor, labels: Tensor) -> LabelScores:
    """Fits a softmax to `scores` (N, C), together with the share of labels that were drawn from the wrong classes."""
    scores = scores / scores.std().clamp_min(1e-12)
    shares = F.normalize(1 / labels.bincount()[labels], 1, 0)
    own = torch.stack([(sharpness * scores).softmax(1).gather(1, labels[:, None]).T for sharpness in SHARPNESSES])
    if_wrong = (WRONG_SHARES * (1 - own) / (scores.shape[1] - 1)).flatten(0, 1)
    either = if_wrong + ((1 - WRONG_SHARES) * own).flatten(0, 1)
    likelihood, best = (either.log() @ shares).max(0)
    suggested = scores.argmax(1)
    return LabelScores(
        suggested, if_wrong[best] / either[best], float(shares @ (suggested == labels).float()), float(likelihood)
    )


def described(embedders: list[Embedder], parts: list[tuple[ImageSet, Tensor]]) -> tuple[Tensor, Tensor | None]:
    """The vectors (N, D) of each set's images at some indices (n,), and any `background_scores`."""
    vectors = [torch.cat([embedder.vectors(*part) for part in parts]) for embedder in embedders]
    return _side_by_side(vectors), background_scores(vectors[0]) if embedders[0].knows_words else None


def background_scores(vectors: Tensor) -> Tensor:
    """How like each kind of place (N, K) the images with SigLIP's `vectors` (N, D) are, beside the other kinds."""
    places = shipped_phrases([f"a photo of {place}" for place in PLACES])
    return vectors @ (places[1:] - places[0]).T


def plain_vectors(sketches: np.ndarray) -> Tensor:
    """Vectors (N, D) with no helper model: coarse colours, and pooled random filters (Saxe et al. 2011)."""
    filters = torch.randn(FILTERS, 1, FILTER_SIDE, FILTER_SIDE, generator=torch.Generator().manual_seed(0))
    filters -= filters.mean((2, 3), keepdim=True)
    greys = torch.from_numpy(sketches["grey"].copy())[:, None].split(BATCH)
    shapes = torch.cat([F.max_pool2d(F.conv2d(grey / 255, filters), 10, 9).relu().sqrt() for grey in greys])
    colours = F.avg_pool2d(torch.from_numpy(sketches["colours"].copy()).permute(0, 3, 1, 2) / 255, 2)
    return _side_by_side([shapes.flatten(1), colours.flatten(1)])


def _side_by_side(parts: list[Tensor]) -> Tensor:
    """The `parts`, each (N, D), centred and with the same total variance."""
    centred = [part - part.mean(0) for part in parts]
    return torch.cat([part / part.square().sum(1).mean().sqrt().clamp_min(1e-6) for part in centred], 1)
