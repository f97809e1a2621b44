"""Naming attributes. These functions store the names in the run."""

from flint_cli.api.arguments import Data, images_of
from flint_cli.engine.carry import CarryOptions, adopt, carry
from flint_cli.engine.names import list_names, set_name
from flint_cli.output.carry import CarriedOutput
from flint_cli.output.names import NamesOutput
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError


def name(run: Run, attribute: int | None = None, text: str | None = None) -> NamesOutput:
    """Name an attribute, or with empty text remove its name. Returns all the names."""
    if (attribute is None) != (text is None):
        raise InputError("Give a number and a name, as in name(run, 7, 'watermark'), or neither.")
    if attribute is not None and text is not None:
        set_name(run, attribute, text)
    return NamesOutput.of(list_names(run))


def carry_names(
    run: Run,
    old: Run,
    data: Data | None = None,
    *,
    split: str | None = None,
    min_similarity: float = 0.5,
    skip_bad: bool = False,
) -> CarriedOutput:
    """Carry the names of `old` over to `run`, as `flint name --from` does."""
    carried = carry(run, images_of(run, data, split, skip_bad, "test"), CarryOptions(old, min_similarity))
    adopt(carried)
    return CarriedOutput.of(carried)
