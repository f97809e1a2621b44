"""Choosing a phrase for an attribute by contrast with where it is absent, and checking it on other images."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.features.naming.cells import Cells
from flint_cli.interpreter.regions import REGION_ABOVE
from flint_cli.run.names import Suggestion

# An attribute's full strength is its peak in the image where it is this many from the strongest.
FEWEST_FIRING = 5
MOST_IMAGES = 24
# It is absent from a cell below this share of that strength.
ABSENT_BELOW = 0.1
# The rest of the weight goes to the attribute's own classes. Else a tint on one class gets that class's subject.
ALL_CLASSES = 0.7
# A phrase's similarity to the cells without the attribute counts this much against it. At 1, odd words win that fit
# neither side.
CONTRAST = 0.7
LEAST_SCORE = 0.78
# A name must also beat the score that this share of random directions reach, as those too fire on nameable things.
DECOYS_NAMED = 0.1
# Two attributes are the same thing if their cells differ from the rest in directions this much alike.
SAME_THING = 0.6
ALTERNATIVES = 4
BLUR = "blur"
# Blur is the name only for an attribute that it predicts this well, as plain scenes are often a little soft.
LEAST_BLUR_SCORE = 0.9


class CellEvidence:
    """Where an attribute fires among the embedded cells `vectors` (N, P, D), and where it is absent.

    `firing` (n, P) weighs the cells of its strongest `images` (n,), and `absent` (N, P) sums to 1.
    """

    def __init__(self, vectors: Tensor, images: Tensor, firing: Tensor, absent: Tensor):
        self.vectors = vectors
        self.images = images
        self.firing = firing
        self.absent = absent
        self.sums = (firing[:, None] @ vectors[images])[:, 0]  # (n, D)
        self.inside = self.sums.sum(0) / firing.sum()  # (D,)
        self.outside = absent.flatten() @ vectors.flatten(0, 1)  # (D,)

    def ranked(self, phrases: Tensor) -> Tensor:
        """The order (K,) of `phrases` (K, D), best first."""
        return (phrases @ (self.inside - CONTRAST * self.outside)).argsort(descending=True, stable=True)

    def check(self, phrase: Tensor) -> float:
        """The chance that `phrase` (D,) fits a cell where the attribute fires better than one where it is absent."""
        return self._check(phrase[None], torch.zeros_like(self.images))

    def check_choice(self, phrases: Tensor) -> float:
        """`check` for the best of `phrases` (K, D). Each image tests the phrase that is chosen without it."""
        weights = self.firing.sum(1, keepdim=True)
        others = (self.sums.sum(0) - self.sums) / (weights.sum() - weights)
        chosen, which = ((others - CONTRAST * self.outside) @ phrases.T).argmax(1).unique(return_inverse=True)
        return self._check(phrases[chosen], which)

    def _check(self, phrases: Tensor, which: Tensor) -> float:
        """The area under the ROC curve, where `which` (n,) says which of `phrases` (K, D) each image tests."""
        won = 0.0
        for number, fit in enumerate((self.vectors @ phrases.T).unbind(2)):
            tested = which == number
            beaten = share_below(fit, self.absent)[self.images[tested]]
            won += float((beaten * self.firing[tested]).sum())
        return min(won / float(self.firing.sum()), 1.0)


def gather_evidence(cells: Cells, attribute: int) -> CellEvidence | None:
    """None if the attribute fires in too few images."""
    if len(cells.maps) < FEWEST_FIRING:
        return None
    strength = _strength(cells.maps[:, cells.attributes.index(attribute)])
    firing = torch.where(strength > REGION_ABOVE, strength.square(), 0)
    weights, images = firing.sum(1).topk(min(MOST_IMAGES, len(firing)))
    # So many images of equal weight would say as much as these do.
    if weights.sum().square() / weights.square().sum().clamp_min(1e-30) < FEWEST_FIRING:
        return None
    images = images[weights > 0]
    absent = _like_classes((strength < ABSENT_BELOW).float(), firing, cells.group)
    return CellEvidence(cells.vectors, images, firing[images], absent)


def check_blur(cells: Cells, attribute: int) -> float:
    """The chance that an image where the attribute fires is more blurred than one where it is absent."""
    whole = replace(cells, vectors=cells.blurriness[:, None, None], maps=cells.maps.mean(2, keepdim=True))
    evidence = gather_evidence(whole, attribute)
    return evidence.check(torch.ones(1)) if evidence else 0.5


def share_below(scores: Tensor, weights: Tensor) -> Tensor:
    """For each of `scores`, the sum of the `weights` of lower ones. Ties count half. All three have one shape."""
    _, ranks = scores.unique(return_inverse=True)
    tied = ranks.flatten().bincount(weights.flatten())
    return (tied.cumsum(0) - tied / 2)[ranks]


def _strength(maps: Tensor) -> Tensor:
    """An attribute's maps (N, P) from 0 to 1. One that is never quite silent is measured from its quietest cells."""
    raised = maps - maps.flatten().quantile(0.1)
    full = raised.amax(1).topk(FEWEST_FIRING).values[-1]
    return (raised / full.clamp_min(1e-30)).clamp(0, 1)


