"""The commands that make a run, or prepare for one."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

import flint_cli
from flint_cli.cli import flags
from flint_cli.cli.flags import REPEAT, argument, flag, switch
from flint_cli.cli.session import NOT_MET, Session, command
from flint_cli.config.class_files import class_list
from flint_cli.config.recipe_files import bundled_recipes, find_recipe, load_recipe
from flint_cli.config.repair import tuning_from
from flint_cli.output.commands import run_flags
from flint_cli.output.summary import METRIC_HEADINGS, metric_rows
from flint_cli.support.errors import listing
from flint_cli.support.files import Json, read_text
from flint_cli.support.progress import log
from flint_cli.support.yaml_text import dump_yaml

if TYPE_CHECKING:
    from flint_cli.features.repair import RepairOutput
    from flint_cli.run.run import Run

EXAMPLE = Path(__file__).parent.parent / "assets" / "example.png"
TRAINING = (flags.SET, flags.NEW_RUN, flags.RESUME, *flags.FITTING)
TUNING = (
    flag("--method", ("tune", "last-layer"), "Tune the late layers, or refit only the last.", "tune"),
    flags.FIELD,
    flags.LABELS,
    flag("--validation", Path, "Choose among candidate weights on these labelled images."),
    flag("--tune-on", Path, "Tune on these labelled images too, such as a filled-in to-label.csv."),
    flag("--layer", str, "Tune the layers after this one. The default is a late layer that the interpreter reads."),
    flag("--steps", int, "Tune on this many batches of 32 images. The default suits the data."),
    flag("--rate", float, "Set the learning rate, relative to the weights' size."),
    flag("--seed", int, "Seed the repair's random choices with this number.", 0),
    flags.SET,
    flags.RESUME,
)


@command(*flags.MODEL, flags.DATA, *flags.CLASSIFIER, flags.POSTHOC_RECIPE, *TRAINING)
def posthoc(session: Session, data: Path | None, classes: str | None, **keywords: Any) -> None:
    """Train an interpreter for a classifier that you already have.

    Example: `flint posthoc --model torchvision:resnet50 --weights finetuned.pt --data photos/`

    The interpreter is a small network that explains the classifier's answers by attributes, which are visual
    patterns that it learns. The classifier does not change. The result is a folder called a run.
    """
    with session.training(keywords["resume"]):
        run = flint_cli.fit(session.model, data, classes=class_list(classes), **session.run_keywords, **keywords)
    _show_run(session, run)


@command(
    flag("--recipe", str, "Use this recipe file, or a name that `flint recipes` lists.", flags.REQUIRED),
    flags.DATA,
    *flags.MODEL,
    flags.LAYERS,
    *TRAINING,
)
def train(session: Session, **keywords: Any) -> None:
    """Train a new classifier together with its interpreter.

    Example: `flint train --recipe folder.yaml --data photos/ --set train.epochs=10`

    The interpreter is a small network that explains the classifier's answers by attributes, which are visual
    patterns that it learns. Both are saved in a folder called a run, which the other commands read.
    """
    with session.training(keywords["resume"]):
        run = flint_cli.train(model=session.model, **session.run_keywords, **keywords)
    _show_run(session, run)


def _show_run(session: Session, run: "Run") -> None:
    session.json({"run": str(run.path), **run.metrics})
    session.table(METRIC_HEADINGS, metric_rows(run.measures))
    session.line(f"Saved the run in {run.path}")
    is_demo = run.recipe.data.dataset == "demo" and not run.recipe.data.path
    session.suggest("flint", "explain", EXAMPLE if is_demo else "IMAGE", *run_flags(run))
    session.suggest("flint", "report", *run_flags(run))


@command(*flags.MODEL, flags.DATA, flags.SET, flags.TRUST, *flags.PRINTING)
def layers(session: Session, **keywords: Any) -> None:
    """List the layers of a model that an interpreter can read, and mark the default ones.

    Example: `flint layers --model mynet.py:build --set data.size=224`
    """
    from flint_cli.features.fit import HEADINGS

    result = flint_cli.layers(session.model, trust_code=session.trust_code, **keywords)
    session.json(result.to_dict())
    session.table(HEADINGS, result.table())
    if result.repeated:
        log.info(f"Left out, as they run more than once per image: {listing(result.repeated, 3)}.")
    if result.unplaced:
        log.info(f"Left out, as their cells form no grid on the image: {listing(result.unplaced, 3)}.")
    log.info("Choose others with --layers A,B.")


@command(
    argument("name", str, "Check and print this bundled recipe or file.", None),
    switch("--full", "Print every setting, defaults included."),
    flags.JSON,
)
def recipes(session: Session, name: str | None, full: bool) -> None:
    """List the bundled recipes, or check and print one.

    Example: `flint recipes cifar10 > mine.yaml`

    A recipe is a YAML file of training settings.
    """
    # This command does without the API, which would make it wait for torch.
    if name is None:
        found = {key: load_recipe([str(path)]).description for key, path in bundled_recipes().items()}
        session.json({"recipes": [{"name": key, "description": text} for key, text in found.items()]})
        session.table(("Recipe", "What it is"), found.items())
        return
    settings = load_recipe([name]).model_dump(mode="json")
    session.json(settings)
    if not session.as_json:
        session.raw(dump_yaml(settings) if full else read_text(find_recipe(name)))


@command(
    flag("--attribute", list[str], f"Remove this attribute. {REPEAT}", name="attributes", metavar="N|NAME"),
    switch("--auto", "Remove the shortcuts that the audit finds."),
    *flags.FINDINGS,
    switch("--export", "Only write a sampler and a transform for your own training."),
    flag("--groups", Path, "Use the groups in this table of images and groups."),
    flags.FACTORS,
    *TUNING,
    flags.STORED_WEIGHTS,
    flags.NEW_RUN,
    *flags.without(flags.ANALYSIS, "out", "split"),
)
def repair(session: Session, export: bool, **keywords: Any) -> None:
    """Remove a shortcut from a copy of the classifier, and check that it is gone.

    Example: `flint repair --run runs/old --auto --out runs/repaired`
    """
    keywords["method"] = str(keywords["method"])
    with session.training(keywords["resume"]):
        run = session.open_run()
        if not export:
            _finish_repair(session, flint_cli.repair(run, out=session.out, force=session.force, save=False, **keywords))
        elif not session.silent:
            _export(session, run, keywords)


def _finish_repair(session: Session, result: "RepairOutput") -> None:
    from flint_cli.output.changes import CHANGE_HEADINGS

    saved = result.save(result.run.path, session.force) if result.run else result.to_dict()
    session.json(saved)
    session.line(result.verdict)
    if record := result.record:
        session.table(CHANGE_HEADINGS, result.change_rows())
        session.line(f"Test images mended: {record.mended:,}. Broken: {record.broken:,}.", *record.notes)
        also = f", and in their library's own format in {saved['pretrained']}" if saved["pretrained"] else ""
        session.line(f"The weights are in {saved['weights']}{also}")
        if saved["head"]:
            session.line(f"Only the head changed. Give {saved['head']} as --head.")
        if not record.helped:
            raise typer.Exit(NOT_MET)
    if result.run:
        session.suggest("flint", "report", *run_flags(result.run))


def _export(session: Session, run: "Run", keywords: Json) -> None:
    # An export tunes nothing, but a bad value is still refused.
    tuning = {one.name: keywords.pop(one.name, None) for one in TUNING}
    tuning_from(steps=tuning["steps"], rate=tuning["rate"], seed=tuning["seed"])
    result = flint_cli.repair_export(run, **keywords)
    saved = session.deliver(result, "export")
    session.line(result.verdict)
    if result.targets:
        session.line(f"Wrote {saved['csv']} and {saved['masks']}. {saved['example']} shows how to train with them.")
