"""Where the classifier fails: groups of images, each a class with attributes present or absent."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from flint_cli.cues import Cues
from flint_cli.data.imageset import ImageSet
from flint_cli.experiment.changes import figure
from flint_cli.features.audit import cues_of
from flint_cli.features.evaluate import Recall, Shift, failing_classes, recalls_in, shifts
from flint_cli.features.slices.mistakes import Mistake, confusion, find_mistakes
from flint_cli.features.slices.search import FEWEST_CHOOSING, FEWEST_MEASURING, Condition, confirmed, search
from flint_cli.features.slices.traits import ClassMistakes, mistakes_by_class
from flint_cli.run.cache import Provenance, provenance
from flint_cli.run.repair import Figure
from flint_cli.run.run import Run
from flint_cli.run.scored import Presence, ScoredImages, score_images, training_predictions
from flint_cli.support.progress import log
from flint_cli.support.records import Record

# Of each class, this share chooses the slices, and the rest confirms them.
CHOOSING_SHARE = 0.4


@dataclass(frozen=True)
class SlicesOptions:
    """`cues` are an audit's, if one is at hand."""

    cues: Cues | None = None


class Slice(Record):
    """The `images` of a class that meet the `conditions`.

    `accuracy` is of all of them, so that it agrees with the `mistakes` shown beside it, and `measured` is their number
    too. `confirmation` is the accuracy of those that had no part in choosing the slice, which no luck in that biases.
    """

    slice: int
    class_name: str
    attributes: list[int]
    images: int
    accuracy: float
    interval: list[float]
    measured: int
    rest_accuracy: float
    conditions: list[Condition]
    mistakes: int
    confirmation: Figure


class SmallSlice(Record):
    """One that looks bad, but has too few `images` to be confirmed. With no `conditions`, it is a whole class."""

    class_name: str
    conditions: list[Condition]
    images: int
    mistakes: int


@dataclass(frozen=True, eq=False, repr=False)
class Slices:
    """`members` has each slice's indices (n,) in `images`, and `confusion` (C, C) counts true by predicted classes.

    `shifts` is None where the training images are not known, or are these. `small` has at most one slice of a class.
    """

    run: Run
    provenance: Provenance
    images: ImageSet
    labelled: int
    slices: list[Slice]
    members: list[Tensor]
    mistakes: list[Mistake]
    confusion: Tensor
    shifts: list[Shift] | None
    small: list[SmallSlice]
    by_class: list[ClassMistakes]
    presence: Presence

    @property
    def unit(self) -> str:
        """What `labelled` counts."""
        return "images" if self.run.task.has_one_answer else "classes that an image has or is given"

    @property
    def failing(self) -> list[Recall]:
        return failing_classes(recalls_in(self.confusion[: len(self.run.classes)], self.run.classes))


def slices(run: Run, images: ImageSet, options: SlicesOptions) -> Slices:
    whole = score_images(run, images, most=None)
    predictions = whole.predictions.cases()
    scored = replace(whole, predictions=predictions)
    labelled = int((predictions.labels >= 0).sum())
    if not labelled:
        log.warning("These images have no labels, so there are no mistakes or slices to find.")
    mistakes = find_mistakes(run, scored)
    training = training_predictions(run)
    presence = Presence(training or whole.predictions)
    tiers = _conditions(run, scored, options.cues) if mistakes else [[]]
    found, small = _find(run, scored, presence, tiers)
    present = presence.has_each(predictions) & ~run.scan.dead
    return Slices(
        run=run,
        provenance=provenance(run, images),
        images=images,
        labelled=labelled,
        slices=[one.model_copy(update={"slice": number}) for number, (one, _) in enumerate(found, 1)],
        members=[predictions.indices[rows] for _, rows in found],
        mistakes=mistakes,
        confusion=confusion(predictions, len(run.answers)),
        shifts=shifts(training, whole.predictions, run.classes) if training and scored.split != "train" else None,
        small=small,
        by_class=mistakes_by_class(mistakes, predictions, present, run.classes, [j for cue in tiers[0] for j in cue]),
        presence=presence,
    )


