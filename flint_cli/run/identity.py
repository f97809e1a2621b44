"""What a run's results depend on, beside its weights and the images: its settings, and the user's code as it is now."""

from pathlib import Path

from flint_cli.config.model_names import kind_of
from flint_cli.run.format import MANIFEST, RECIPE
from flint_cli.run.manifest import ModelRecord
from flint_cli.support.files import text_digest, value_digest
from flint_cli.support.user_code import code_digests

TRANSFORM = "transform: "


def transform_code(name: str | None) -> dict[str, str]:
    return {TRANSFORM + file: digest for file, digest in code_digests(name).items()} if name else {}


def current_code(record: ModelRecord, name: str, transform: str | None) -> dict[str, str]:
    """Digests of the files of the model `name` and of the `transform`. For those not at hand, the `record`'s stand."""
    stored_transform = {file: digest for file, digest in record.code.items() if file.startswith(TRANSFORM)}
    stored_model = {file: digest for file, digest in record.code.items() if file not in stored_transform}
    model = code_digests(name) if kind_of(name) == "file" else {}
    return (model or stored_model) | (transform_code(transform) or stored_transform)


def setup_digest(folder: Path, code: dict[str, str]) -> str:
    return value_digest([text_digest(folder / MANIFEST), text_digest(folder / RECIPE), sorted(code.values())])
