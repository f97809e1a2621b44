from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from flint_cli.cli import options
from flint_cli.cli.console import Console
from flint_cli.cli.session import NOT_MET, open_run, run_flags, session
from flint_cli.cli.training import resume_advice
from flint_cli.run.folders import folder_for_training

if TYPE_CHECKING:
    from flint_cli.features.repair import RepairOptions, RepairOutput
    from flint_cli.run.run import Run


class Method(StrEnum):
    tune = "tune"
    last_layer = "last-layer"


def repair(
    attributes: Annotated[
        list[str] | None, Option("--attribute", help="An attribute to remove, by number or name; may be repeated.")
    ] = None,
    auto: Annotated[bool, Option("--auto", help="Remove the marks and context that the audit finds.")] = False,
    subject: options.Subject = None,
    review: options.Review = None,
    run: options.RunDir = None,
    out: options.NewRun = None,
    method: Annotated[Method, Option("--method", help="Tune the late layers, or refit the last alone.")] = Method.tune,
    export: Annotated[
        bool, Option("--export", help="Tune nothing: write groups, weights and masks for your own training.")
    ] = False,
    groups: Annotated[Path | None, Option("--groups", help="A table of image and group, if you have one.")] = None,
    validation: Annotated[
        Path | None, Option("--validation", help="Images that choose the stopping point. Default: held-out ones.")
    ] = None,
    layer: Annotated[
        str | None, Option("--layer", help="Tune what follows this layer. Default: the last tap but one.")
    ] = None,
    steps: Annotated[int | None, Option("--steps", help="Batches of 32. Default: 100 or more.")] = None,
    rate: Annotated[float | None, Option("--rate", help="The learning rate, relative to the weights' size.")] = None,
    seed: Annotated[int, Option("--seed", help="Seeds the hold-out, the batches and the swaps.")] = 0,
    assignments: options.Set = None,
    data: options.Data = None,
    skip_bad: options.SkipBad = False,
    resume: options.Resume = False,
    model: options.ModelCode = None,
    trust_code: options.Trust = False,
    device: options.Device = "auto",
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Take a shortcut out of the classifier's weights, and check that it is gone. The original does not change.

    Example: `flint repair --run runs/old --auto --out runs/repaired`
    """
    with session(quiet, as_json) as console:
        from flint_cli.config.recipe_files import parse_overrides
        from flint_cli.config.repair import tuning_from
        from flint_cli.features.repair import RepairOptions
        from flint_cli.run.images import DataChoice
        from flint_cli.support.devices import choose_device
        from flint_cli.support.distributed import process_group, rank

        chosen = RepairOptions(
            attributes=attributes or [],
            auto=auto,
            data=DataChoice(data, skip_bad=skip_bad),
            validation=DataChoice(validation, skip_bad=skip_bad) if validation else None,
            groups=groups,
            tuning=tuning_from(method=method.value, layer=layer, steps=steps, rate=rate, seed=seed),
            settings=parse_overrides(assignments or []),
            resume=resume,
            subject=subject,
            review=review,
        )
        with process_group(choose_device(device)) as own_device:
            opened = open_run(run, str(own_device), model, trust_code)
            if not export:
                _repair(console, opened, out, chosen)
            elif rank() == 0:
                _export(console, opened, out, chosen)


def _repair(console: Console, run: "Run", out: Path | None, chosen: "RepairOptions") -> None:
    from flint_cli.features import repair as engine
    from flint_cli.features.repair import RepairOutput
    from flint_cli.support.distributed import from_rank_zero, rank

    folder = from_rank_zero(folder_for_training(out, "repaired", chosen.resume) if rank() == 0 else Path())
    try:
        found = engine.repair(run, folder, chosen)
    except KeyboardInterrupt:
        raise KeyboardInterrupt(resume_advice(None if out else folder, chosen.resume)) from None
    if found is None:
        return
    result = RepairOutput.of(found)
    saved = result.save(folder)
    if console.as_json:
        console.json(saved)
    else:
        _show(console, result)
    if result.record and not result.record.helped:
        raise typer.Exit(NOT_MET)
    if result.run:
        console.suggest("flint", "report", *run_flags(result.run))


def _show(console: Console, result: "RepairOutput") -> None:
    from flint_cli.output.changes import CHANGE_HEADINGS

    console.line(result.verdict)
    if not result.record:
        return
    console.table(CHANGE_HEADINGS, result.change_rows())
    console.line(f"Test images mended: {result.record.mended:,}. Broken: {result.record.broken:,}.")
    for note in result.record.notes:
        console.line(note)
    console.line(f"The weights are in {result.to_dict()['weights']}")


def _export(console: Console, run: "Run", out: Path | None, chosen: "RepairOptions") -> None:
    from flint_cli.features.repair import ExportOutput, export

    result = ExportOutput.of(export(run, chosen))
    saved = result.save(out or run.path / "export")
    if console.as_json:
        console.json(saved)
        return
    console.line(result.verdict)
    if result.targets:
        console.line(f"Wrote {saved['csv']} and {saved['masks']}. {saved['example']} shows how to train with them.")
