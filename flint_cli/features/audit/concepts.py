"""What an audit tests: each mark, and for each class what lies outside its subject and what lies inside."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from flint_cli.data.samples import sample_indices
from flint_cli.experiment import ImageFilter
from flint_cli.features.audit.companions import companions
from flint_cli.features.audit.images import AuditImages
from flint_cli.features.audit.marks.filters import FoundFilter, find_filters
from flint_cli.features.audit.marks.finder import FEWEST_IMAGES, MarkFinder
from flint_cli.features.audit.subject import Subject
from flint_cli.run.predictions import Predictions
from flint_cli.run.presence import Presence
from flint_cli.run.run import Run
from flint_cli.support.pooling import average_pool
from flint_cli.support.records import Record
from flint_cli.support.sharing import shared
from flint_cli.support.statistics import auc

Kind = Literal["mark", "context", "object", "unknown"]
Region = Literal["mark", "image", "outside", "inside", "attributes", "object"]

# An attribute goes with a class if its mean there is this many times its mean elsewhere,
LEAST_RATIO = 1.25
# and its lead is this share of the largest lead among the class's attributes of its kind.
LEAST_LEAD = 0.1
# How well an attribute must tell a mark's images from the rest of their class to be part of that mark.
SAME_MARK_AUC = 0.95
CLASSES_PER_MARK = 3
FILTER_TRIALS = 12
# The share of an attribute's map that lies on the subject: at least this for an object, and at most that for context.
ON_SUBJECT = 0.75
OFF_SUBJECT = 0.4
# Those shares are taken on so many images a class, and on no more in all.
LOCATED_PER_CLASS = 24
MOST_LOCATED = 600


class Concept(Record):
    """A `region` of a class's images, and the `attributes` that lie there, strongest first. There may be none.

    One with a `look` lies on the whole image. It was `seen` on these rows, which are a `share` of the class.
    An `outside` or `inside` region leaves out the marks whose attributes are `without`: they have their own findings.
    An `object` is that of the `other` class.
    """

    class_index: int
    attributes: list[int]
    kind: Kind
    region: Region = "attributes"
    look: ImageFilter | None = None
    seen: list[int] = []
    share: float | None = None
    without: list[int] = []
    other: int | None = None


class Concepts(Record):
    """Each attribute's kind, and the concepts."""

    kinds: list[Kind]
    concepts: list[Concept]

    def of_kind(self, *kinds: Kind) -> list[int]:
        return [attribute for attribute, kind in enumerate(self.kinds) if kind in kinds]

    def filter_of(self, attribute: int) -> ImageFilter | None:
        """The filter that an attribute stands for, if it is a mark's and that mark is one."""
        looks = [concept.look for concept in self.concepts if attribute in concept.attributes and concept.look]
        return looks[0] if looks and self.kinds[attribute] == "mark" else None

    def whole_marks(self, attributes: list[int]) -> list[int]:
        """`attributes`, and the others of any mark that one of them belongs to."""
        marks = [
            one.attributes for one in self.concepts if one.region == "mark" and set(one.attributes) & set(attributes)
        ]
        return list(dict.fromkeys(attributes + [attribute for mark in marks for attribute in mark]))

    def gathered(self, attributes: list[int], predictions: Predictions) -> Concept:
        """Any attributes as one concept, of the first one's kind and the class that has most of them."""
        classes = predictions.truth.shape[1] or int(predictions.predicted.max()) + 1
        c = _homes(_means(predictions, classes), attributes)[0]
        kind = self.kinds[attributes[0]]
        return Concept(
            class_index=c, attributes=attributes, kind=kind, region="mark" if kind == "mark" else "attributes"
        )


@dataclass(frozen=True)
class _Means:
    """Each attribute's mean (C, J) in the images that f gives a class, and in the others."""

    inside: Tensor
    outside: Tensor


def find_concepts(run: Run, images: AuditImages, subject: Subject) -> Concepts:
    predictions = images.splits[-1].predictions
    means = _means(predictions, len(run.classes))
    concepts = _mark_concepts(run, MarkFinder(images, subject), means)
    marks = {attribute for concept in concepts for attribute in concept.attributes}
    for found in find_filters(images, len(run.classes)):
        own = _standing_for(images.predictions, found)
        marks.update(own)
        concepts.append(_filter_concept(found, own or _responding(run, images, found)))
    kinds = _kinds_by_place(run, images, subject)
    kinds = ["mark" if attribute in marks else kind for attribute, kind in enumerate(kinds)]

    def going_with(c: int, kind: Kind) -> list[int]:
        return _going_with(means, c, torch.tensor([other == kind for other in kinds]) & ~run.scan.dead)

    source = subject.source
    regions: list[tuple[Region, Kind, bool]] = [
        ("outside", "context", source.established or source.aligned),
        ("inside", "object", source.established),
    ]
    for region, kind, is_known in regions:
        for c in range(len(run.classes)):
            attributes = going_with(c, kind) or going_with(c, "unknown")
            shown = kind if is_known else "unknown"
            concepts.append(Concept(class_index=c, attributes=attributes, kind=shown, region=region))
    for c, other in companions(images, subject):
        concepts.append(Concept(class_index=c, attributes=[], kind="context", region="object", other=other))
    return Concepts(kinds=kinds, concepts=concepts)


