"""Results that a run keeps, each known by the data and weights that it came from."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor

from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
from flint_cli.run.format import READOUT, WEIGHTS
from flint_cli.run.readout import Readout, joined, read_images, renumbered
from flint_cli.run.run import Run
from flint_cli.support.files import digest
from flint_cli.support.records import Record
from flint_cli.support.tensor_files import read_tensors, write_tensors

R = TypeVar("R", bound=Record)
_SOURCE = "provenance"


class Provenance(Record):
    """Digests of the images with their labels (None if none were used), and of the run's weights."""

    data: str | None
    weights: str


def provenance(run: Run, images: ImageSet | None) -> Provenance:
    return Provenance(data=images.fingerprint if images is not None else None, weights=run.weights_digest)


def write_readout(folder: Path, split: str, images: ImageSet, readout: Readout) -> None:
    source = Provenance(data=images.fingerprint, weights=digest(folder / WEIGHTS))
    write_kept(folder / READOUT.format(split=split), source, asdict(readout))


def stored_readout(run: Run, fingerprint: str) -> Readout | None:
    """What the run kept of the images with this fingerprint: of a large set, a sample."""
    source = Provenance(data=fingerprint, weights=run.weights_digest)
    for split, own in run.manifest.data.fingerprints.items():
        if own == fingerprint and (tensors := read_kept(run.path / READOUT.format(split=split), source)):
            return Readout(**tensors)
    return None


def readout_of(run: Run, images: ImageSet, most: int | None = None) -> Readout:
    """The Readout of all `images`, or of a sample of `most` or more. Only those that the run has not kept are read."""
    needed = min(len(images), most or len(images))
    known = run.readouts.get(images.fingerprint) or stored_readout(run, images.fingerprint)
    if known is None or len(known) < needed:
        parts = [known] if known else []
        wanted = torch.from_numpy(sample_indices(len(images), needed, 0))
        missing = wanted[~torch.isin(wanted, known.indices)] if known else wanted
        read = read_images(run.model, images.subset(missing.numpy()), "Reading")
        known = joined(parts + [renumbered(part, missing) for part in read]).in_order()
    run.readouts[images.fingerprint] = known
    return known


def write_kept(path: Path, source: Provenance, tensors: Mapping[str, Tensor]) -> None:
    write_tensors(path, {**tensors, _SOURCE: as_tensor(source)})


def read_kept(path: Path, source: Provenance) -> dict[str, Tensor] | None:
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
