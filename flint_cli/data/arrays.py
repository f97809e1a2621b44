"""Sets that come as arrays, and their download: MNIST's IDX files, CIFAR-10's batches and QuickDraw's bitmaps."""

import gzip
import hashlib
import http.client
import io
import math
import pickle
import re
import tarfile
import urllib.request
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from flint_cli.data.samples import BY_LIST, Samples, Source
from flint_cli.support.errors import InputError
from flint_cli.support.files import cache_folder, write_bytes
from flint_cli.support.ledger import account
from flint_cli.support.progress import log

IDX_NAME = re.compile(r"(?:.*-)?(train|t10k|test)-(images|labels)[-.]idx\d-ubyte(?:\.gz)?")
CIFAR_NAME = re.compile(r"(data_batch_\d|test_batch)(\.bin)?")
CIFAR_ARCHIVE = re.compile(r"cifar-10-(python|binary)\.tar\.gz")
CIFAR_CLASSES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
# As many drawings as the paper uses. QuickDraw's files hold over 100,000 each.
PER_CLASS = 10_000
DEMO = Path(__file__).parent.parent / "assets" / "demo"
QUICKDRAW_URL = "https://storage.googleapis.com/quickdraw_dataset/full/numpy_bitmap/"
QUICKDRAW_CLASSES = ("ant", "apple", "banana", "carrot", "cat", "cow", "dog", "frog", "grapes", "lion")
TIMEOUT_SECONDS = 10


def read_arrays(files: list[Path]) -> Source | None:
    """The IDX or CIFAR-10 set among `files`, if there is one."""
    if matches := {path: match for path in files if (match := IDX_NAME.fullmatch(path.name))}:
        return _idx_source(matches)
    if batches := {path.name: path.read_bytes() for path in files if CIFAR_NAME.fullmatch(path.name)}:
        return _cifar_source(batches, files[0].parent)
    return next((_cifar_source(_unpacked(path), path) for path in files if CIFAR_ARCHIVE.fullmatch(path.name)), None)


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


def _idx_source(matches: dict[Path, re.Match[str]]) -> Source:
    files: dict[tuple[bool, str], Path] = {}
    for path, match in matches.items():
        other = files.setdefault((match[1] == "train", match[2]), path)
        if other.name.removesuffix(".gz") != path.name.removesuffix(".gz"):
            raise InputError(f"{other} and {path.name} play the same part. Keep one set in the folder.")
    splits = []
    for train in sorted({train for train, _ in files}, reverse=True):
        for part in ("images", "labels"):
            if (train, part) not in files:
                raise InputError(f"{path.parent} lacks the IDX file of {'train' if train else 't10k'} {part}.")
        splits.append(_idx_split(files[train, "images"], files[train, "labels"]))
    return Source(splits[0], splits[1] if len(splits) > 1 else None, named=False)


def _idx_split(image_file: Path, label_file: Path) -> Samples:
    images = read_idx(image_file)
    labels = read_idx(label_file)
    if images.ndim != 3 or labels.shape != images.shape[:1]:
        raise InputError(f"{image_file} {images.shape} and {label_file.name} {labels.shape} do not belong together.")
    classes = [str(label) for label in range(int(labels.max()) + 1)]
    return Samples.of_pixels(images[..., None], labels, classes, image_file.name)


class _Inert:
    """Stands in for whatever a pickle asks to build, and only remembers its state."""

    def __init__(self, *arguments: Any) -> None:
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _BatchUnpickler(pickle.Unpickler):
    """The Python version is pickled. This reads its arrays and can run nothing."""

    def find_class(self, module: str, name: str) -> type:
        return _Inert


def _unpacked(path: Path) -> dict[str, bytes]:
    try:
        with tarfile.open(path) as archive:
            members = (member for member in archive if CIFAR_NAME.fullmatch(Path(member.name).name))
            return {Path(member.name).name: file.read() for member in members if (file := archive.extractfile(member))}
    except (tarfile.TarError, EOFError, OSError) as error:
        raise InputError(f"{path} is damaged ({error}). Download it again.") from None