def _kinds_by_place(run: Run, images: AuditImages, subject: Subject) -> list[Kind]:
    """By how much of each attribute's map lies on the subject."""
    rows = images.training_first[subject.covered[images.training_first]]
    classes = images.predictions.classes[rows]
    each = min(LOCATED_PER_CLASS, MOST_LOCATED // len(classes.unique()) + 1)
    rows = torch.cat([rows[classes == c][:each] for c in classes.unique()])
    winners = images.predictions.winners[rows].long()
    strengths = images.predictions.strengths[rows].float()
    masks = torch.cat(list(shared(subject.masks, rows.split(images.batch_size), "Finding the subject")))
    # A cell that is half subject counts as on it, or a small subject would have hardly any.
    covered = (2 * average_pool(masks.float(), (winners.shape[1], winners.shape[2]))[:, 0]).clamp_max(1)
    totals, inside = (
        torch.zeros(run.attribute_count).index_add_(0, winners.flatten(), values.flatten())
        for values in (strengths, strengths * covered)
    )

    def kind(share: float) -> Kind:
        if share >= ON_SUBJECT and subject.source.established:
            return "object"
        return "context" if share <= OFF_SUBJECT else "unknown"

    return [kind(share) for share in (inside / totals).tolist()]


def _mark_concepts(run: Run, finder: MarkFinder, means: _Means) -> list[Concept]:
    predictions = finder.images.predictions

    def judge(attribute: int) -> str | None:
        mark = None if run.scan.dead[attribute] else finder.find([attribute])
        return None if mark is None else "frame" if mark.pattern is None else "pattern"

    found = dict(enumerate(shared(judge, range(run.attribute_count), "Looking for marks")))
    concepts = []
    for attributes in _grouped(finder.images.splits[-1].predictions, found):
        usual = predictions[finder.strongest(attributes[:1])[: 2 * FEWEST_IMAGES]].commonest(by_answers=True)
        # An attribute may fire at a watermark in one class, and at a hem in another.
        homes = [c for c in _homes(means, attributes) if c == usual or finder.find(attributes[:1], c)] or [usual]
        concepts += [Concept(class_index=c, attributes=attributes, kind="mark", region="mark") for c in homes]
    return concepts


def _filter_concept(found: FoundFilter, attributes: list[int]) -> Concept:
    return Concept(
        class_index=found.class_index,
        attributes=attributes,
        kind="mark",
        region="image",
        look=found.change,
        seen=found.having.tolist(),
        share=len(found.having) / (len(found.having) + len(found.lacking)),
    )


def _means(predictions: Predictions, classes: int) -> _Means:
    answers = predictions.answers(classes)
    totals = answers.T.float() @ predictions.activations
    counts = answers.sum(0)[:, None]
    others = predictions.activations.sum(0) - totals
    return _Means(totals / counts.clamp_min(1), others / (len(predictions) - counts).clamp_min(1))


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


def _standing_for(predictions: Predictions, found: FoundFilter) -> list[int]:
    """The attributes that tell a filter's images from the rest of their class, and from the other classes."""
    if len(found.lacking) < FEWEST_IMAGES:
        return []
    others = predictions.about(found.class_index).classes != found.class_index
    scores = {
        j: min(auc(levels[found.having], levels[rest]) for rest in (found.lacking, others))
        for j, levels in enumerate(predictions.activations.T)
    }
    return sorted((j for j, score in scores.items() if score >= SAME_MARK_AUC), key=lambda j: -scores[j])


@torch.no_grad()
def _responding(run: Run, images: AuditImages, found: FoundFilter) -> list[int]:
    """The attribute through which the filter does most for its class, when other images are given it."""
    others = (images.about(found.class_index).classes != found.class_index).nonzero()[:, 0]
    rows = others[sample_indices(len(others), FILTER_TRIALS, 0)]
    changed = run.model.attributes_of(found.change.apply(images.pixels(rows))).values.cpu()
    head = run.model.head.detach().cpu()
    rise = (changed - images.predictions.activations[rows]).mean(0).clamp_min(0)
    return [int((rise * (head[:, found.class_index] - head.mean(1))).argmax())]


def _grouped(predictions: Predictions, found: dict[int, str | None]) -> list[list[int]]:
    """The attributes of each mark, given what each was `found` to fire at. A frame has one for each side."""
    strength = predictions.activations.topk(min(FEWEST_IMAGES, len(predictions)), 0).values.mean(0)
    free = strength.argsort(descending=True, stable=True).tolist()
    groups = []
    for leader in [j for j in free if found[j]]:
        if leader in free:
            free.remove(leader)
            followers = _followers(predictions, leader, free, found)
            if found[leader] == "frame":
                followers += [j for j in free if found[j] == "frame" and j not in followers]
            free = [j for j in free if j not in followers]
            groups.append([leader, *followers])
    return groups


def _followers(predictions: Predictions, leader: int, others: list[int], found: dict[int, str | None]) -> list[int]:
    """Those of `others` that fire on the leader's images and no more.

    Within the leader's class, that is: among all images, every part of the class's subject goes with its mark too.
    """
    levels = predictions.activations
    marked = Presence(predictions).has(predictions, [leader])
    usual = predictions[marked].commonest()
    alike = ~marked & (predictions.about(usual).classes == usual)
    followers = []
    for j in others:
        is_mark = found[j] is not None
        if int(alike.sum()) >= 2 * FEWEST_IMAGES and not is_mark:
            follows = min(auc(levels[marked, j], levels[rest, j]) for rest in (alike, ~marked)) >= SAME_MARK_AUC
        else:
            follows = is_mark and auc(levels[marked, j], levels[~marked, j]) >= SAME_MARK_AUC - 0.05
        if follows:
            followers.append(j)
    return followers
