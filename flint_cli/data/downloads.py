"""Named data sets, fetched once into the user's cache."""

import hashlib
import http.client
import urllib.request
from pathlib import Path

from flint_cli.support.cache import cache_folder
from flint_cli.support.errors import InputError
from flint_cli.support.files import atomic
from flint_cli.support.progress import log

DEMO = Path(__file__).parent.parent / "assets" / "demo"
QUICKDRAW_URL = "https://storage.googleapis.com/quickdraw_dataset/full/numpy_bitmap/"
QUICKDRAW_CLASSES = ("ant", "apple", "banana", "carrot", "cat", "cow", "dog", "frog", "grapes", "lion")
TIMEOUT_SECONDS = 10


def dataset_folder(name: str) -> Path:
    """The folder of a named set, downloading the files that it lacks."""
    if name == "demo":
        return DEMO
    folder = cache_folder() / name
    for url, md5 in remote_files(name):
        path = folder / url.rpartition("/")[2]
        if not path.exists():
            _download(url, path, md5)
    return folder


def remote_files(name: str) -> list[tuple[str, str | None]]:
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
    digest = hashlib.md5(usedforsecurity=False)
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response, atomic(path) as file:
            while chunk := response.read(1 << 20):
                digest.update(chunk)
                file.write(chunk)
            if response.length or (md5 and digest.hexdigest() != md5):
                raise OSError("the file arrived damaged")
    except (OSError, http.client.HTTPException) as error:
        raise InputError(f"Cannot download {url} ({error}). Pass a local copy with --data PATH.") from None
