"""The run format: its version, the files that a run stores, and how older runs are brought up to it.

Migration happens in memory, so a stored run is never rewritten. Nothing here imports torch.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from flint_cli.config.paths import Convert, anchored_at, convert_name, convert_settings, kind_of
from flint_cli.support.errors import InputError
from flint_cli.support.files import Json, parse_json, read_text
from flint_cli.support.ownership import MANIFEST as MANIFEST
from flint_cli.support.ownership import is_run
from flint_cli.support.yaml_text import read_mapping

T = TypeVar("T")
FORMAT = 4

RECIPE = "recipe.yaml"
WEIGHTS = "model.safetensors"
SCAN = "scan.safetensors"
EXAMPLES = "examples.safetensors"
TREE = "tree.json"
NAMES = "names.yaml"
HISTORY = "history.csv"
# A digest of each training image, of each test image that is a copy of one or shares its group, and the classes' sizes.
SEEN = "seen.safetensors"
# What f and g made of each image of a split, which spares later commands a pass over it.
PREDICTIONS = "readout-{split}.safetensors"
# The classifier's logits for two made-up images, by which changed code is known to compute the same.
SIGNATURE = "signature.safetensors"
# Results that can be computed again.
CACHE = "cache"
# People's decisions on the findings of this run.
REVIEW = "review.yaml"
# The requirements of the latest check, and the attributes marked as unwanted, which a rebuilt page shows again.
PAGE = "report/page.json"
# The regions of the attributes whose names were carried over from an earlier run.
CARRIED = "carried.safetensors"
# Written last: it marks the run as finished.
METRICS = "metrics.json"
# Only while a run is unfinished.
CHECKPOINT = "checkpoint.safetensors"
# A linear probe that flint fitted on a model that gives embeddings.
HEAD = "head.safetensors"
SUGGESTIONS = "suggestions.json"
REPAIR = "repair.json"
REPAIRED_WEIGHTS = "weights.safetensors"
# The same as a folder that timm or transformers loads.
PRETRAINED = "pretrained"
# What an unfinished repair keeps. They are hidden, since the folder is no run until the tuning ends.
REPAIR_PLAN = ".repair-plan.json"
REPAIR_TUNING = ".tuning.safetensors"
# All that belongs to a run and would be wrong in another, as patterns.
RUN_FILES = (
    *(METRICS, CHECKPOINT, WEIGHTS, SCAN, EXAMPLES, TREE, NAMES, HISTORY, SEEN, SIGNATURE, CARRIED, SUGGESTIONS),
    *(PREDICTIONS.format(split="*"), PAGE, HEAD, *(f"{folder}/*.safetensors" for folder in (CACHE, "audit", "report"))),
    *(REPAIR, REPAIRED_WEIGHTS, REPAIR_PLAN, REPAIR_TUNING, f"{PRETRAINED}/config.json", f"{PRETRAINED}/{WEIGHTS}"),
)

READ_BY_OLD_RULES = (
    "This run read its data by the rules of flint 0.1, which knew fewer image formats and fewer names for splits, "
    "so the same files may now be read differently. If they have not changed, fit the run again."
)
READ_BEFORE_MASKS = "If masks or tables of labels lie among its images, they are now read as such: fit the run again."


@dataclass
class Documents:
    """The text files of a run, as read. An unfinished run has no `metrics`.

    `data_note` is added to the error if the run's own data no longer match it.
    """

    manifest: Json
    recipe: Json
    metrics: Json | None
    data_note: str = ""


def _from_1(documents: Documents) -> None:
    """Format 1 counted a class's images by prediction alone, and read labels, splits and bands more literally."""
    for figures in documents.metrics["per_class"].values() if documents.metrics else ():
        figures["labelled_images"] = None
    documents.manifest["preprocessing"]["extra_bands"] = None
    _migrate_data_settings(documents)


def _migrate_data_settings(documents: Documents) -> None:
    """Format 1 took labels exactly as they were spelt, which listing them in `data.classes` still does."""
    data = documents.recipe["data"]
    data["classes"] = data.get("classes") or documents.manifest["classes"]
    documents.data_note = READ_BY_OLD_RULES


def _from_2(documents: Documents) -> None:
    """Format 2 knew an image by the start of its file, and kept no ledger of the results that it wrote.

    Its `data.legacy` was true in a run made from one of format 1.
    """
    manifest = documents.manifest
    manifest["preprocessing"]["bgr"] = manifest["model"].pop("bgr", False)
    manifest["data"]["whole_files"] = False
    manifest["has_ledgers"] = False
    if manifest["data"]["held_out"]:  # It held out single images, whatever their groups.
        documents.recipe["data"].setdefault("columns", {})["group"] = "none"
    documents.data_note = documents.data_note or READ_BEFORE_MASKS
    if documents.recipe["data"].pop("legacy", None) == "true":
        _migrate_data_settings(documents)


def _from_3(documents: Documents) -> None:
    """Format 3 had no folder for its cache, and three attribute networks with maps, which `earlier_network.py` runs."""
    settings = documents.recipe.get("interpreter", {})
    kind = settings.get("kind") or "maps"
    if kind != "dense":
        documents.manifest["earlier_network"] = kind
        settings["kind"] = "maps"
    settings.pop("start", None)
    settings.pop("least_gain", None)
    documents.recipe.get("loss", {}).get("dictionary", {}).pop("across", None)


# The step at position N takes format N + 1 to the next, changing the documents in place.
MIGRATIONS: list[Callable[[Documents], None]] = [_from_1, _from_2, _from_3]


def read_documents(folder: Path) -> Documents:
    """A run's text files, in the current format."""
    manifest = read_record(folder / MANIFEST, dict)
    version = manifest.get("format")
    if not isinstance(version, int) or version < 1:
        raise damaged(folder / MANIFEST)
    if version > FORMAT:
        raise InputError(f"{folder} has run format {version}, newer than this flint's {FORMAT}. Upgrade flint.")
    metrics = read_record(folder / METRICS, dict) if (folder / METRICS).exists() else None
    documents = Documents(manifest, read_mapping(folder / RECIPE), metrics)
    if not isinstance(documents.recipe.get("data"), dict):
        raise damaged(folder / RECIPE)
    with reading(folder):
        for step in MIGRATIONS[version - 1 :]:
            step(documents)
        convert_paths(manifest, documents.recipe, anchored_at(folder))
    return documents


def read_recipe(path: Path) -> Json:
    """A recipe file's settings. Those of a run are brought up to date, so that it can be repeated."""
    return read_documents(path.parent).recipe if path.name == RECIPE and is_run(path.parent) else read_mapping(path)


def convert_paths(manifest: Json, recipe: Json, convert: Convert) -> None:
    """In place. A run without thumbnails stores its paths relative to its own folder."""
    if convert_settings(recipe, convert)["data"].get("path") and manifest["data"]["source"]:
        manifest["data"]["source"] = convert(manifest["data"]["source"])
    if kind_of(manifest["model"]["name"]) == "file":
        manifest["model"]["name"] = convert_name(manifest["model"]["name"], convert)


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged. Restore it from a copy, or train again.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Content of the wrong shape means that `path` is damaged."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError):
        raise damaged(path) from None


def read_record(path: Path, kind: type[T]) -> T:
    with reading(path):
        return TypeAdapter(kind).validate_python(parse_json(read_text(path)))
