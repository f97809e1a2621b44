"""A class's background, which is all that lies outside its subject, and for comparison the subject itself."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import torch
from torch import Tensor

from flint_cli.cues.bench import Bench
from flint_cli.cues.cue import Cue, Kind, Measurer
from flint_cli.experiment import (
    FEW_TRIALS,
    FEWEST_DONORS,
    STAGES,
    Design,
    Experiment,
    Measurement,
    TrialImages,
    in_turn,
    pasted,
)
from flint_cli.experiment.judge import BACKGROUND
from flint_cli.interpreter.regions import hide, region
from flint_cli.output.plain_words import known_as, quoted, rounded
from flint_cli.regions.marks import frame_masks
from flint_cli.regions.masks import ObjectMasks
from flint_cli.run.run import Run
from flint_cli.support.files import Json
from flint_cli.support.records import Record
from flint_cli.support.statistics import share

# Finding a subject is slow, so a class has this many donors at most.
DONORS = 32
MOST_USES = 10
# Labels say little about a background if its share in the class leads that in the others by less than this.
UNCORRELATED = 0.25
# Yet the classifier goes by it if it raises the rate of mistaking other classes for that one by this much.
MISLEADING = 0.1
# An attribute that carries less of a shift than this is not worth naming.
LEAST_PART = 0.05
MOST_PARTS = 3


Masks = Callable[[Tensor, Tensor], Tensor]


class Part(Record):
    """What one attribute's region does alone, and the `share` of the whole shift that that is."""

    attribute: int
    effect: float
    shift: float | None
    share: float


class SubjectSwap(Cue):
    """It leaves out the marks whose attributes are `without`: they have their own findings."""

    region: str = "inside"
    kind: Kind = "object"
    without: list[int] = []

    limits = BACKGROUND
    noun = "the subject"

    @property
    def is_suspect(self) -> bool:
        return False

    def design(self, bench: Bench) -> Design:
        def subject(_: Tensor, donors: Tensor) -> Tensor:
            return bench.subject.masks(donors) & ~_marked(bench, self.without, donors)

        return _exchange(bench, self, ~bench.images.having(self.without), subject)


class Background(Cue):
    """The same goes for `without`. The attributes' `parts` leave a share of the shift `unexplained`.

    Where the subject is not known, it `is_band` along the edge.
    """

    region: str = "outside"
    kind: Kind = "context"
    without: list[int] = []
    is_band: bool = False
    parts: list[Part] = []
    unexplained: float | None = None

    limits = BACKGROUND

    def design(self, bench: Bench, only: list[int] | None = None) -> Design:
        """All but the area of both images' subjects comes from the donor, or `only` some attributes' part of that."""

        def outside(hosts: Tensor, donors: Tensor) -> Tensor:
            kept = [bench.subject.masks(rows) | _marked(bench, self.without, rows) for rows in (hosts, donors)]
            return ~(kept[0] | kept[1])

        return _exchange(bench, self, self._suited(bench), outside, only)

    def followed_up(self, bench: Bench, found: Measurement, measure: Measurer) -> Measurement:
        if bench.subject.objects:
            found = with_removal(bench, found, self._removal(bench, bench.subject.objects), measure)
        if not bench.subject.source.established:
            return found
        hidden = measure(bench.experiment(self._hidden_subject(bench), FEW_TRIALS).run())
        return found.model_copy(update={"hidden_shift": hidden.shift.value if hidden and hidden.shift else None})

    def explained(self, bench: Bench, whole: Experiment, measure: Measurer, singly: bool) -> "Background":
        """The swap of the `whole` again, of only what the attributes cover: together, and perhaps `singly` too."""

        def part(attributes: list[int], count: int) -> Part | None:
            experiment = bench.experiment(self.design(bench, attributes), count).run()
            found = measure(experiment)
            gain = float(whole.among(torch.arange(count)).gains(self.class_index).mean())
            if found is None or not gain > 0:
                return None
            carried = min(max(float(experiment.gains(self.class_index).mean()) / gain, 0), 1)
            shift = found.shift.value if found.shift else None
            return Part(attribute=attributes[0], effect=found.effect.value, shift=shift, share=carried)

        count = whole.sizes[0]
        together = part(self.attributes, count) if self.attributes else None
        leading = self.attributes[:MOST_PARTS] if singly else []
        parts = [together] if len(leading) == 1 else [part([one], min(count, FEW_TRIALS)) for one in leading]
        # The attributes carry at least what any of them does.
        carried = max((one.share for one in (together, *parts) if one), default=0)
        ordered = sorted(filter(None, parts), key=lambda one: -one.share)
        return self.model_copy(update={"parts": ordered, "unexplained": 1 - carried})

    @property
    def is_crude(self) -> bool:
        return self.is_band

    @property
    def carrying(self) -> list[Part]:
        return [part for part in self.parts if part.share >= LEAST_PART]

    def words(self, run: Run) -> str:
        noun = "the outer band of the image" if self.is_band or self.kind == "unknown" else "the background"
        name = known_as(run, list(dict.fromkeys([part.attribute for part in self.carrying] + self.attributes)))
        return f"{noun} ({name})" if name else noun

    def edit_words(self) -> tuple[str, str]:
        return f"With a background of {quoted(self.class_name)} swapped in", "with one of their own class"

    def explanation(self, run: Run) -> str:
        """Which attributes carry the shift, or nothing if that was not tested."""
        if self.unexplained is None:
            return ""
        if not self.attributes:
            return "No attribute lies there, so the whole shift is unexplained."
        whole = f"The attributes that lie there carry {rounded(1 - self.unexplained)} of the shift."
        if not self.carrying or len(self.attributes) == 1:
            return whole
        return f"{whole} {run.label(self.carrying[0].attribute)} alone carries {rounded(self.carrying[0].share)}."

    def own_keys(self) -> Json:
        return {"parts": [part.to_dict() for part in self.parts], "unexplained": self.unexplained}

    def _suited(self, bench: Bench) -> Tensor:
        """Which images (N,) come first as donors, for the class and for the controls."""
        pool = bench.images
        unmarked, has = ~pool.having(self.without), pool.having(self.attributes)
        known = pool.about(self.class_index)
        is_own, is_mistaken = known.classes == self.class_index, known.predicted == self.class_index
        learnt = pool.rows_of(pool.training)
        # In a balanced set both classes have all backgrounds, and a swap by labels would exchange nothing.
        is_balanced = _lead(has[learnt], is_own[learnt]) < UNCORRELATED
        misleads = _lead(is_mistaken[~is_own], has[~is_own]) > MISLEADING
        return unmarked & (has == is_own) if is_balanced and misleads else unmarked

    def _hidden_subject(self, bench: Bench) -> Design:
        """A donor and its host, each with the area of both subjects painted out, so that no outline gives one away."""
        swap = self.design(bench)
        colour = bench.run.manifest.data.appearance.fill

        def images(trials: Tensor) -> TrialImages:
            shown = swap.images(trials)
            edited, control = (hide(pixels, ~shown.mask, colour) for pixels in (shown.donor, shown.host))
            return replace(shown, edited=edited, control=control)

        return replace(swap, images=images)

    def _removal(self, bench: Bench, objects: ObjectMasks) -> Design:
        """Images of the class get the background of one that lacks it, and for the control that of one that has it."""
        hosts, lacking = removal_rows(bench, objects, self.class_index)
        alike = bench.images.as_donors(objects.present[:, self.class_index])

        def images(trials: Tensor) -> TrialImages:
            rows = in_turn(trials, hosts, lacking, alike)
            host, plain, same = map(bench.images.pixels, rows)
            own = objects.masks(rows[0], self.class_index)
            around = [~(own | bench.subject.masks(donors)) for donors in rows[1:]]
            return pasted(host, same, around[1], plain, around[0])

        return Design(hosts, images)