def _cifar_source(batches: dict[str, bytes], origin: Path) -> Source:
    splits = []
    for prefix in ("data_batch", "test_batch"):
        parts = [_cifar_batch(batches[name], origin / name) for name in sorted(batches) if name.startswith(prefix)]
        if not parts:
            raise InputError(f"{origin} lacks CIFAR-10's {prefix} files. Download it again.")
        pixels, labels = (np.concatenate(column) for column in zip(*parts, strict=True))
        splits.append(Samples.of_pixels(pixels.transpose(0, 2, 3, 1), labels, CIFAR_CLASSES, prefix))
    return Source(splits[0], splits[1], ordered_by=BY_LIST)


def _cifar_batch(content: bytes, path: Path) -> tuple[np.ndarray, np.ndarray]:
    try:
        if path.suffix == ".bin":
            records = np.frombuffer(content, np.uint8).reshape(-1, 3073)
            pixels = records[:, 1:]
            labels = records[:, 0]
        else:
            batch = _BatchUnpickler(io.BytesIO(content), encoding="bytes").load()
            _, shape, _, by_column, values = batch[b"data"].state
            pixels = np.frombuffer(values, np.uint8).reshape(shape, order="F" if by_column else "C")
            labels = np.array(batch[b"labels"])
        if not 0 <= labels.min() <= labels.max() < len(CIFAR_CLASSES):
            raise ValueError("labels out of range")
        return pixels.reshape(len(labels), 3, 32, 32), labels
    except (pickle.UnpicklingError, EOFError, LookupError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a CIFAR-10 batch ({error}). Download it again.") from None


def read_quickdraw(paths: list[Path]) -> Source:
    """A `.npy` file of (N, 784) bytes for each class."""
    files = {path.stem.removeprefix("full_numpy_bitmap_"): path for path in paths}
    classes = sorted(files)
    arrays = [_bitmaps(files[name]) for name in classes]
    labels = np.repeat(np.arange(len(classes)), [len(array) for array in arrays])
    return Source(Samples.of_pixels(np.concatenate(arrays), labels, classes, paths[0].parent.name))


def _bitmaps(path: Path) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OSError, EOFError) as error:
        raise InputError(f"{path} is not a whole NumPy array of numbers ({error}).") from None
    if array.dtype != np.uint8 or array.shape[1:] not in ((784,), (28, 28)) or not len(array):
        raise InputError(f"{path} holds {array.dtype} {array.shape}; QuickDraw bitmaps are uint8 (N, 784).")
    account(path, "rows", min(len(array), PER_CLASS), {f"past the first {PER_CLASS:,}": range(PER_CLASS, len(array))})
    return array[:PER_CLASS].reshape(-1, 28, 28, 1)


def dataset_folder(name: str) -> Path:
    """The folder of a named set, downloading the files that it lacks."""
    if name == "demo":
        return DEMO
    folder = cache_folder() / name
    for url, md5 in _remote_files(name):
        path = folder / url.rpartition("/")[2]
        if not path.exists():
            _download(url, path, md5)
    return folder


def _remote_files(name: str) -> list[tuple[str, str | None]]:
    """Each file's address and MD5. torchvision keeps these current for its sets."""
    if name == "quickdraw":
        return [(f"{QUICKDRAW_URL}{word}.npy", None) for word in QUICKDRAW_CLASSES]
    from torchvision import datasets

    if name == "cifar10":
        return [(datasets.CIFAR10.url, datasets.CIFAR10.tgz_md5)]
    dataset = datasets.MNIST if name == "mnist" else datasets.FashionMNIST
    return [(dataset.mirrors[0] + file, md5) for file, md5 in dataset.resources]


def _download(url: str, path: Path, md5: str | None) -> None:
    # torchvision's own downloader has no time-out and leaves half a file behind when it fails.
    log.info(f"Downloading {url} to {path.parent}")
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            content = response.read()
        if md5 and hashlib.md5(content, usedforsecurity=False).hexdigest() != md5:
            raise OSError("the file arrived damaged")
        write_bytes(path, content)
    except (OSError, http.client.HTTPException) as error:
        raise InputError(f"Cannot download {url} ({error}). Pass a local copy with --data PATH.") from None
