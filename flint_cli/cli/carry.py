"""`flint name --from`."""

from pathlib import Path
from typing import TYPE_CHECKING

from flint_cli.cli.console import Console
from flint_cli.support.errors import listing

if TYPE_CHECKING:
    from flint_cli.run.run import Run


def carry_names(
    console: Console, run: "Run", source: Path, least: float, data: Path | None, split: str | None, skip_bad: bool
) -> None:
    from flint_cli.features.naming import CarriedOutput, CarryOptions, adopt, carry
    from flint_cli.run.images import DataChoice, open_images
    from flint_cli.run.run import Run

    old = Run(source, run.device, run.source, run.trusted)
    result = carry(run, open_images(run, DataChoice(data, split, skip_bad), "test"), CarryOptions(old, least))
    adopt(result)
    if console.as_json:
        console.json(CarriedOutput.of(result).to_dict())
        return
    rows = []
    for match in result.matched + result.gone:
        now = "gone" if match.attribute is None else f"#{match.attribute}"
        rows.append((match.name, f"#{match.old_attribute}", now, f"{match.similarity:.2f}"))
    console.table(("Name", "Was", "Now", "Similarity"), rows)
    console.line(f"New, like nothing in the old run: {listing((f'#{j}' for j in result.new), 40) or 'none'}")
