"""Results that a run keeps, each known by the data and weights that it came from."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
from flint_cli.run.format import PREDICTIONS, WEIGHTS
from flint_cli.run.predictions import Predictions, joined, read_images, renumbered
from flint_cli.run.run import Run
from flint_cli.support.files import digest
from flint_cli.support.progress import log
from flint_cli.support.records import Record
from flint_cli.support.sharing import on_rank_zero
from flint_cli.support.tensor_files import read_tensors, write_tensors

R = TypeVar("R", bound=Record)
_SOURCE = "provenance"


class Provenance(Record):
    """Digests of the images with their labels (None if none were used), and of the run's weights."""

    data: str | None
    weights: str


def provenance(run: Run, images: ImageSet | None) -> Provenance:
    return Provenance(data=images.fingerprint if images is not None else None, weights=run.weights_digest)


def write_predictions(folder: Path, split: str, images: ImageSet, predictions: Predictions) -> None:
    source = Provenance(data=images.fingerprint, weights=digest(folder / WEIGHTS))
    write_cached(folder / PREDICTIONS.format(split=split), source, asdict(predictions))


def stored_predictions(run: Run, fingerprint: str) -> Predictions | None:
    """What the run stored of the images with this fingerprint: of a large set, a sample."""
    source = Provenance(data=fingerprint, weights=run.weights_digest)
    for split, own in run.manifest.data.fingerprints.items():
        if own == fingerprint and (tensors := read_cached(run.path / PREDICTIONS.format(split=split), source)):
            return Predictions(**tensors)
    return None


def predictions_of(run: Run, images: ImageSet, most: int | None = None) -> Predictions:
    """Of all `images`, or of a sample of `most` or more. Only those that the run has not cached are read."""
    needed = min(len(images), most or len(images))
    known = run.cached_predictions.get(images.fingerprint) or stored_predictions(run, images.fingerprint)
    if known is None or len(known) < needed:
        parts = [known] if known else []
        wanted = torch.from_numpy(sample_indices(len(images), needed, 0))
        missing = wanted[~torch.isin(wanted, known.indices)] if known else wanted
        read = read_images(run.model, images.subset(missing.numpy()), "Reading")
        known = joined(parts + [renumbered(part, missing) for part in read]).in_order()
    run.cached_predictions[images.fingerprint] = known
    return known


def write_cached(path: Path, source: Provenance, tensors: Mapping[str, Tensor]) -> None:
    write_tensors(path, {**tensors, _SOURCE: as_tensor(source)})


def read_cached(path: Path, source: Provenance) -> dict[str, Tensor] | None:
    """The file's tensors, unless it is missing or came from other data or weights."""
    if not path.exists():
        return None
    tensors = read_tensors(path)
    is_current = _SOURCE in tensors and torch.equal(tensors.pop(_SOURCE), as_tensor(source))
    return tensors if is_current else None


def as_tensor(record: Record) -> Tensor:
    """A record's JSON as bytes (n,), so that one file holds figures and pixels that cannot come apart."""
    return torch.frombuffer(bytearray(record.model_dump_json().encode()), dtype=torch.uint8)


def from_tensor(kind: type[R], tensor: Tensor) -> R:
    return kind.model_validate_json(tensor.numpy().tobytes())


def try_to_cache(write: Callable[[], None]) -> None:
    """A run that cannot be written to still gets its report."""

    def attempt() -> None:
        try:
            write()
        except OSError as error:
            log.warning(f"A result could not be stored in the run ({error.strerror}), so it will be computed again.")

    on_rank_zero(attempt)
