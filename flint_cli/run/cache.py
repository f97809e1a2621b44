"""The one cache: what an analysis computed, kept in the run under a key of all that it depends on."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

import torch
from pydantic import ValidationError
from torch import Tensor

import flint_cli
from flint_cli.data.imageset import ImageSet
from flint_cli.run.format import CACHE
from flint_cli.run.privacy import with_absolute_paths, with_relative_paths
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.files import value_digest, writing_to
from flint_cli.support.progress import log
from flint_cli.support.records import Record
from flint_cli.support.sharing import on_rank_zero
from flint_cli.support.tensor_files import read_tensor, read_tensors, write_tensors

R = TypeVar("R", bound=Record)
# Under each name, the results are kept for the run's own splits and for this many other sets of images.
MOST_OTHER_SETS = 4
_KEY = ".key"
_RECORD = ".record"
_SOURCE = "provenance"


class Provenance(Record):
    """Digests of the images with their labels (None if none were used), the run's weights, and its settings and code.

    Results of earlier releases have no `setup`, and neither have those that do not depend on it.
    """

    data: str | None
    weights: str
    setup: str | None = None

    def is_of(self, other: "Provenance", any_setup: bool) -> bool:
        return (self.data, self.weights) == (other.data, other.weights) and (any_setup or self.setup == other.setup)


class Key(Provenance):
    """`request` is a digest of all else."""

    request: str


def provenance(run: Run, images: ImageSet | str | None) -> Provenance:
    """A fingerprint can stand for the `images`."""
    data = images.fingerprint if isinstance(images, ImageSet) else images
    return Provenance(data=data, weights=run.weights_digest, setup=run.setup_digest)


@dataclass(frozen=True)
class Stored(Generic[R]):
    record: R
    tensors: dict[str, Tensor]


@dataclass(frozen=True, eq=False)
class Cache:
    """The place for the result called `name` of some `images`. `options` is anything that JSON can hold.

    A fingerprint can stand for the images, where the result does not depend on their names and groups.
    Under torchrun, every process must make the same calls.
    """

    run: Run
    name: str
    images: ImageSet | str | None = None
    options: object = None
    folder: str = CACHE

    def record(self, kind: type[R], compute: Callable[[], R]) -> R:
        """The stored record, or else a new one, which is stored."""
        if entry := self.read(kind):
            return entry.record
        record = compute()
        self.write(record)
        return record

    def read(self, kind: type[R]) -> Stored[R] | None:
        """What was written under this very key. For tensors alone, the `kind` is `Record`."""
        return self._entry(kind) if self._stored_key() == self._key else None

    def latest(self, kind: type[R], any_setup: bool = False) -> Stored[R] | None:
        """What was last written for these weights and images, by any version with any options. No gate may rest on it.

        With `any_setup`, the run's settings and code may have changed too.
        """
        stored = self._stored_key()
        return self._entry(kind) if stored and stored.is_of(self._key, any_setup) else None

    def write(self, record: Record | None = None, tensors: Mapping[str, Tensor] | None = None) -> None:
        """In one file, so that figures and pixels cannot come apart."""
        text = with_relative_paths((record or Record()).model_dump_json(), self.run)
        content = {**(tensors or {}), _KEY: as_tensor(self._key), _RECORD: _text_tensor(text)}

        def store() -> None:
            with writing_to(None):
                write_tensors(self._path, content)
            others = self._path.parent.glob(f"{self.name}.other-*.safetensors")
            for path in sorted(others, key=lambda path: path.stat().st_mtime_ns)[:-MOST_OTHER_SETS]:
                path.unlink(missing_ok=True)

        try_to_cache(store)

    @cached_property
    def _key(self) -> Key:
        run = self.run
        request = [flint_cli.__version__, run.device.type, self.options]
        if isinstance(self.images, ImageSet):
            samples = self.images.samples
            request += [[samples.name(index) for index in range(len(samples))], samples.groups.tolist()]
        return Key(**dict(provenance(run, self.images)), request=value_digest(request))

    @property
    def _path(self) -> Path:
        data = self._key.data
        images = "run" if data is None else self.run.splits.get(data, f"other-{data[:8]}")
        return self.run.path / self.folder / f"{self.name}.{images}.safetensors"

    def _stored_key(self) -> Key | None:
        def read() -> Key | None:
            with suppress(InputError, ValidationError):
                return from_tensor(Key, read_tensor(self._path, _KEY))
            return None

        return on_rank_zero(read)

    def _entry(self, kind: type[R]) -> Stored[R] | None:
        with suppress(InputError, ValidationError):
            tensors = read_tensors(self._path)
            del tensors[_KEY]
            text = with_absolute_paths(tensor_text(tensors.pop(_RECORD)), self.run)
            return Stored(kind.model_validate_json(text), tensors)
        return None


def try_to_cache(write: Callable[[], None]) -> None:
    """A run that cannot be written to still gets its report."""

    def attempt() -> None:
        try:
            write()
        except OSError as error:
            log.warning(f"A result could not be stored in the run ({error.strerror}), so it will be computed again.")

    on_rank_zero(attempt)


def write_cached(path: Path, source: Provenance, tensors: Mapping[str, Tensor]) -> None:
    """For tensors that belong to the run, as they cannot always be computed again."""
    with writing_to(None):
        write_tensors(path, {**tensors, _SOURCE: as_tensor(source)})


def read_cached(run: Run, name: str, source: Provenance, any_setup: bool = False) -> dict[str, Tensor] | None:
    """The tensors of the run's file `name`, unless it is missing or came from other inputs."""
    path = run.path / name
    if not path.exists():
        return None
    stored = from_tensor(Provenance, read_tensor(path, _SOURCE))
    is_as_fitted = stored.setup is None and not run.manifest.model.changed_files(run.code)
    if stored.is_of(source, any_setup or is_as_fitted):
        return {key: tensor for key, tensor in read_tensors(path).items() if key != _SOURCE}
    return None


def as_tensor(record: Record) -> Tensor:
    """A record's JSON as bytes (n,), so that one file holds figures and pixels that cannot come apart."""
    return _text_tensor(record.model_dump_json())


def from_tensor(kind: type[R], tensor: Tensor) -> R:
    return kind.model_validate_json(tensor_text(tensor))


def tensor_text(tensor: Tensor) -> str:
    return tensor.numpy().tobytes().decode()


def _text_tensor(text: str) -> Tensor:
    return torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)
