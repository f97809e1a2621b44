"""What every result can do outside the engine."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, ClassVar, Self

from PIL import Image

from flint_cli.run.privacy import without_paths
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.files import Json, value_digest, write_csv, writing_to
from flint_cli.support.ledger import ledger_json
from flint_cli.support.ownership import ADVICE, OtherInputs, check_replaceable, commit, is_run, staged
from flint_cli.support.records import Record

TEXT_SUFFIXES = (".json", ".csv", ".md", ".html", ".htm", ".svg", ".xml", ".yaml", ".txt", ".py")


class Output:
    """The base of a result, which is a dataclass. It keeps the `ledger` of what had been read when it was made."""

    ledger: ClassVar[Json] = {}
    has_ledger: ClassVar[bool] = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "ledger", ledger_json() if self.has_ledger else {})  # Results are frozen.

    @classmethod
    def of(cls, result: Any) -> Self:
        """From a plain dataclass that this class inherits its fields from."""
        output = cls(**{field.name: getattr(result, field.name) for field in fields(result)})
        output.__post_init__()
        return output

    def to_dict(self) -> Json:
        """What the command prints with `--json`, but for the paths of files."""
        raise NotImplementedError

    def rows(self) -> list[Json]:
        """A flat table, as `pandas.DataFrame` takes it."""
        raise NotImplementedError

    def picture(self) -> Image.Image | None:
        return None

    def runs(self) -> list[Run]:
        """Those that it is about. Its files belong in the first."""
        return [run] if (run := getattr(self, "run", None)) else []

    def fingerprint(self) -> str | None:
        """That of the images that it is about."""
        source = getattr(self, "provenance", None)
        return source.data if source else None

    def save(self, folder: str | Path, force: bool = False) -> Json:
        """Write the command's files, and return what it prints with `--json`.

        Without `force`, it writes nothing if that would replace a file of yours, or a result of other inputs.
        """
        folder = Path(folder).expanduser()
        runs = self.runs()
        if not force and runs and is_run(folder) and not any(folder.samefile(run.path) for run in runs):
            raise InputError(f"{folder} is another run than {runs[0].path}. {ADVICE} its results.")
        inputs = _inputs_digest(runs, self.fingerprint())
        with staged() as stage:
            with writing_to(stage):
                files = self.write(folder)
            for path, new in stage.files.items():
                if path.suffix.lower() in TEXT_SUFFIXES and not all(run.recipe.thumbnails for run in runs):
                    new.write_bytes(without_paths(new.read_bytes().decode(), runs, [folder]).encode())
            if not force:
                check_replaceable(stage, inputs, lambda path: _presumed_inputs(path, runs, self.fingerprint()))
            commit(stage, inputs)
        return self.to_dict() | self.ledger | files

    def deliver(self, out: str | Path | None, usual: str, force: bool = False) -> Json:
        """Save in `out`, or else in the run's folder `usual`. If other inputs' results lie there, it gets its own."""
        if out:
            return self.save(out, force)
        home = self.runs()[0].path
        try:
            return self.save(home / usual, force)
        except OtherInputs:
            return self.save(home / f"data-{_inputs_digest(self.runs(), self.fingerprint())[:8]}" / usual, force)

    def write(self, folder: Path) -> Json:
        """Write the files, and return the keys that name them."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.rows()):,} rows>"

    def _repr_png_(self) -> bytes | None:
        """How a notebook shows it."""
        picture = self.picture()
        if picture is None:
            return None
        buffer = io.BytesIO()
        picture.save(buffer, "PNG")
        return buffer.getvalue()


class DictOutput(dict[str, Any], Output):
    """An output that is also its own JSON object, as the first release's results were."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.update(self.to_dict() | self.ledger)

    def save(self, folder: str | Path, force: bool = False) -> Json:
        saved = super().save(folder, force)
        self.update(saved)
        return saved

    def __reduce__(self) -> tuple[type, tuple[Json]]:
        # A copy or a pickle should not drag the model along.
        return dict, (dict(self),)


def _inputs_digest(runs: list[Run], fingerprint: str | None) -> str:
    """What files were written for. A result without images, as when they are gone, is that of the test images."""
    images = runs[0].splits.get(fingerprint, fingerprint) if runs and fingerprint else fingerprint or "test"
    return value_digest([[run.weights_digest for run in runs], images])


def _presumed_inputs(path: Path, runs: list[Run], fingerprint: str | None) -> str | None:
    """What lies in a run from before the ledgers counts as of its own images, but for code, which people edit."""
    if not runs or runs[0].manifest.has_ledgers or path.suffix == ".py":
        return None
    if not path.resolve().is_relative_to(runs[0].path.resolve()):
        return None
    return _inputs_digest(runs, fingerprint if fingerprint in runs[0].splits else None)


def name_keys(run: Run, attribute: int) -> Json:
    """The keys that say which attribute is meant."""
    keys: Json = {"attribute": attribute, "name": run.names.get(attribute)}
    if run.suggestions:
        keys["suggested"] = run.suggestions.get(attribute)
    return keys


def named(run: Run, attribute: int) -> Json:
    """Those, and in a run that has counterweights, whether it is one."""
    keys = name_keys(run, attribute)
    if run.counterweights:
        keys["counterweight"] = attribute in run.counterweights
    return keys


def named_columns(run: Run, columns: Sequence[str]) -> list[str]:
    """`columns`, then those that only some runs have. They come last, so that the others keep their places."""
    return [*columns, *(key for key in named(run, 0) if key not in columns)]


def with_name(run: Run, record: Record) -> Json:
    """A record's JSON, with its attribute's name after the number."""
    described: Json = {}
    for key, value in record.to_dict().items():
        described |= named(run, value) if key == "attribute" else {key: value}
    return described


def write_rows(path: Path, columns: Sequence[str], rows: Iterable[Json]) -> str:
    return str(write_csv(path, columns, ([row[column] for column in columns] for row in rows)))


def names_of(run: Run, attributes: list[int]) -> Json:
    """What `named` says of each of several attributes, as lists in their order."""
    every = [named(run, attribute) for attribute in attributes]
    keys = [key for key in named(run, 0) if key != "attribute"]
    return {"names" if key == "name" else key: [one[key] for one in every] for key in keys}
