"""What a carried name brings along from its run, and the test of that on a new classifier. No matching is involved."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from flint_cli.cues.bench import Bench
from flint_cli.experiment import Design, ImageFilter, Measurement, TrialImages, filtered, in_turn, pasted
from flint_cli.experiment.judge import FILTER, PASTED, Limits
from flint_cli.regions.marks import control_pixels
from flint_cli.regions.patches import Patches
from flint_cli.run.cache import Provenance, as_tensor, from_tensor, read_cached, write_cached
from flint_cli.run.format import CARRIED
from flint_cli.run.names import JOIN
from flint_cli.run.run import Run
from flint_cli.support.records import Record

# A thing that turns this share of images into one class counts against it, whatever the audit found.
OVERWHELMING = 0.5
PARTS = ("pixels", "masks", "stand_ins")


class Tag(Record):
    """A carried name, the attribute that it was matched to, and the class that it went with in the old run."""

    name: str
    attribute: int | None
    class_name: str
    look: ImageFilter | None


class _Tags(Record):
    tags: list[Tag]


@dataclass(frozen=True)
class CarriedName:
    """Its `patches` are empty if the old run has no maps or no image of the thing, or the new one no thumbnails."""

    tag: Tag
    patches: Patches

    @property
    def limits(self) -> Limits:
        return FILTER if self.tag.look else PASTED


def write_carried(run: Run, carried: list[CarriedName]) -> None:
    """Add to the run's, in place of any of the same names."""
    names = {one.tag.name for one in carried}
    every = [other for other in read_carried(run) if other.tag.name not in names] + carried
    tensors = {"tags": as_tensor(_Tags(tags=[one.tag for one in every]))}
    for number, one in enumerate(every):
        for part in PARTS:
            tensors[f"{number}.{part}"] = getattr(one.patches, part) if run.recipe.thumbnails else torch.empty(0)
    write_cached(run.path / CARRIED, _source(run), tensors)


def read_carried(run: Run, name: str | None = None) -> list[CarriedName]:
    """All, or those of one name that have patches to test."""
    tensors = read_cached(run, CARRIED, _source(run))
    if not tensors:
        return []
    return [
        CarriedName(tag, Patches(*(tensors[f"{number}.{part}"] for part in PARTS)))
        for number, tag in enumerate(from_tensor(_Tags, tensors["tags"]).tags)
        if name is None or (name in (tag.name, *tag.name.split(JOIN)) and len(tensors[f"{number}.masks"]))
    ]


def _source(run: Run) -> Provenance:
    """They are pixels of another run's, so they hold whatever becomes of this one's settings and code."""
    return Provenance(data=None, weights=run.weights_digest)


def measure_carried(
    bench: Bench, carried: CarriedName, suspected: set[str], trials: int | None, is_open: Callable[[Measurement], bool]
) -> dict[str, Measurement]:
    """What the thing does for each class that counts, over the images of other classes."""
    classes = bench.run.classes
    own = carried.tag.class_name
    hosts = bench.images.audited_first
    answers = bench.images.predictions.answers(len(classes))
    if own in classes:
        # Images of its own class may have the thing already, and could not be turned into that class.
        is_own = answers[hosts, classes.index(own)]
        hosts = hosts if is_own.all() else hosts[~is_own]
    experiment = bench.experiment(_design(bench, carried, hosts), trials)
    counted: dict[str, Measurement] = {}
    for size in experiment.sizes:
        turned_into = experiment.task.says(experiment.run(size).edited).any(0)
        found = {
            name: experiment.among((~answers[hosts, c]).nonzero()).measure(c, bench.gaps.get(c))
            for c, name in enumerate(classes)
            if name == own or turned_into[c]
        }
        counted = that_count({name: one for name, one in found.items() if one}, own, suspected)
        if not any(map(is_open, counted.values())):
            break
    return counted


def that_count(found: dict[str, Measurement], own_class: str, suspected: set[str]) -> dict[str, Measurement]:
    """Those that speak of a learnt shortcut.

    Any classifier has some class that spoilt images fall to, so a small effect on another class than the name's own
    counts only if the audit `suspected` that class too. If its own class was not measured, all count.
    """
    if own_class not in found:
        return found
    counted = {own_class, *suspected}
    return {name: one for name, one in found.items() if name in counted or one.effect.value >= OVERWHELMING}


def _design(bench: Bench, carried: CarriedName, hosts: Tensor) -> Design:
    """The patches are what the name means, and no sample of something else, so they are no donors."""
    patches = carried.patches
    change = carried.tag.look

    def images(trials: Tensor) -> TrialImages:
        host = bench.images.pixels(hosts[trials])
        if change:
            return filtered(host, host, change)
        pixels, masks = in_turn(trials, patches.pixels, patches.masks)
        (stand_ins,) = in_turn(trials + trials // len(patches.masks), patches.stand_ins)
        control = control_pixels(host, masks, stand_ins.to(host) / 255)
        return pasted(host, pixels.to(host) / 255, masks, control)

    return Design(hosts, images, steps=change.steps if change else 1)