def removal_rows(bench: Bench, objects: ObjectMasks, c: int, other: int | None = None) -> tuple[Tensor, Tensor]:
    """Rows (n,) in which the class `c` is found, beside any `other` object, and rows with neither."""
    is_found = objects.present[:, c] & (bench.images.about(c).predicted == c)
    is_plain = bench.subject.covered & ~objects.present[:, c]
    if other is not None:
        is_found, is_plain = is_found & objects.present[:, other], is_plain & ~objects.present[:, other]
    return bench.images.as_hosts(is_found & (is_plain.sum() >= FEWEST_DONORS)), bench.images.as_donors(is_plain)


def with_removal(bench: Bench, found: Measurement, removal: Design, measure: Measurer) -> Measurement:
    """Taking the cue out is the `removal`'s control, so its effect is the share of the class that is lost."""
    lost = measure(bench.experiment(removal, STAGES[0]).run())
    return found.model_copy(update={"lost": lost.effect, "is_lost": lost.is_significant}) if lost else found


def _exchange(bench: Bench, cue: Cue, suited: Tensor, masks: Masks, only: list[int] | None = None) -> Design:
    """`masks(hosts, donors)` is pasted. The control does the same with a donor of the host's own class."""
    pool = bench.images
    subject = bench.subject
    c = cue.class_index
    classes = pool.about(c).classes
    rivals = max(len(classes[subject.covered].unique()) - 1, 1)

    @cache
    def donors_of(own: int) -> Tensor:
        rows = pool.as_donors(subject.covered & (classes == own))
        rows = rows[suited[rows]] if int(suited[rows].sum()) >= 2 * FEWEST_DONORS else rows
        return subject.first_trusted(rows, DONORS if own == c else max(DONORS // rivals, 2))

    def stand_in(trial: int, host: int) -> int:
        choices = donors_of(int(classes[host]))
        others = choices[choices != host]
        return int(others[trial // rivals % len(others)]) if len(others) else host

    donors = donors_of(c)
    hosts = bench.hosts(c, subject.covered)[: MOST_USES * len(donors)]

    def images(trials: Tensor) -> TrialImages:
        taking, giving = in_turn(trials, hosts, donors)
        others = torch.tensor(list(map(stand_in, trials.tolist(), taking.tolist())))
        within = True if only is None else bench.cells_won(only, giving)
        host, donor, other = map(pool.pixels, (taking, giving, others))
        made = pasted(host, donor, masks(taking, giving) & within, other, masks(taking, others) & within)
        # The host's subject is spared too, but its outline would make no sense on the donor.
        outline = ~subject.masks(giving) if isinstance(cue, Background) else None
        return replace(made, counted=subject.is_trusted(taking), outline=outline)

    return Design(hosts, images, donors)


def _marked(bench: Bench, attributes: list[int], rows: Tensor) -> Tensor:
    """Masks (n, 1, H, W) of the marks that `attributes` fire at, a frame included, in the images at `rows` (n,)."""
    if not attributes:
        return torch.tensor(False)
    pixels = bench.images.pixels(rows)
    masks = region(bench.images.predictions.cells(attributes, rows), pixels.shape[2:])
    if not bench.finder.background:
        masks |= frame_masks(pixels)
    return masks & bench.images.having(attributes)[rows].view(-1, 1, 1, 1)


def _lead(hits: Tensor, among: Tensor) -> float:
    """The share of `hits` (N,) `among` some images (N,), less that among the rest."""
    return (share(hits[among]) or 0) - (share(hits[~among]) or 0)
