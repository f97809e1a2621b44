"""Folders of images: a folder per class or none, with or without splits."""

import os
from collections.abc import Iterator
from pathlib import Path

from flint_cli.data.samples import Samples, Source
from flint_cli.support.errors import InputError, listing
from flint_cli.support.progress import log

# Formats that we cannot read are listed too, so that they are refused by name and not passed over.
IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm"}
IMAGE_SUFFIXES |= {".dcm", ".dicom", ".heic", ".heif", ".avif"}
TRAIN_NAMES = ("train", "training")
TEST_NAMES = ("test", "testing", "val", "valid", "validation")


def entries(folder: Path) -> list[Path]:
    """A folder's contents in name order, without what systems and editors leave behind."""
    names = sorted(entry.name for entry in os.scandir(folder))
    return [folder / name for name in names if not name.startswith(".") and name not in ("__MACOSX", "@eaDir")]


def image_files(folder: Path, parents: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Image files at any depth, following links but not in circles."""
    real = folder.resolve()
    if real in parents:
        return
    for path in entries(folder):
        if path.is_dir():
            yield from image_files(path, (*parents, real))
        elif path.suffix.lower() in IMAGE_SUFFIXES:
            yield path


def read_folders(root: Path) -> Source:
    folders = {path.name.lower(): path for path in entries(root) if path.is_dir()}
    train = next((folders[name] for name in TRAIN_NAMES if name in folders), None)
    tests = [folders[name] for name in TEST_NAMES if name in folders]
    if train and tests:
        splits = [_read_split(test) for test in tests]
        # Competitions ship a labelled val/ beside an unlabelled test/.
        return Source(_read_split(train), next((split for split in splits if split.labelled), splits[0]))
    if len(folders) == 1 and (train or tests):
        return Source(_read_split(train or tests[0]))
    if tests and len(tests) == len(folders):
        raise InputError(f"{root} holds {listing(folders)} but no train folder. Point --data at one of them.")
    if train and any(path.parent != train for path in image_files(train)):
        others = listing(name for name in folders if name not in TRAIN_NAMES)
        raise InputError(f"{root} holds {others} beside train. Name the test split test or val, or pass {train}.")
    # Otherwise a folder named train among others is a class: the vehicle.
    return Source(_read_split(root))


def _read_split(folder: Path) -> Samples:
    paths = list(image_files(folder))
    if not paths:
        raise InputError(
            f"{folder} holds no images. --data takes class folders, a folder of images, IDX files, "
            "CIFAR-10 batches, QuickDraw .npy files, or a CSV of paths and labels."
        )
    depth = len(folder.parts)
    nested = [path for path in paths if len(path.parts) > depth + 1]
    if not nested:
        return Samples.of_files(paths, None, folder)
    if len(nested) < len(paths):
        loose = listing((path.name for path in paths if path.parent == folder), 3)
        log.warning(f"Left out images that lie beside the class folders of {folder}: {loose}.")
    return Samples.of_files(nested, [path.parts[depth] for path in nested], folder)
