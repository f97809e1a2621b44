"""Attributes that mean one thing, taken together: a mark, a class's surroundings, or its subject."""

from dataclasses import dataclass

import torch
from torch import Tensor

from flint_cli.data.samples import sample_indices
from flint_cli.engine.kinds.look_search import Sighting, find_looks
from flint_cli.engine.kinds.looks import Look
from flint_cli.engine.kinds.sorting import FEWEST_IMAGES, Kind, Sorter
from flint_cli.engine.pool import Pool
from flint_cli.run.readout import Readout
from flint_cli.run.run import Run
from flint_cli.support.records import Record
from flint_cli.support.statistics import auc, presence_levels

# An attribute goes with a class if its mean there is this many times its mean elsewhere,
LEAST_RATIO = 1.25
# and its lead is this share of the largest lead among the class's attributes of its kind.
LEAST_LEAD = 0.1
# How well an attribute must tell a mark's images from the rest of their class to be part of that mark.
SAME_MARK_AUC = 0.95
CLASSES_PER_MARK = 3
LOOK_TRIALS = 12


class Concept(Record):
    """`attributes`, strongest first, that go with a class.

    One with a `look` lies on the whole image. It was `seen` on these rows of the pool that it was found in, which are
    a `share` of the class, and its attributes are those that respond to it most.

    A mark with a `place` (top, left, bottom and right, in cells) lies there alone, wherever else its attributes fire.
    """

    class_index: int
    attributes: list[int]
    kind: Kind
    frame: bool = False
    place: list[int] | None = None
    look: Look | None = None
    seen: list[int] = []
    share: float | None = None

    def having(self, readout: Readout) -> Tensor:
        """Which images (N,) have it."""
        level = readout.level(self.attributes)
        having = level > presence_levels(level[:, None])
        if self.place:
            having &= self.cells(readout, torch.arange(len(readout))).flatten(1).amax(1) > 0
        return having

    def cells(self, readout: Readout, rows: Tensor) -> Tensor:
        """Its maps (n, h, w) in the images at `rows` (n,)."""
        cells = readout.cells(self.attributes, rows)
        if not self.place:
            return cells
        top, left, bottom, right = self.place
        inside = torch.zeros(cells.shape[1:], dtype=torch.bool)
        inside[top:bottom, left:right] = True
        return cells * inside


class Concepts(Record):
    """Each attribute's kind, and the concepts that they form."""

    kinds: list[Kind]
    concepts: list[Concept]

    def of_kind(self, *kinds: Kind) -> list[int]:
        return [attribute for attribute, kind in enumerate(self.kinds) if kind in kinds]

    def look_of(self, attribute: int) -> Look | None:
        """The look that an attribute stands for, if it is a mark's and that mark is one."""
        looks = [concept.look for concept in self.concepts if attribute in concept.attributes and concept.look]
        return looks[0] if looks and self.kinds[attribute] == "mark" else None

    def is_frame(self, attribute: int) -> bool:
        return any(concept.frame and attribute in concept.attributes for concept in self.concepts)

    def gathered(self, attributes: list[int], readout: Readout) -> Concept:
        """Any attributes as one concept, of the first one's kind and the class that has most of them."""
        c = _homes(_means(readout, int(readout.predicted.max()) + 1), attributes)[0]
        return Concept(
            class_index=c,
            attributes=attributes,
            kind=self.kinds[attributes[0]],
            frame=self.is_frame(attributes[0]),
            look=self.look_of(attributes[0]),
        )


@dataclass(frozen=True)
class _Means:
    """Each attribute's mean (C, J) in the images that f gives a class, and in the others."""

    inside: Tensor
    outside: Tensor


def find_concepts(run: Run, pool: Pool) -> Concepts:
    """From the training images where possible: that is where an attribute and a class came to go together."""
    sorter = Sorter(run, pool)
    kinds, frames = sorter.kinds()
    means = _means(pool.readout, len(run.classes))
    concepts = []
    for attributes in _marks(pool.readout, kinds, frames):
        frame = any(attribute in frames for attribute in attributes)
        homes = sorter.bearers(attributes[0], _homes(means, attributes))
        place = None if frame else sorter.place(attributes[0])
        concepts += [
            Concept(class_index=c, attributes=attributes, kind="mark", frame=frame, place=place) for c in homes
        ]
        for attribute in attributes:
            kinds[attribute] = "mark"
    for sighting in find_looks(pool):
        own = _standing_for(pool.readout, sighting)
        concepts.append(
            Concept(
                class_index=sighting.class_index,
                attributes=own or _responding(run, pool, sighting),
                kind="mark",
                look=sighting.look,
                seen=sighting.having.tolist(),
                share=len(sighting.having) / (len(sighting.having) + len(sighting.lacking)),
            )
        )
        for attribute in own:
            kinds[attribute] = "mark"
    shared: tuple[Kind, ...] = ("context", "object")
    for kind in shared:
        eligible = torch.tensor([other == kind for other in kinds]) & ~run.scan.dead
        for c in range(len(run.classes)):
            if attributes := _going_with(means, c, eligible):
                concepts.append(Concept(class_index=c, attributes=attributes, kind=kind))
    return Concepts(kinds=kinds, concepts=concepts)


