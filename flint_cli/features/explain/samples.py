"""Maximum activating samples: the images of a class that excite each attribute most, and their AM+PI."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from flint_cli.config.recipe import Ampi
from flint_cli.config.recipe_files import validate
from flint_cli.data.imageset import ImageSet
from flint_cli.features.explain.global_relevance import scan_of
from flint_cli.features.explain.illustrations import Amplified, make_samples
from flint_cli.interpreter.relevance import relevant_attributes
from flint_cli.output.pictures.style import PictureStyle
from flint_cli.run.run import Run
from flint_cli.run.scan import Scan
from flint_cli.support.errors import InputError
from flint_cli.support.progress import log, track


@dataclass(frozen=True)
class MasOptions:
    """With no `classes`, all of them; with no `attributes`, each class's relevant ones."""

    classes: Sequence[str] = ()
    attributes: Sequence[int] = ()
    top: int = 3
    style: PictureStyle = field(default_factory=PictureStyle)


@dataclass(frozen=True)
class ActivatingImage:
    """The image at `index` of the set, and an attribute's value and map (h, w) on it. Its pixels stay in the set."""

    index: int
    image: str
    activation: float | None
    attribute_map: Tensor | None
    amplified: Amplified | None


@dataclass(frozen=True)
class SampledPair:
    class_name: str
    attribute: int
    relevance: float | None
    samples: list[ActivatingImage]


@dataclass(frozen=True, eq=False, repr=False)
class Mas:
    """`classes` are those asked for or found, even if one has no pair. `amplified` says that AM+PI was run."""

    run: Run
    images: ImageSet
    options: MasOptions
    classes: list[str]
    pairs: list[SampledPair]
    amplified: bool


def mas(run: Run, images: ImageSet, options: MasOptions, ampi: Ampi | None = None) -> Mas:
    classes = [run.class_index(name, "--class") for name in options.classes]
    for attribute in options.attributes:
        run.check_attribute(attribute)
    if options.top < 1:
        raise InputError(f"--top {options.top} must be 1 or more.")
    found = scan_of(run, images, options.top)
    chosen = _choose_pairs(found, run.threshold, classes, options.attributes)
    pairs = []
    for c, attributes in track(chosen.items(), "Finding samples", len(chosen)):
        wanted = [(index, j) for j in attributes for index in found.mas(c, j, options.top)]
        samples: dict[int, list[ActivatingImage]] = {j: [] for j in attributes}
        for start in range(0, len(wanted), images.batch_size):
            indices, own = map(list, zip(*wanted[start : start + images.batch_size], strict=True))
            made = make_samples(run, images.pixels(torch.tensor(indices)), own, ampi)
            for index, j, one in zip(indices, own, made, strict=True):
                name = images.samples.name(index)
                samples[j].append(ActivatingImage(index, name, one.activation, one.attribute_map, one.amplified))
        pairs += [SampledPair(run.classes[c], j, found.value(c, j), samples[j]) for j in attributes]
    return Mas(run, images, options, [run.classes[c] for c in chosen], pairs, amplified=ampi is not None)


def ampi(run: Run, images: ImageSet, options: MasOptions, objective: str | None, steps: int | None) -> Mas:
    """`objective` and `steps` are the recipe's unless given."""
    usual = run.recipe.ampi
    settings = usual.model_dump() | {"objective": objective or usual.objective, "steps": steps or usual.steps}
    result = mas(run, images, options, validate({"ampi": settings}, "The choice of AM+PI").ampi)
    failures = [sample.amplified.failed for pair in result.pairs for sample in pair.samples if sample.amplified]
    if any(failures):
        log.warning(f"AM+PI did not excite the attribute in {sum(failures)} of {len(failures)} pictures.")
    return result


def _choose_pairs(found: Scan, threshold: float, classes: list[int], attributes: Sequence[int]) -> dict[int, list[int]]:
    """Attributes by class: those asked for, filled in with the relevant ones."""
    relevant = relevant_attributes(found.relevance, threshold)
    attributes = list(dict.fromkeys(attributes))
    if not attributes:
        return {c: relevant[c] for c in classes or range(len(relevant)) if relevant[c] or classes}
    if classes:
        return dict.fromkeys(classes, attributes)
    chosen: dict[int, list[int]] = {}
    for j in attributes:
        for c in [c for c, js in enumerate(relevant) if j in js] or [_nearest_class(found, j)]:
            chosen.setdefault(c, []).append(j)
    return chosen


def _nearest_class(found: Scan, attribute: int) -> int:
    """For an attribute that is relevant nowhere: the class that it helps most, or else the one it is strongest in."""
    relevance = found.relevance[:, attribute].nan_to_num(0)
    return int((relevance if relevance.max() > 0 else found.top_values[:, attribute, 0]).argmax())
