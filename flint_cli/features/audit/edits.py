"""The edit that tests each concept. Donors are images of its class, and hosts are images of the others."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import torch
from torch import Tensor

from flint_cli.experiment import Edit, ImageFilter, TrialImages, filtered, pasted
from flint_cli.features.audit.concepts import LOCATED_PER_CLASS, Concept
from flint_cli.features.audit.images import AuditImages
from flint_cli.features.audit.marks.finder import Mark, MarkFinder
from flint_cli.features.audit.marks.frames import control_pixels, frame_masks
from flint_cli.features.audit.subject import Subject
from flint_cli.interpreter.regions import enlarge, hide, region
from flint_cli.support.statistics import groups_at, share

FEWEST_DONORS = 5
# A donor serves two hosts, as finding its subject is slow. Past this many, trials say more of it than of its class.
USES = 2
MOST_USES = 4
# Copies of a mark are much alike, so each may serve more hosts.
MARK_DONORS = 64
MARK_USES = 16
# Labels say little about some surroundings if their share in the class leads that in the others by less than this.
UNTIED = 0.25
# Yet the classifier goes by them if they raise its rate of mistaking other classes for theirs by this much.
MISLEADING = 0.1


@dataclass(frozen=True)
class Design:
    """An edit, with the rows (n,) of its `donors` and `hosts`. A mark's has the `mark` and its `stand_ins` (m,)."""

    edit: Edit
    donors: Tensor
    hosts: Tensor
    mark: Mark | None = None
    stand_ins: Tensor | None = None


