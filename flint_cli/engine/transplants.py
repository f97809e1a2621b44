"""Carrying a concept's pixels into images of other classes, beside a control that carries all but the concept."""

from dataclasses import dataclass

import torch
from torch import Tensor

from flint_cli.classifiers.predictor import Predictor
from flint_cli.engine.concepts import Concept, Concepts
from flint_cli.engine.kinds.frames import frame_masks
from flint_cli.engine.pool import Pool
from flint_cli.interpreter.regions import enlarge, region
from flint_cli.support.pooling import average_pool
from flint_cli.support.sharing import shared

# No figure is given from fewer images than this.
FEWEST_IMAGES = 10
# A region may be tried on this many hosts, before the trials say more of it than of the concept.
USES_PER_DONOR = 4
CONTROL_CANDIDATES = 48


@dataclass(frozen=True)
class Transplanted:
    """Images (n, C, H, W) of some trials: each `donor`, its `host`, and the host with the concept and the control.

    `masks` (n, 1, H, W) say what was carried.
    """

    donor: Tensor
    masks: Tensor
    host: Tensor
    changed: Tensor
    control: Tensor


@dataclass(frozen=True)
class Answers:
    """f's probabilities (n, C) for the hosts with the concept, and with the control."""

    changed: Tensor
    control: Tensor


class Experiment:
    """A seeded series of trials of one concept. Donors have it, and f gives them its class; hosts do neither.

    Both come from the first of `pools` that has enough of them. The concept was found in the last.
    """

    def __init__(self, concept: Concept, known: Concepts, pools: list[Pool]):
        self.concept = concept
        self.subject = known.of_kind("object")
        self.random = torch.Generator().manual_seed(0)
        self.source, self.donors = _first_with_enough([(pool, self._donors(pool)) for pool in pools])
        if concept.seen:
            self.source = pools[-1]
            self.donors = torch.tensor(concept.seen)
        self.target, self.hosts = _first_with_enough([(pool, self._hosts(pool)) for pool in pools])
        self.candidates = self._control_candidates()

    @property
    def most(self) -> int:
        """How many trials the images allow: none if there are too few to measure."""
        if self.images < FEWEST_IMAGES:
            return 0
        return len(self.hosts) if self.concept.look else min(len(self.hosts), USES_PER_DONOR * len(self.donors))

    @property
    def images(self) -> int:
        """The donors or the hosts, whichever are fewer. A look needs no donors but one to show."""
        return len(self.hosts) if self.concept.look and len(self.donors) else min(len(self.donors), len(self.hosts))

    @torch.no_grad()
    def answers(self, predictor: Predictor, start: int, stop: int) -> Answers:
        """What any classifier of the same input makes of trials `start` to `stop`."""

        def answer(trials: Tensor) -> tuple[Tensor, Tensor]:
            batch = self.transplant(trials)
            return predictor.logits(batch.changed).cpu(), predictor.logits(batch.control).cpu()

        found = shared(answer, torch.arange(start, stop).split(self.target.images.batch_size))
        return Answers(*(torch.cat(logits).softmax(1) for logits in zip(*found, strict=True)))

    def transplant(self, trials: Tensor) -> Transplanted:
        """The images of the trials with these numbers (n,)."""
        donors = self.donors[trials % len(self.donors)]
        hosts = self.hosts[trials]
        donor = self.source.pixels(donors)
        host = self.target.pixels(hosts)
        if look := self.concept.look:
            everywhere = torch.ones_like(host[:, :1], dtype=torch.bool)
            return Transplanted(donor, everywhere, host, look.apply(host), look.opposite(host))
        masks = self._masks(donors, hosts, host.shape[2:])
        if self.concept.frame:
            masks |= frame_masks(donor)
        stand_in = self.source.pixels(self._controls(donors, masks))
        masks = masks.to(host.device)
        return Transplanted(donor, masks, host, torch.where(masks, donor, host), torch.where(masks, stand_in, host))

    def _donors(self, pool: Pool) -> Tensor:
        return self._shuffled(self.concept.having(pool.readout) & (pool.readout.predicted == self.concept.class_index))

    def _hosts(self, pool: Pool) -> Tensor:
        is_other = pool.readout.predicted != self.concept.class_index
        return self._shuffled(is_other if self.concept.look else is_other & ~self.concept.having(pool.readout))

    def _shuffled(self, chosen: Tensor) -> Tensor:
        rows = chosen.nonzero()[:, 0]
        return rows[torch.randperm(len(rows), generator=self.random)]

    def _masks(self, donors: Tensor, hosts: Tensor, size: torch.Size) -> Tensor:
        cells = self.concept.cells(self.source.readout, donors)
        if self.concept.kind == "mark":
            return region(cells, size)
        carried = cells > 0
        if self.concept.kind == "context":
            # Covering the host's subject would change the answer whatever covered it.
            carried &= self.target.readout.cells(self.subject, hosts) == 0
        return enlarge(carried.float(), size) > 0.5

    def _control_candidates(self) -> Tensor:
        """Images that lack the concept, those of its own class first."""
        readout = self.source.readout
        lacking = self._shuffled(~self.concept.having(readout))
        is_foreign = readout.classes[lacking] != self.concept.class_index
        return torch.cat([lacking[~is_foreign][:CONTROL_CANDIDATES], lacking[is_foreign][:CONTROL_CANDIDATES]])

    def _controls(self, donors: Tensor, masks: Tensor) -> Tensor:
        """For each mask, the image that has least of the concept under it, and about as much subject as the donor."""
        readout = self.source.readout
        under = average_pool(masks.float(), (readout.winners.shape[1], readout.winners.shape[2])).flatten(1)
        under = under / under.sum(1, keepdim=True).clamp_min(1e-6)

        def covered(attributes: list[int], rows: Tensor) -> Tensor:
            return (readout.cells(attributes, rows) > 0).flatten(1).float()

        subject = [j for j in self.subject if j not in self.concept.attributes]
        wanted = (under * covered(subject, donors)).sum(1, keepdim=True)
        cost = under @ covered(self.concept.attributes, self.candidates).T
        cost += (under @ covered(subject, self.candidates).T - wanted).abs() / 2
        cost += (readout.classes[self.candidates] != self.concept.class_index) / 2
        # Near ties go by the donor's number, or a few images would be every trial's control.
        cost += 0.1 * ((donors[:, None] * 0.618 + self.candidates * 0.414) % 1)
        return self.candidates[cost.argmin(1)]


def _first_with_enough(choices: list[tuple[Pool, Tensor]]) -> tuple[Pool, Tensor]:
    """The first with rows enough for a firm figure, or else the one with most."""
    return max(choices, key=lambda choice: min(len(choice[1]), 3 * FEWEST_IMAGES))
