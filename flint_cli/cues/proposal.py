"""Which cues an audit edits: each mark and filter, and for each class its background and its subject."""

from collections.abc import Iterator

import torch
from torch import Tensor

from flint_cli.cues.background import Background, SubjectSwap
from flint_cli.cues.bench import Bench
from flint_cli.cues.companion import find_companions
from flint_cli.cues.cue import AnyCue, Cue, Kind
from flint_cli.cues.filter import Filter, FoundFilter, find_filters
from flint_cli.cues.mark import AttributeRegion, MarkCue
from flint_cli.data.samples import sample_indices
from flint_cli.experiment import ImageFilter, ImagePool
from flint_cli.regions.marks import FEWEST_SIGHTINGS
from flint_cli.regions.masks import Subject
from flint_cli.regions.patches import pattern_text
from flint_cli.run.predictions import Predictions
from flint_cli.run.run import Run
from flint_cli.run.scored import Presence
from flint_cli.support.devices import average_pool
from flint_cli.support.records import Record
from flint_cli.support.sharing import shared
from flint_cli.support.statistics import auc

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


class Cues(Record):
    """Each attribute's kind, and the cues."""

    kinds: list[Kind]
    cues: list[AnyCue]

    def of_kind(self, *kinds: Kind) -> list[int]:
        return [attribute for attribute, kind in enumerate(self.kinds) if kind in kinds]

    def filter_of(self, attribute: int) -> ImageFilter | None:
        """The filter that an attribute stands for, if it is a mark's and that mark is one."""
        changes = [cue.change for cue in self.cues if isinstance(cue, Filter) and attribute in cue.attributes]
        return changes[0] if changes and self.kinds[attribute] == "mark" else None

    def whole_marks(self, attributes: list[int]) -> list[int]:
        """`attributes`, and the others of any mark that one of them belongs to."""
        marks = [cue for cue in self.cues if isinstance(cue, MarkCue) and set(cue.attributes) & set(attributes)]
        return list(dict.fromkeys(attributes + [attribute for mark in marks for attribute in mark.attributes]))

    def gathered(self, run: Run, attributes: list[int], predictions: Predictions) -> Cue:
        """Any attributes as one cue, of the first one's kind and the class that has most of them."""
        c = _homes(predictions, len(run.classes), attributes)[0]
        kind = self.kinds[attributes[0]]
        cue = MarkCue if kind == "mark" else AttributeRegion
        return cue(class_index=c, class_name=run.classes[c], attributes=attributes, kind=kind)


def find_cues(bench: Bench) -> Cues:
    run = bench.run
    cues: list[Cue] = [*_marks(bench)]
    marks = {attribute for cue in cues for attribute in cue.attributes}
    for found in find_filters(bench.images, len(run.classes)):
        own = _standing_for(bench.images.predictions, found)
        marks.update(own)
        c, seen = found.class_index, found.having.tolist()
        share = len(seen) / (len(seen) + len(found.lacking))
        cue = Filter(class_index=c, class_name=run.classes[c], change=found.change, seen=seen, share=share)
        cues.append(cue.model_copy(update={"attributes": own or _responding(run, bench.images, found)}))
    kinds = _kinds_by_place(run, bench.images, bench.subject)
    kinds = ["mark" if attribute in marks else kind for attribute, kind in enumerate(kinds)]
    inside, elsewhere = _means(bench.images.training.predictions, len(run.classes))
    leads = (inside - elsewhere) * (inside > LEAST_RATIO * elsewhere) * ~run.scan.dead

    def going_with(c: int, kind: Kind) -> list[int]:
        lead = leads[c] * torch.tensor([other == kind for other in kinds])
        order = lead.argsort(descending=True, stable=True)
        own = order[lead[order] > LEAST_LEAD * lead.max()].tolist()
        return own if own or kind == "unknown" else going_with(c, "unknown")

    source = bench.subject.source
    # Elsewhere the band may hold part of the subject, so swapping it shows nothing.
    outside: Kind = "context" if source.established or source.aligned else "unknown"
    for c, name in enumerate(run.classes):
        if outside == "context" or not source.fills_frame:
            background = Background(class_index=c, class_name=name, attributes=going_with(c, "context"))
            cues.append(background.model_copy(update={"kind": outside, "is_band": not source.established}))
        if source.established:
            cues.append(SubjectSwap(class_index=c, class_name=name, attributes=going_with(c, "object")))
    return Cues(kinds=kinds, cues=[*cues, *find_companions(bench)])