def _means(readout: Readout, classes: int) -> _Means:
    totals = torch.zeros(classes, readout.activations.shape[1]).index_add_(0, readout.predicted, readout.activations)
    counts = readout.predicted.bincount(minlength=classes)[:, None]
    return _Means(totals / counts.clamp_min(1), (totals.sum(0) - totals) / (len(readout) - counts).clamp_min(1))


def _going_with(means: _Means, class_index: int, eligible: Tensor) -> list[int]:
    inside = means.inside[class_index]
    outside = means.outside[class_index]
    lead = (inside - outside) * (eligible & (inside > LEAST_RATIO * outside))
    order = lead.argsort(descending=True, stable=True)
    return order[lead[order] > LEAST_LEAD * lead.max()].tolist()


def _homes(means: _Means, attributes: list[int]) -> list[int]:
    """The class that has most of a mark, and any others that it goes with."""
    inside = means.inside[:, attributes].sum(1)
    outside = means.outside[:, attributes].sum(1)
    first, *others = inside.argsort(descending=True, stable=True)[:CLASSES_PER_MARK].tolist()
    return [first, *(c for c in others if inside[c] > LEAST_RATIO * outside[c])]


def _standing_for(readout: Readout, sighting: Sighting) -> list[int]:
    """The attributes that tell a look's images from the rest of their class, and from the other classes."""
    if len(sighting.lacking) < FEWEST_IMAGES:
        return []
    others = readout.classes != sighting.class_index
    scores = {
        j: min(auc(levels[sighting.having], levels[rest]) for rest in (sighting.lacking, others))
        for j, levels in enumerate(readout.activations.T)
    }
    return sorted((j for j, score in scores.items() if score >= SAME_MARK_AUC), key=lambda j: -scores[j])


@torch.no_grad()
def _responding(run: Run, pool: Pool, sighting: Sighting) -> list[int]:
    """The attribute through which the look does most for its class, when other images are given it."""
    others = (pool.readout.classes != sighting.class_index).nonzero()[:, 0]
    rows = others[sample_indices(len(others), LOOK_TRIALS, 0)]
    changed = run.model.attributes_of(sighting.look.apply(pool.pixels(rows))).values.cpu()
    head = run.model.head.detach().cpu()
    rise = (changed - pool.readout.activations[rows]).mean(0).clamp_min(0)
    return [int((rise * (head[:, sighting.class_index] - head.mean(1))).argmax())]


def _marks(readout: Readout, kinds: list[Kind], frames: list[int]) -> list[list[int]]:
    """The attributes of each mark: a frame has one for each side, and a logo one for its halo."""
    strength = readout.activations.topk(min(FEWEST_IMAGES, len(readout)), 0).values.mean(0)
    free = strength.argsort(descending=True, stable=True).tolist()
    groups = []
    for leader in [j for j in free if kinds[j] == "mark"]:
        if leader in free:
            free.remove(leader)
            followers = _followers(readout, leader, free, kinds)
            if leader in frames:
                followers += [j for j in free if j in frames and j not in followers]
            free = [j for j in free if j not in followers]
            groups.append([leader, *followers])
    return groups


def _followers(readout: Readout, leader: int, others: list[int], kinds: list[Kind]) -> list[int]:
    """Those of `others` that fire on the leader's images and no more.

    Within the leader's class, that is: among all images, every part of the class's subject goes with its mark too.
    """
    levels = readout.activations
    having = levels[:, leader] > presence_levels(levels[:, [leader]])
    alike = ~having & (readout.classes == readout.classes[having].mode().values)
    followers = []
    for j in others:
        is_mark = kinds[j] == "mark"
        if int(alike.sum()) >= 2 * FEWEST_IMAGES and not is_mark:
            follows = min(auc(levels[having, j], levels[rest, j]) for rest in (alike, ~having)) >= SAME_MARK_AUC
        else:
            follows = is_mark and auc(levels[having, j], levels[~having, j]) >= SAME_MARK_AUC - 0.05
        if follows:
            followers.append(j)
    return followers