class Designer:
    """Hosts are taken from the rows that are `eligible` (N,), or from all."""

    def __init__(self, images: AuditImages, subject: Subject, eligible: Tensor | None = None):
        self.images = images
        self.predictions = images.predictions
        self.subject = subject
        self.finder = MarkFinder(images, subject)
        self.eligible = torch.ones(len(images), dtype=torch.bool) if eligible is None else eligible

    def design(self, concept: Concept) -> Design:
        if concept.look:
            return self._filter(concept, concept.look)
        if concept.region == "outside":
            return self.swap(concept)
        if concept.other is not None:
            return self._insert(concept, concept.other)
        if concept.region == "inside":
            return self._exchange(
                concept, lambda _, rows: self.subject.masks(rows) & ~self._marked(concept.without, rows)
            )
        mark = None
        if concept.region == "mark":
            leader = concept.attributes[:1]
            mark = self.finder.find(leader, concept.class_index, MARK_DONORS) or self.finder.find(leader)
        return self._mark(concept, mark) if mark else self._attributes(concept)

    def swap(self, concept: Concept, only: list[int] | None = None) -> Design:
        """All but the area of both images' subjects comes from the donor, or `only` some attributes' part of that."""

        def outside(hosts: Tensor, donors: Tensor) -> Tensor:
            kept = [self.subject.masks(rows) | self._marked(concept.without, rows) for rows in (hosts, donors)]
            return ~(kept[0] | kept[1])

        def within(donors: Tensor, masks: Tensor) -> Tensor:
            return masks if only is None else masks & self._covered(only, donors, masks.shape[2:])

        return self._exchange(concept, outside, within)

    def hidden_subject(self, concept: Concept, colour: list[float]) -> Design:
        """A donor and its host, each with the area of both subjects painted out, so that no outline gives one away."""
        swap = self.swap(concept)

        def images(trials: Tensor) -> TrialImages:
            shown = swap.edit.images(trials)
            edited, control = (hide(pixels, ~shown.mask, colour) for pixels in (shown.donor, shown.host))
            return replace(shown, edited=edited, control=control)

        return replace(swap, edit=replace(swap.edit, images=images))

    def removal(self, concept: Concept) -> Design | None:
        """The cue taken from images that have the class. It is the control, so the effect is the share that is lost.

        It needs each object's own boxes. An edit that spares the cue does as much damage elsewhere.
        """
        objects = self.subject.objects
        c, other = concept.class_index, concept.other
        if objects is None or concept.region not in ("outside", "object"):
            return None
        order = self.images.audited_first
        is_own = objects.present[:, c]
        is_found = is_own & (self.images.about(c).predicted == c)
        hosts = order[(is_found if other is None else is_found & objects.present[:, other])[order]]
        is_plain = self.subject.covered & ~is_own & (True if other is None else ~objects.present[:, other])
        lacking, alike = (order[chosen[order]].flip(0) for chosen in (is_plain, is_own))

        def images(trials: Tensor) -> TrialImages:
            rows = (hosts[trials], lacking[trials % len(lacking)], alike[trials % len(alike)])
            host, plain, same = map(self.images.pixels, rows)
            own = objects.masks(rows[0], c)
            if other is None:
                around = [~(own | self.subject.masks(donors)) for donors in rows[1:]]
                return pasted(host, same, around[1], plain, around[0])
            cue = objects.masks(rows[0], other) & ~own
            elsewhere = cue.roll((cue.shape[2] // 2, cue.shape[3] // 2), (2, 3)) & ~own & ~cue
            return pasted(host, plain, elsewhere, plain, cue)

        return self._design(torch.arange(len(hosts)), images, lacking, hosts)

    def _insert(self, concept: Concept, other: int) -> Design:
        """The other object comes from images that lack the class. The control is that area of an image of neither."""
        objects = self.subject.objects
        assert objects
        order = self.images.training_first
        lacks = self.images.about(concept.class_index).classes != concept.class_index
        has = objects.present[:, other]
        donors, stand_ins = (order[chosen[order]] for chosen in (lacks & has, lacks & ~has))
        hosts = self._hosts(concept, ~has)[: MOST_USES * len(donors)]
        turns = torch.arange(len(hosts)) % max(len(donors), 1)

        def images(trials: Tensor) -> TrialImages:
            rows = (hosts[trials], donors[turns[trials]], stand_ins[trials % len(stand_ins)])
            host, donor, neither = map(self.images.pixels, rows)
            return pasted(host, donor, objects.masks(rows[1], other), neither)

        return self._design(turns, images, donors, hosts)

    def _exchange(
        self,
        concept: Concept,
        masks: Callable[[Tensor, Tensor], Tensor],
        within: Callable[[Tensor, Tensor], Tensor] = lambda donors, masks: masks,
    ) -> Design:
        """`masks(hosts, donors)` is pasted. The control does the same with a donor of the host's own class."""
        order = self.images.training_first[self.subject.covered[self.images.training_first]]
        is_suited = self._suited_donors(concept)
        own_classes = self.images.about(concept.class_index).classes
        classes = own_classes[order]
        donors_of = cache(lambda c: _preferred(order[classes == c], is_suited))
        donors = donors_of(concept.class_index)
        hosts = self._hosts(concept, self.subject.covered)[: MOST_USES * len(donors)]
        step = USES * max(len(classes.unique()) - 1, 1)

        def stand_in(trial: int, host: int) -> int:
            choices = donors_of(int(own_classes[host]))
            row = int(choices[trial // step % len(choices)])
            return row if row != host else int(choices[(trial // step + 1) % len(choices)])

        turns = _turns(len(hosts), len(donors))

        def images(trials: Tensor) -> TrialImages:
            taking = hosts[trials]
            giving = donors[turns[trials]]
            others = torch.tensor([stand_in(*pair) for pair in zip(trials.tolist(), taking.tolist(), strict=True)])
            mask, its_mask = (within(giving, masks(taking, rows)) for rows in (giving, others))
            host, donor, other = (self.images.pixels(rows) for rows in (taking, giving, others))
            return pasted(host, donor, mask, other, its_mask)

        return self._design(turns, images, donors, hosts)

    def _suited_donors(self, concept: Concept) -> Tensor:
        """Which images (N,) come first as donors, for the concept's class and for the controls."""
        suited = ~self.images.having(concept.without) if concept.without else torch.ones_like(self.eligible)
        if concept.region != "outside" or not concept.attributes:
            return suited
        # In a balanced set both classes have all surroundings, and a swap by labels would exchange nothing.
        has = self.images.having(concept.attributes)
        is_own = self.images.about(concept.class_index).classes == concept.class_index
        is_mistaken = self.images.about(concept.class_index).predicted == concept.class_index
        learnt = self.images.rows_of(self.images.splits[-1])
        tie = _lead(has[learnt], is_own[learnt])
        misleads = _lead(is_mistaken[~is_own], has[~is_own])
        return suited & (has == is_own) if tie < UNTIED and misleads > MISLEADING else suited

    def _mark(self, concept: Concept, mark: Mark) -> Design:
        """The mark's own pixels are pasted, and for the control the same area of an image that lacks it."""
        hosts = self._hosts(concept, ~self.images.having(concept.attributes[:1]))[: MARK_USES * len(mark.rows)]
        stand_ins = self.finder.lacking(concept.attributes[:1], concept.class_index)
        turns = torch.arange(len(hosts)) % len(mark.rows)

        def images(trials: Tensor) -> TrialImages:
            rows = (hosts[trials], mark.rows[turns[trials]], stand_ins[trials % len(stand_ins)])
            host, donor, other = map(self.images.pixels, rows)
            masks = mark.masks[turns[trials]]
            return pasted(host, donor, masks, control_pixels(host, masks, other))

        return replace(self._design(turns, images, mark.rows, hosts), mark=mark, stand_ins=stand_ins)

    def _attributes(self, concept: Concept) -> Design:
        """The cells that the attributes win are pasted. Surroundings go around the host's subject."""
        has = self.images.having(concept.attributes)
        order = self.images.training_first
        donors = order[(has & (self.images.about(concept.class_index).predicted == concept.class_index))[order]]
        spares_subject = concept.kind == "context"
        hosts = self._hosts(concept, ~has & self.subject.covered if spares_subject else ~has)[: MOST_USES * len(donors)]
        stand_ins = self.finder.lacking(concept.attributes, concept.class_index)
        turns = torch.arange(len(hosts)) % max(len(donors), 1)

        def images(trials: Tensor) -> TrialImages:
            rows = (hosts[trials], donors[turns[trials]], stand_ins[trials % len(stand_ins)])
            host, donor, other = map(self.images.pixels, rows)
            mask = self._covered(concept.attributes, rows[1], host.shape[2:])
            return pasted(host, donor, mask & ~self.subject.masks(rows[0]) if spares_subject else mask, other)

        return self._design(turns, images, donors, hosts)

    def _filter(self, concept: Concept, change: ImageFilter) -> Design:
        hosts = self._hosts(concept, self.eligible)
        seen = torch.tensor(concept.seen).clamp_max(len(self.images) - 1)

        def images(trials: Tensor) -> TrialImages:
            return filtered(self.images.pixels(hosts[trials]), self.images.pixels(seen[trials % len(seen)]), change)

        groups = groups_at(self.images.groups, hosts)
        return Design(Edit(torch.arange(len(hosts)), images, self.images.batch_size, change.steps, groups), seen, hosts)

    def _design(self, turns: Tensor, images: Callable[[Tensor], TrialImages], donors: Tensor, hosts: Tensor) -> Design:
        usable = turns if len(donors) >= FEWEST_DONORS else turns[:0]
        groups = groups_at(self.images.groups, hosts)
        return Design(Edit(usable, images, self.images.batch_size, groups=groups), donors, hosts)

    def _hosts(self, concept: Concept, among: Tensor) -> Tensor:
        """The rows (n,) `among` (N,) that are neither of the class nor taken for it."""
        known = self.images.about(concept.class_index)
        is_other = (known.classes != concept.class_index) & (known.predicted != concept.class_index)
        order = self.images.audited_first
        return order[(is_other & among & self.eligible)[order]]

    def _covered(self, attributes: list[int], rows: Tensor, size: torch.Size) -> Tensor:
        return enlarge((self.predictions.cells(attributes, rows) > 0).float(), size) > 0.5

    def _marked(self, attributes: list[int], rows: Tensor) -> Tensor:
        """Masks (n, 1, H, W) of the marks that `attributes` fire at, a frame included, in the images at `rows` (n,)."""
        if not attributes:
            return torch.tensor(False)
        pixels = self.images.pixels(rows)
        masks = region(self.predictions.cells(attributes, rows), pixels.shape[2:])
        if not self.finder.ground:
            masks |= frame_masks(pixels)
        return masks & self.images.having(attributes)[rows].view(-1, 1, 1, 1)


def _preferred(rows: Tensor, is_suited: Tensor) -> Tensor:
    """Those of `rows` (n,) that are suited (N,), unless they are too few."""
    suited = rows[is_suited[rows]]
    return suited if len(suited) >= 2 * FEWEST_DONORS else rows


def _turns(trials: int, donors: int) -> Tensor:
    """Each trial's donor (trials,). In each block of trials, the donors take turns and each has `USES` of them."""
    block = USES * LOCATED_PER_CLASS
    numbers = torch.arange(trials)
    return (numbers // block * LOCATED_PER_CLASS + numbers % LOCATED_PER_CLASS) % max(donors, 1)


def _lead(hits: Tensor, among: Tensor) -> float:
    """The share of `hits` (N,) `among` some images (N,), less that among the rest."""
    return (share(hits[among]) or 0) - (share(hits[~among]) or 0)
