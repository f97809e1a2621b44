"""MNIST-style IDX files, gzipped or not."""

import gzip
import math
import re
import zlib
from pathlib import Path

import numpy as np

from flint_cli.data.samples import Samples, Source
from flint_cli.support.errors import InputError

IDX_NAME = re.compile(r"(?:.*-)?(train|t10k|test)-(images|labels)[-.]idx\d-ubyte(?:\.gz)?")


def read_idx(path: Path) -> np.ndarray:
    """The file's array: (N,) for labels, (N, H, W) for images."""
    content = path.read_bytes()
    try:
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file ({error}). Download it again.") from None
    if len(content) < 4 or content[:3] != b"\0\0\x08" or content[3] not in (1, 3):
        raise InputError(f"{path} is not an IDX file of 8-bit images or labels.")
    start = 4 + 4 * content[3]
    shape = [int.from_bytes(content[i : i + 4], "big") for i in range(4, start, 4)]
    if 0 in shape or len(content) != start + math.prod(shape):
        raise InputError(f"{path} does not hold the {shape} values that its header promises. Download it again.")
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)


def read_idx_folder(paths: list[Path]) -> Source:
    files: dict[tuple[bool, str], Path] = {}
    for path in paths:
        match = IDX_NAME.fullmatch(path.name)
        assert match
        other = files.setdefault((match[1] == "train", match[2]), path)
        if other.name.removesuffix(".gz") != path.name.removesuffix(".gz"):
            raise InputError(f"{other} and {path.name} play the same part. Keep one set in the folder.")
    splits = []
    for train in sorted({train for train, _ in files}, reverse=True):
        for part in ("images", "labels"):
            if (train, part) not in files:
                raise InputError(f"{paths[0].parent} lacks the IDX file of {'train' if train else 't10k'} {part}.")
        splits.append(_read_split(files[train, "images"], files[train, "labels"]))
    return Source(splits[0], splits[1] if len(splits) > 1 else None, named=False)


def _read_split(image_file: Path, label_file: Path) -> Samples:
    images = read_idx(image_file)
    labels = read_idx(label_file)
    if images.ndim != 3 or labels.shape != images.shape[:1]:
        raise InputError(f"{image_file} {images.shape} and {label_file.name} {labels.shape} do not belong together.")
    classes = [str(label) for label in range(int(labels.max()) + 1)]
    return Samples.of_pixels(images[..., None], labels, classes, image_file.name)