def _conditions(run: Run, scored: ScoredImages, known: Cues | None) -> list[list[list[int]]]:
    """The sets of attributes to slice by, in the order in which they are tried.

    Whole cues come first, or "on land" would fall apart into bamboo and forest. The subject's come last:
    "a dog without a dog's face" is nearly just the mistakes over again.
    """
    alive = [j for j in range(run.attribute_count) if not run.scan.dead[j]]
    if not run.model.has_maps:
        return [[[j] for j in alive]]
    known = known or cues_of(run, scored.images)
    # The place where a mark is missing can look like another class's background, and the first of equals wins.
    suspects = sorted((cue for cue in known.cues if cue.is_suspect), key=lambda cue: cue.kind != "mark")
    groups = list(map(list, dict.fromkeys(tuple(cue.attributes) for cue in suspects if cue.attributes)))
    subject = known.of_kind("object", "unknown")
    return [groups, [[j] for j in alive if j not in subject], [[j] for j in alive if j in subject]]


def _find(
    run: Run, scored: ScoredImages, presence: Presence, tiers: list[list[list[int]]]
) -> tuple[list[tuple[Slice, Tensor]], list[SmallSlice]]:
    """Each slice with its rows (n,), and those that are too small to judge. Both are worst first."""
    predictions = scored.predictions
    right = predictions.predicted == predictions.labels
    order = torch.randperm(len(predictions), generator=torch.Generator().manual_seed(0))
    units = torch.arange(len(predictions)) if scored.groups is None else scored.groups
    classes = predictions.labels[~right & (predictions.labels >= 0)].unique().tolist()
    classes = [c for c in classes if c < len(run.classes)]
    found: dict[int, list[tuple[Slice, Tensor]]] = {}
    small: dict[int, SmallSlice] = {}
    for groups in filter(None, tiers):
        conditions, meets = Condition.all_of(groups, predictions, presence)
        attributes = [condition.attributes for condition in conditions]
        for c in [c for c in classes if not found.get(c)]:
            name = run.classes[c]
            rows = order[predictions.labels[order] == c]
            choosing, measuring = _divided(rows, units)
            found[c] = []
            if len(choosing) < 2 * FEWEST_CHOOSING:
                small[c] = _small_slice(name, [], right[rows])
            # A later slice must stand out among the images that the earlier ones leave.
            left = measuring
            for chosen in search(meets[choosing], right[choosing], attributes):
                inside = meets[:, chosen].all(1) & (predictions.labels == c)
                terms = [conditions[number] for number in chosen]
                held_out = right[measuring][inside[measuring]]
                if len(held_out) < FEWEST_MEASURING:
                    small.setdefault(c, _small_slice(name, terms, right[inside]))
                elif confirmed(inside[left], right[left], len(classes)):
                    left = left[~inside[left]]
                    one = _slice(name, terms, right[inside], right[rows][~inside[rows]], held_out, units[inside])
                    found[c].append((one, inside.nonzero()[:, 0]))
    worst_first = sorted((item for items in found.values() for item in items), key=lambda item: item[0].accuracy)
    return worst_first, sorted(small.values(), key=lambda one: -one.mistakes / one.images)


def _divided(rows: Tensor, units: Tensor) -> tuple[Tensor, Tensor]:
    """`rows` (n,) as those that choose slices, and one of each other group in `units` (N,) to confirm them."""
    firsts = rows[np.sort(np.unique(units[rows].numpy(), return_index=True)[1])]
    choosing, measuring = firsts.tensor_split([round(CHOOSING_SHARE * len(firsts))])
    return rows[torch.isin(units[rows], units[choosing])], measuring


def _slice(
    name: str, conditions: list[Condition], right: Tensor, rest: Tensor, held_out: Tensor, groups: Tensor
) -> Slice:
    """From which images are `right` (n,) in it, in the `rest` (m,) of the class, and in its `held_out` (k,) part."""
    accuracy = figure(right, groups)
    return Slice(
        slice=0,
        class_name=name,
        attributes=[attribute for condition in conditions for attribute in condition.attributes],
        images=len(right),
        accuracy=accuracy.value,
        interval=accuracy.interval,
        measured=len(right),
        rest_accuracy=figure(rest).value,
        conditions=conditions,
        mistakes=int((~right).sum()),
        confirmation=figure(held_out),
    )


def _small_slice(name: str, conditions: list[Condition], right: Tensor) -> SmallSlice:
    """From which of its images are `right` (n,)."""
    return SmallSlice(class_name=name, conditions=conditions, images=len(right), mistakes=int((~right).sum()))
