"""The user's statement of where the subject is in their images, as masks in the classifier's input geometry."""

import hashlib
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from flint_cli.config.data import is_box
from flint_cli.data.annotations.coco import read_coco
from flint_cli.data.annotations.masks import Masks, check_polarity, read_masks
from flint_cli.data.annotations.matching import Matcher
from flint_cli.data.annotations.regions import Region, Shapes, box, numbers
from flint_cli.data.annotations.table import read_table
from flint_cli.data.annotations.voc import read_voc
from flint_cli.data.annotations.yolo import read_yolo
from flint_cli.data.images import Header, Preprocessing
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import Samples
from flint_cli.support.errors import InputError

# Masks come last, since a folder of boxes often holds copies of the photos too.
FOLDER_FORMATS = {"VOC boxes": read_voc, "YOLO labels": read_yolo, "masks": read_masks}
TRIED_AT_ONCE = 100
# In place of a path, for the masks that were found among the images.
BESIDE = "the masks beside the images"
FORMS = "a folder of masks, VOC or YOLO files, a COCO or CSV file, or one box such as 0.15,0.1,0.85,0.9"


class Annotations:
    """`digest` changes with the matched annotations' content, and not with where they are kept."""

    def __init__(self, description: str, digest: str, regions: Mapping[str, Region], sets: Sequence[ImageSet]):
        self.description = description
        self.digest = digest
        self._regions = regions
        self._steps = sets[0].preprocessing
        self._arrays = {
            images.samples.name(index): images.samples.images[row]
            for images in sets
            if not images.samples.are_files
            for index, row in enumerate(images.samples.rows)
        }

    def covers(self, name: str) -> bool:
        """Whether the image that `Samples.name` calls `name` has an annotation that is not empty."""
        return name in self._regions and not self._regions[name].is_empty

    def objects(self, name: str) -> set[str]:
        """The classes that an image's annotation names."""
        return _names_in(self._regions.get(name))

    def mask(self, name: str, only: Collection[str] | None = None) -> Tensor:
        """Bool (H, W) on the CPU, true on the subject. All false where the centre crop cuts the whole subject off.

        It can be of `only` some of the `objects`.
        """
        steps = self._steps
        array = self._arrays.get(name)
        size = replace(steps, exif=True).open(Path(name)).size if array is None else (array.shape[1], array.shape[0])
        if array is not None and array.dtype != np.uint8:
            steps = Preprocessing(steps.size, 1)  # Tensors that came as the model's input are never cropped.
        region = self._regions[name]
        if only is not None and isinstance(region, Shapes):
            region = replace(region, shapes=[shape for shape in region.shapes if shape.name in only])
        drawn = region.draw(size)
        if array is None and not steps.exif and (turn := Header.of(Path(name)).turn):
            # Annotations are of the upright image, which this model does not see. Four turns of any kind undo it.
            drawn = drawn.transpose(turn).transpose(turn).transpose(turn)
        levels = steps.mask_levels(drawn)
        # Half of the peak, not of 255, so that a subject smaller than an input pixel does not vanish.
        return torch.from_numpy(levels > levels.max() // 2)


def read_annotations(given: str, sets: Sequence[ImageSet]) -> Annotations:
    """What `--subject` gives for the images of `sets`. Annotations of other images are passed over."""
    names = [images.samples.name(index) for images in sets for index in range(len(images))]
    path = Path(given).expanduser()
    if given == BESIDE:
        masks = {str(photo): found for images in sets for photo, found in images.samples.masks.items()}
        regions = {name: Masks(masks[name]) for name in names if name in masks}
        return _checked(Path(sets[0].samples.origin), BESIDE, regions, names, sets)
    if given and path.exists():
        return _from_files(path, names, sets)
    if not is_box(given):
        raise InputError(f"--subject '{given}' does not exist. Give {FORMS}.")
    corners = numbers(given.split(","), "--subject")
    if len(corners) != 4 or not all(0 <= corner <= 1 for corner in corners):
        raise InputError(f"--subject {given} is not a box. Give left,top,right,bottom as four fractions from 0 to 1.")
    region = Shapes([box(corners, "--subject")], fractions=True)
    description = "the box " + ",".join(f"{corner:g}" for corner in corners)
    return Annotations(description, _digest({"": region}), dict.fromkeys(names, region), sets)


def object_names(given: str, parts: Sequence[Samples]) -> dict[str, set[str]]:
    """The classes of the objects in each image that `--subject` has boxes or outlines for."""
    path = Path(given).expanduser()
    if not path.exists() or not all(part.are_files for part in parts):
        return {}
    names = [part.name(index) for part in parts for index in range(len(part))]
    description, regions = _read(path, Matcher(path, names, parts))
    found = {name: _names_in(region) for name, region in regions.items()}
    if not any(found.values()):
        return {}
    # YOLO's way to say that an image has no object is to give it no file.
    return ({name: set() for name in names} if "YOLO" in description else {}) | found


def _names_in(region: Region | None) -> set[str]:
    return {shape.name for shape in region.shapes if shape.name} if isinstance(region, Shapes) else set()


def _from_files(path: Path, names: list[str], sets: Sequence[ImageSet]) -> Annotations:
    if not all(images.samples.are_files for images in sets):
        raise InputError(
            f"{path} is matched to images by file name, but these images are arrays and have none. "
            "Save them as image files, or give one box such as --subject 0.15,0.1,0.85,0.9."
        )
    return _checked(path, *_read(path, Matcher(path, names, [images.samples for images in sets])), names, sets)


def _checked(
    path: Path, description: str, regions: Mapping[str, Region], names: list[str], sets: Sequence[ImageSet]
) -> Annotations:
    if not regions:
        raise InputError(
            f"{path} matches none of these {len(names):,} images, such as {names[0]}. "
            f"Check that its annotations are named after the images, and that it is {FORMS}."
        )
    if all(region.is_empty for region in regions.values()):
        raise InputError(f"Every annotation in {path} that matches an image is empty. Mark the subject in some.")
    root = os.path.commonpath([Path(name).absolute().parent for name in regions])
    digest = _digest({os.path.relpath(name, root): region for name, region in regions.items()})
    annotations = Annotations(description, digest, regions, sets)
    # A fault in the whole export shows in a sample of it, and is better found before the audit starts.
    tried = list(regions)[:: len(regions) // TRIED_AT_ONCE + 1]
    for name in filter(annotations.covers, tried):
        annotations.mask(name)
    check_polarity(path, [regions[name] for name in tried])
    return annotations


def _read(path: Path, matcher: Matcher) -> tuple[str, Mapping[str, Region]]:
    name = path.resolve().name
    if path.is_dir():
        for kind, read in FOLDER_FORMATS.items():
            if regions := read(path, matcher):
                return f"the {kind} in {name}/", regions
        return "", {}
    if path.suffix.lower() == ".json":
        return f"the COCO annotations in {name}", read_coco(path, matcher)
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        return f"the boxes in {name}", read_table(path, matcher)
    raise InputError(f"{path} is not a .json or .csv file. Give {FORMS}.")


def _digest(regions: Mapping[str, Region]) -> str:
    contents = sorted((name, region.content()) for name, region in regions.items())
    return hashlib.sha256(repr(contents).encode()).hexdigest()[:32]
