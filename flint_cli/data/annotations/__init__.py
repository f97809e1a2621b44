"""The user's masks and boxes: as the subject in the classifier's input geometry, and as labels."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from flint_cli.config.paths import is_box
from flint_cli.data.annotations.masks import Masks, Region, as_masks, check_polarity
from flint_cli.data.annotations.objects import Objects, Shape, Shapes, box, numbers
from flint_cli.data.annotations.readers import FORMS, read_regions
from flint_cli.data.images import Header, Preprocessing, upright_size
from flint_cli.data.imageset import ImageSet
from flint_cli.data.labels import class_for, numbered_class
from flint_cli.data.threads import each_ahead
from flint_cli.support.errors import InputError
from flint_cli.support.files import value_digest
from flint_cli.support.ledger import account

TRIED_AT_ONCE = 100
# In place of a path, for the masks or boxes that were found among the images.
BESIDE = "the masks beside the images"


class Annotations:
    """Images go by `Samples.name`. `digest` changes with the annotations' content, and not with where they are kept."""

    def __init__(self, description: str, regions: Mapping[str, Region], sets: Sequence[ImageSet], path: Path | None):
        self.description = description
        self._regions = regions
        self._path = path
        self._steps = sets[0].preprocessing
        self._names = _names(sets)
        parts = [images.samples for images in sets if not images.samples.are_files]
        self._arrays = {part.name(i): part.images[row] for part in parts for i, row in enumerate(part.rows)}

    @cached_property
    def digest(self) -> str:
        if self._path is None:
            return value_digest(self.description)
        root = os.path.commonpath([Path(name).absolute().parent for name in self._regions])
        return value_digest(sorted((os.path.relpath(name, root), one.content()) for name, one in self._regions.items()))

    def covers(self, name: str) -> bool:
        """Whether the image has an annotation that is not empty."""
        return name in self._covered

    def objects(self, name: str) -> set[str]:
        """The classes that an image's annotation names, spelt as the images' classes are."""
        region = self._regions.get(name)
        return {shape.name for shape in region.drawn if shape.name} if isinstance(region, Shapes) else set()

    def mask(self, name: str, only: Collection[str] | None = None) -> Tensor:
        """Bool (H, W) on the CPU, true on the subject, or on `only` some of its `objects`.

        It is all false where the centre crop cuts the whole subject off.
        """
        region = self._regions[name]
        if only is not None and isinstance(region, Shapes):
            region = replace(region, shapes=[shape for shape in region.shapes if shape.name in only])
        return self._placed(name, region)

    def spared(self, name: str) -> Tensor:
        """Bool (H, W): what a swap of the background must leave alone, which is the subject and any void.

        A void that is larger than the known background is swapped with it, as too little would be tested otherwise.
        """
        region = self._regions[name]
        subject = self.mask(name)
        if not (isinstance(region, Masks) and region.has_void):
            return subject
        void = self._placed(name, replace(region, draws_void=True)) & ~subject
        return subject | void if 2 * void.sum() < (~subject).sum() else subject

    @cached_property
    def _covered(self) -> set[str]:
        are_empty = each_ahead(lambda region: region.is_empty, list(self._regions.values()))
        empty = [name for name, is_empty in zip(self._regions, are_empty, strict=True) if is_empty]
        covered = self._regions.keys() - empty
        if self._path:
            lacking = [name for name in self._names if name not in self._regions]
            unused = {"missing": map(Path, lacking), "empty": map(Path, empty)}
            account(self._path, "images' subjects", len(covered), unused)
        return covered

    def _placed(self, name: str, region: Region) -> Tensor:
        steps = self._steps
        array = self._arrays.get(name)
        if array is not None and array.dtype != np.uint8:
            steps = Preprocessing(steps.size, 1)  # Tensors that came as the model's input are never cropped.
        drawn = region.draw(upright_size(Path(name)) if array is None else (array.shape[1], array.shape[0]))
        if array is None and not steps.exif and (turn := Header.of(Path(name)).turn) is not None:
            # Annotations are of the upright image, which this model does not see. Four turns of any kind undo it.
            drawn = drawn.transpose(turn).transpose(turn).transpose(turn)
        levels = steps.mask_levels(drawn)
        # Half of the peak, not of 255, so that a subject smaller than an input pixel does not vanish.
        return torch.from_numpy(levels > levels.max() // 2)


def read_annotations(given: str, sets: Sequence[ImageSet]) -> Annotations:
    """What `--subject` gives for the images of `sets`."""
    samples = sets[0].samples
    if given == BESIDE and not samples.annotations:
        masks = {str(photo): found for images in sets for photo, found in images.samples.masks.items()}
        regions = as_masks({name: masks[name] for name in _names(sets) if name in masks})
        return _checked(Path(samples.origin), BESIDE, regions, sets)
    path = samples.annotations if given == BESIDE and samples.annotations else Path(given).expanduser()
    if not (given and path.exists()):
        return _one_box(given, sets)
    if not all(images.samples.are_files for images in sets):
        raise InputError(
            f"{path} is matched to images by file name, but these images are arrays and have none. "
            "Save them as image files, or give one box such as --subject 0.15,0.1,0.85,0.9."
        )
    description, found = read_regions(path, [images.samples for images in sets])
    if isinstance(found, Objects):
        found = _with_classes(found, samples.classes, sets[0].settings.rename)
    return _checked(path, description, found, sets)


def _names(sets: Sequence[ImageSet]) -> list[str]:
    return [name for images in sets for name in images.samples.names]


def _one_box(given: str, sets: Sequence[ImageSet]) -> Annotations:
    if not is_box(given):
        raise InputError(f"--subject '{given}' does not exist. Give {FORMS}.")
    try:
        corners = numbers(given.split(","))
        if len(corners) != 4 or not all(0 <= corner <= 1 for corner in corners):
            raise ValueError("is not a box. Give left,top,right,bottom as four fractions from 0 to 1")
        region = Shapes([Shape("", "--subject", [box(corners)])], fractions=True)
    except ValueError as error:
        raise InputError(f"--subject {given} {error}.") from None
    description = "the box " + ",".join(f"{corner:g}" for corner in corners)
    return Annotations(description, dict.fromkeys(_names(sets), region), sets, None)


def _with_classes(found: Objects, classes: list[str], rename: Mapping[str, str]) -> Mapping[str, Region]:
    by_number = found.is_numbered or (found.may_be_numbered and not any(name.isdecimal() for name in classes))

    def meant(name: str) -> str:
        if by_number and name.isdecimal():
            return numbered_class(name, classes, rename) or ""
        return class_for(rename.get(name, name), classes) or name

    names = {name: meant(name) for name in {"", *found.classes, *found.listed}}
    return found.renamed(names.__getitem__).regions


def _checked(path: Path, description: str, regions: Mapping[str, Region], sets: Sequence[ImageSet]) -> Annotations:
    if not regions:
        raise InputError(
            f"{path} matches none of these {sum(map(len, sets)):,} images, such as {sets[0].samples.name(0)}. "
            f"Check that its annotations are named after the images, and that it is {FORMS}."
        )
    if all(region.is_empty for region in regions.values()):
        raise InputError(f"Every annotation in {path} that matches an image is empty. Mark the subject in some.")
    annotations = Annotations(description, regions, sets, path)
    # A fault in the whole export shows in a sample of it, and is better found before the audit starts.
    tried = list(regions)[:: len(regions) // TRIED_AT_ONCE + 1]
    for name in tried:
        if not regions[name].is_empty:
            annotations.mask(name)
    check_polarity(path, [regions[name] for name in tried])
    return annotations
