"""The run format: its version, the files that a run stores, and how older runs are brought up to it.

Migration happens in memory, so a stored run is never rewritten. Nothing here imports torch.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from flint_cli.support.errors import InputError
from flint_cli.support.files import Json, read_text
from flint_cli.support.yaml_text import read_mapping

FORMAT = 2

MANIFEST = "run.json"
RECIPE = "recipe.yaml"
WEIGHTS = "model.safetensors"
SCAN = "scan.safetensors"
EXAMPLES = "examples.safetensors"
TREE = "tree.json"
NAMES = "names.yaml"
HISTORY = "history.csv"
# A digest of each training image, by which copies of them are known in other data.
SEEN = "seen.safetensors"
# What f and g made of each image of a split, which spares later commands a pass over it.
READOUT = "readout-{split}.safetensors"
# The latest audit.
AUDIT = "audit/audit.safetensors"
# The regions of the attributes whose names were carried over from an earlier run.
CARRIED = "carried.safetensors"
# Written last: it marks the run as finished.
METRICS = "metrics.json"
# Only while a run is unfinished.
CHECKPOINT = "checkpoint.safetensors"


@dataclass(frozen=True)
class Documents:
    """The text files of a run, as read. An unfinished run has no `metrics`."""

    manifest: Json
    recipe: Json
    metrics: Json | None


def _from_1(documents: Documents) -> None:
    """Format 1 counted a class's images by prediction alone, and read labels, splits and bands more literally."""
    for figures in documents.metrics["per_class"].values() if documents.metrics else ():
        figures["labelled_images"] = None
    documents.recipe["data"]["legacy"] = True
    documents.manifest["preprocessing"]["extra_bands"] = None


# The step at position N takes format N + 1 to the next, changing the documents in place.
MIGRATIONS: list[Callable[[Documents], None]] = [_from_1]


def read_documents(folder: Path) -> Documents:
    """A run's text files, in the current format."""
    manifest = _read_json(folder / MANIFEST)
    version = manifest.get("format")
    if not isinstance(version, int) or version < 1:
        raise damaged(folder / MANIFEST)
    if version > FORMAT:
        raise InputError(f"{folder} has run format {version}, newer than this flint's {FORMAT}. Upgrade flint.")
    metrics = _read_json(folder / METRICS) if (folder / METRICS).exists() else None
    documents = Documents(manifest, read_mapping(folder / RECIPE), metrics)
    for step in MIGRATIONS[version - 1 :]:
        try:
            step(documents)
        except (LookupError, TypeError, AttributeError):
            raise damaged(folder) from None
    return documents


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged. Restore it from a copy, or train again.")


def _read_json(path: Path) -> Json:
    try:
        content = json.loads(read_text(path))
    except json.JSONDecodeError:
        raise damaged(path) from None
    if not isinstance(content, dict):
        raise damaged(path)
    return content