def _kinds_by_place(run: Run, images: ImagePool, subject: Subject) -> list[Kind]:
    """By how much of each attribute's map lies on the subject."""
    rows = images.as_donors(subject.covered)
    classes = images.predictions.classes[rows]
    each = min(LOCATED_PER_CLASS, MOST_LOCATED // len(classes.unique()) + 1)
    rows = torch.cat([subject.first_trusted(rows[classes == c], each) for c in classes.unique()])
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


def _marks(bench: Bench) -> Iterator[MarkCue]:
    run, finder = bench.run, bench.finder
    training = bench.images.training.predictions

    def sighting(attribute: int) -> str | None:
        mark = None if run.scan.dead[attribute] else finder.find([attribute])
        return None if mark is None else "frame" if mark.pattern is None else "pattern"

    found = list(shared(sighting, range(run.attribute_count), "Looking for marks"))
    for attributes in _grouped(training, found):
        strongest = finder.strongest(attributes[:1])[: 2 * FEWEST_SIGHTINGS]
        usual = bench.images.predictions[strongest].commonest(by_answers=True)
        # An attribute may fire at a watermark in one class, and at a hem in another.
        homes = _homes(training, len(run.classes), attributes)
        for c in [c for c in homes if c == usual or finder.find(attributes[:1], c)] or [usual]:
            cue = MarkCue(class_index=c, class_name=run.classes[c], attributes=attributes)
            mark = cue.located(bench)
            pattern = None if mark is None or mark.pattern is None else pattern_text(mark.pattern)
            yield cue.model_copy(update={"pattern": pattern})


def _means(predictions: Predictions, classes: int) -> tuple[Tensor, Tensor]:
    """Each attribute's mean (C, J) in the images that f gives a class, and in the others."""
    answers = predictions.answers(classes)
    totals = answers.T.float() @ predictions.activations
    counts = answers.sum(0)[:, None]
    others = predictions.activations.sum(0) - totals
    return totals / counts.clamp_min(1), others / (len(predictions) - counts).clamp_min(1)


def _homes(predictions: Predictions, classes: int, attributes: list[int]) -> list[int]:
    """The class that has most of a mark, and any others that it goes with."""
    inside, outside = (means[:, attributes].sum(1) for means in _means(predictions, classes))
    first, *others = inside.argsort(descending=True, stable=True)[:CLASSES_PER_MARK].tolist()
    return [first, *(c for c in others if inside[c] > LEAST_RATIO * outside[c])]


def _standing_for(predictions: Predictions, found: FoundFilter) -> list[int]:
    """The attributes that tell a filter's images from the rest of their class, and from the other classes."""
    if len(found.lacking) < FEWEST_SIGHTINGS:
        return []
    others = predictions.about(found.class_index).classes != found.class_index
    scores = {
        j: min(auc(levels[found.having], levels[rest]) for rest in (found.lacking, others))
        for j, levels in enumerate(predictions.activations.T)
    }
    return sorted((j for j, score in scores.items() if score >= SAME_MARK_AUC), key=lambda j: -scores[j])


@torch.no_grad()
def _responding(run: Run, images: ImagePool, found: FoundFilter) -> list[int]:
    """The attribute through which the filter does most for its class, when other images are given it."""
    others = (images.about(found.class_index).classes != found.class_index).nonzero()[:, 0]
    rows = others[sample_indices(len(others), FILTER_TRIALS, 0)]
    changed = run.model.attributes_of(found.change.apply(images.pixels(rows))).values.cpu()
    head = run.model.head.detach().cpu()
    rise = (changed - images.predictions.activations[rows]).mean(0).clamp_min(0)
    return [int((rise * (head[:, found.class_index] - head.mean(1))).argmax())]


def _grouped(predictions: Predictions, found: list[str | None]) -> list[list[int]]:
    """The attributes of each mark, given what each was `found` to fire at. A frame has one for each side."""
    strength = predictions.activations.topk(min(FEWEST_SIGHTINGS, len(predictions)), 0).values.mean(0)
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


def _followers(predictions: Predictions, leader: int, others: list[int], found: list[str | None]) -> list[int]:
    """Those of `others` that fire on the leader's images and no more.

    Within the leader's class, that is: among all images, every part of the class's subject goes with its mark too.
    """
    levels = predictions.activations
    marked = Presence(predictions).has(predictions, [leader])
    usual = predictions[marked].commonest()
    alike = ~marked & (predictions.about(usual).classes == usual)

    def follows(j: int) -> bool:
        if found[j]:
            return auc(levels[marked, j], levels[~marked, j]) >= SAME_MARK_AUC - 0.05
        aucs = (auc(levels[marked, j], levels[rest, j]) for rest in (alike, ~marked))
        return int(alike.sum()) >= 2 * FEWEST_SIGHTINGS and min(aucs) >= SAME_MARK_AUC

    return list(filter(follows, others))