def _like_classes(absent: Tensor, firing: Tensor, group: Tensor) -> Tensor:
    """`absent` (N, P), shifted to the classes `group` (N,) that `firing` (N, P) lies in. It sums to 1."""
    wanted = group.bincount(firing.sum(1)) / firing.sum()
    found = group.bincount(absent.sum(1)) / absent.sum()
    # The floor keeps a few cells of a class from standing for all.
    matched = absent * (wanted / found.clamp_min(0.02))[group, None]
    return F.normalize(matched.lerp(absent, ALL_CLASSES).flatten(), p=1, dim=0).view_as(absent)


class Chooser:
    """Hands out `phrases`, embedded as `vectors` (K, D), so that different things get different names."""

    def __init__(self, phrases: list[str], vectors: Tensor):
        self.phrases = phrases
        self.vectors = vectors
        # The phrases that are taken, each with the direction (D,) that sets its first attribute's cells apart.
        self.taken: dict[int, Tensor] = {}

    def name(self, cells: Cells) -> list[Suggestion]:
        """The clearest attributes choose first."""
        gathered = {j: gather_evidence(cells, j) for j in cells.attributes}
        usable = {j: evidence for j, evidence in gathered.items() if evidence}
        rare = [Suggestion(j, None, None, [], "it fires in too few images") for j in gathered if j not in usable]
        order = sorted(usable, key=lambda j: -usable[j].check_choice(self.vectors))
        by_chance = self._score_by_chance(cells)
        return [self._choose(j, usable[j], check_blur(cells, j), by_chance) for j in order] + rare

    def _score_by_chance(self, cells: Cells) -> float:
        decoys = replace(cells, attributes=list(range(cells.decoys.shape[1])), maps=cells.decoys)
        gathered = (gather_evidence(decoys, number) for number in decoys.attributes)
        scores = torch.tensor([evidence.check_choice(self.vectors) if evidence else 0.0 for evidence in gathered])
        return float(scores.quantile(1 - DECOYS_NAMED, interpolation="higher"))

    def _choose(self, attribute: int, evidence: CellEvidence, blur_score: float, by_chance: float) -> Suggestion:
        lead = evidence.inside - evidence.outside
        others = {i for i, held in self.taken.items() if F.cosine_similarity(lead, held, dim=0) < SAME_THING}
        free = torch.tensor([i for i in range(len(self.phrases)) if i not in others])
        vectors = self.vectors[free]
        best = free[evidence.ranked(vectors)[: 1 + ALTERNATIVES]].tolist()
        listed = [self.phrases[i] for i in best]
        score = evidence.check_choice(vectors)
        if blur_score >= max(score, LEAST_BLUR_SCORE) and BLUR in self.phrases:
            return Suggestion(attribute, BLUR, blur_score, [name for name in listed[:ALTERNATIVES] if name != BLUR])
        reason = "a phrase predicts a random direction as well" if score < by_chance else None
        # The least bad of phrases that all miss can still set the cells apart.
        if score < LEAST_SCORE or self.vectors[best[0]] @ evidence.inside <= 0:
            reason = "no phrase predicts where it fires"
        if reason:
            return Suggestion(attribute, None, score, listed[:ALTERNATIVES], reason)
        self.taken.setdefault(best[0], lead)
        return Suggestion(attribute, listed[0], score, listed[1:])
