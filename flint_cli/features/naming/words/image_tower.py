"""The image half of the default naming model. It is all that naming needs, as flint ships its phrases' vectors."""

import hashlib
import json
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from flint_cli.config.naming import DEFAULT_NAMER
from flint_cli.support.cache import cache_folder
from flint_cli.support.files import atomic
from flint_cli.support.hub import Unavailable, ask_to_download, first_line
from flint_cli.support.progress import log, track

MEGABYTES = 372
PREFIX = "vision_model."
# Of the tower's bytes. The shipped vectors belong to these weights and no others.
SHA256 = "89850951e5b57d1446b847d41cc1bbb5290aa0cf75d58d6df26b9ad3245cb632"
CHUNK = 2**22
HEADER_SIZE_BYTES = 8


def tower_path() -> Path:
    return cache_folder() / "siglip-image-tower.safetensors"


def download_tower() -> None:
    """Copy the tower's tensors, which lie side by side in the model's safetensors file, into a file of their own."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    ask_to_download(DEFAULT_NAMER, "suggest names", MEGABYTES)
    log.warning(f"Downloading part of {DEFAULT_NAMER} ({MEGABYTES} MB) from Hugging Face to {cache_folder()}, once.")
    try:
        _copy_tower(get_hf_file_metadata(hf_hub_url(DEFAULT_NAMER, "model.safetensors")).location)
    except Exception as error:  # The hub's client raises those of its HTTP library, which differs between versions.
        raise Unavailable(first_line(error)) from None


def _copy_tower(url: str) -> None:
    size = int.from_bytes(b"".join(_chunks(url, 0, HEADER_SIZE_BYTES)), "little")
    start = HEADER_SIZE_BYTES + size
    listed = json.loads(b"".join(_chunks(url, HEADER_SIZE_BYTES, start)))
    tensors = {key: entry for key, entry in listed.items() if key.startswith(PREFIX)}
    first = min(entry["data_offsets"][0] for entry in tensors.values())
    last = max(entry["data_offsets"][1] for entry in tensors.values())
    for entry in tensors.values():
        entry["data_offsets"] = [offset - first for offset in entry["data_offsets"]]
    header = json.dumps(tensors).encode()
    header += b" " * (-len(header) % HEADER_SIZE_BYTES)
    digest = hashlib.sha256()
    with atomic(tower_path()) as file:
        file.write(len(header).to_bytes(HEADER_SIZE_BYTES, "little") + header)
        for chunk in track(_chunks(url, start + first, start + last), "Downloading", (last - first) // CHUNK + 1):
            digest.update(chunk)
            file.write(chunk)
        if digest.hexdigest() != SHA256:
            raise ValueError("the download was cut short, or the weights are not the ones that flint expects")


def _chunks(url: str, start: int, end: int) -> Iterator[bytes]:
    request = urllib.request.Request(url, headers={"Range": f"bytes={start}-{end - 1}"})
    with urllib.request.urlopen(request, timeout=60) as response:
        if response.status != 206:
            raise ValueError("the server cannot send a part of the file")
        yield from iter(lambda: response.read(CHUNK), b"")
