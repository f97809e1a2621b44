"""The commands that analyse a classifier, its data, and the field."""

from pathlib import Path
from typing import Any

import flint_cli
from flint_cli.cli import flags
from flint_cli.cli.flags import argument, flag, switch
from flint_cli.cli.session import Session, command
from flint_cli.output.summary import METRIC_HEADINGS, disagreement_accuracy, metric_rows, percent, percents
from flint_cli.support.errors import InputError
from flint_cli.support.progress import log

SHOWN = 10
SHOWN_CLASSES = 3


@command(
    *flags.JUDGING,
    *flags.FINDINGS,
    flag("--trials", int, "Edit this many images in each test. By default, unclear tests get more.", min=1, max=1000),
    switch("--no-pairs", "Skip the slow tests of single attributes."),
    switch("--all", "Test every concept and class, however many there are.", name="everything"),
    *flags.ANALYSIS,
)
def audit(session: Session, no_pairs: bool, **keywords: Any) -> None:
    """Find shortcuts that the classifier relies on, such as a watermark or a background.

    Example: `flint audit --run runs/new --require 'effect[mark]<=0.05'`

    It tests each suspect by editing images and measuring how the classifier's answers change.
    """
    with session.all_processes():
        result = flint_cli.audit(session.open_run(), pairs=not no_pairs, **keywords)
    from flint_cli.features.audit import EVIDENCE_HEADINGS, FINDING_HEADINGS, HOW_TO_READ

    saved = result.deliver(session.out, "audit", session.force)
    session.line(*result.verdict())
    if result.tested:
        session.table(FINDING_HEADINGS, result.finding_rows())
        session.line(HOW_TO_READ)
    session.table(EVIDENCE_HEADINGS, result.evidence_rows())
    session.line(f"Wrote {saved['picture']}, and the figures to {saved['findings_csv']} and {saved['csv']}")
    session.finish_gated(result, saved)


@command(
    *flags.JUDGING,
    flag("--deletion-images", int, "Measure deletion and removal on this many images (usually 80 to 600).", min=0),
    flag("--groups", Path, "Measure accuracy for each group in this table of images and groups."),
    *flags.ANALYSIS,
)
def evaluate(session: Session, **keywords: Any) -> None:
    """Measure the classifier's accuracy, and how faithfully the interpreter explains it.

    Example: `flint evaluate --run runs/new --require 'fidelity>=0.98'`

    Fidelity is the share of images on which the two give the same answer.
    """
    with session.all_processes():
        result = flint_cli.evaluate(session.open_run(), out=session.out, force=session.force, **keywords)
    from flint_cli.features.evaluate import GROUP_HEADINGS

    measures = result.measures
    for warning in measures.warnings:
        log.warning(warning)
    session.table(METRIC_HEADINGS, metric_rows(measures))
    weakest = sorted(measures.per_class.items(), key=lambda item: (not item[1].images, item[1].fidelity or 0))
    rows = [
        (name, f"{row.images:,}", percent(row.fidelity), f"{row.labelled_images:,}", percent(row.accuracy))
        for name, row in weakest[:20]
    ]
    session.table(("Class, weakest first", "Predicted", "Fidelity", "Labelled", "Accuracy"), rows)
    if result.groups:
        session.table(GROUP_HEADINGS, result.group_rows()[:20])
    disagree = f"The interpreter gives another answer on {measures.disagreements:,} of {measures.images:,} images."
    session.line(f"{disagree} {disagreement_accuracy(measures)}".strip())
    session.line(f"Wrote the disagreements, the conciseness curve and all figures to {result['folder']}")
    session.finish_gated(result, result)


@command(*flags.ANALYSIS)
def slices(session: Session, **keywords: Any) -> None:
    """Find the groups of images on which the classifier fails, and list every mistake.

    Example: `flint slices --run runs/new --data photos/from-the-field`
    """
    run = session.open_run()
    from flint_cli.features.slices import shared_lines, shared_title, slice_sentence, small_slice_sentence

    result = flint_cli.slices(run, **keywords)
    folder = Path(session.deliver(result, "slices")["errors"]).parent
    session.line(result.verdict())
    for found in result.slices[:SHOWN]:
        session.line(f"  {found.slice}. {slice_sentence(run, found)}")
        session.line(f"     That is {percents(found.interval)}, allowing for chance.")
    _say_rest(session, len(result.slices) - SHOWN)
    if result.small:
        session.line("These have too few images to tell whether a slice does worse:")
        for small in result.small[:SHOWN]:
            session.line(f"  {small_slice_sentence(run, small)}")
        _say_rest(session, len(result.small) - SHOWN)
    if result.by_class:
        session.line("What each class's mistakes share:")
        labels = run.labels
        for shared in result.by_class[:SHOWN_CLASSES]:
            session.line(f"  {shared_title(shared)}")
            for line in shared_lines(shared):
                session.line(f"     {line.text(labels)}")
        _say_rest(session, len(result.by_class) - SHOWN_CLASSES)
    if result.shifts:
        session.line("These attributes go with a class in training, but less so here:")
        for shift in result.shifts[:SHOWN]:
            session.line(f"  {shift.sentence(run.label(shift.attribute))}")
    elif result.shifts is not None:
        session.line("Each attribute goes with the same classes as in training, as far as flint can tell.")
    session.line(f"Wrote each slice's members, every mistake and the confusion matrix to {folder}")


def _say_rest(session: Session, count: int) -> None:
    if count > 0:
        session.line(f"  And {count:,} more, which slices.json lists.")


@command(
    argument("path", Path, "A folder of images, or a table of paths and labels.", metavar="DIR"),
    *flags.GATES,
    flags.SET,
    flags.SKIP_BAD,
    flag("--out", Path, "Write the files in this folder instead of in ./runs."),
    flags.FORCE,
    *flags.PRINTING,
)
def data(session: Session, path: Path, **keywords: Any) -> None:
    """Check a data set for giveaways, copies and groups that cross its splits. It needs no model.

    Example: `flint data photos/ --require 'duplicates==0'`
    """
    result = flint_cli.check_data(path, **keywords)
    session.out = session.out or Path("runs", f"data-{result.fingerprint()[:8]}")
    session.finish_cards(result, "")


@command(
    flag("--labels", Path, "Read the labels that you have reviewed from this table."),
    flags.DOWNLOAD,
    *flags.without(flags.ANALYSIS, "model", "split"),
)
def labels(session: Session, **keywords: Any) -> None:
    """List the training and test images whose labels may be wrong, likeliest first.

    Example: `flint labels --run runs/new`
    """
    session.finish_cards(flint_cli.labels(session.open_run(), **keywords), "labels")


@command(
    flag("--data", Path, "Use these images from the field. They need no labels.", flags.REQUIRED),
    flags.LABELS,
    *flags.JUDGING,
    *flags.without(flags.ANALYSIS, "data", "split"),
)
def drift(session: Session, **keywords: Any) -> None:
    """Find what changed between the training images and images from the field, and whether it matters.

    Example: `flint drift --run runs/new --data last-night/ --require 'drift==0'`
    """
    session.finish_cards(flint_cli.drift(session.open_run(), **keywords), "drift")


@command(
    argument("more", list[Path], "More examples for --like.", None, metavar="[IMAGES]..."),
    flags.FACTORS,
    flag("--like", list[Path], "Find what these images, or this folder, share.", metavar="IMAGES"),
    flag("--name", str, "Call what --like finds by this name.", "like"),
    flag("--words", list[str], "Find what this phrase describes.", metavar="PHRASE"),
    flag("--patch", list[Path], "Paste this logo or marker into the images."),
    *flags.JUDGING,
    flags.NAMER,
    flags.DOWNLOAD,
    *flags.ANALYSIS,
)
def probe(session: Session, more: list[Path] | None, like: list[Path] | None, **keywords: Any) -> None:
    """Test a hunch: find out whether the classifier uses a ruler, a hospital or a logo.

    Example: `flint probe --run runs/new --like rulers/*.jpg --name ruler`
    """
    if more and not like:
        raise InputError(f"Put --like before {more[0]}, or quotes around a phrase of several words.")
    examples = [*(like or []), *(more or [])]
    session.finish_cards(flint_cli.probe(session.open_run(), like=examples, **keywords), "probe")


@command(
    argument("old", Path, "The folder of the earlier run."),
    argument("new", Path, "The folder of the later run. Its test images are used unless you give --data."),
    *flags.JUDGING,
    *flags.FINDINGS,
    flag("--groups", Path, "Compare by the groups in this table of images and groups."),
    switch("--no-findings", "Save time by not comparing shortcuts."),
    *flags.without(flags.ANALYSIS, "run"),
)
def compare(session: Session, old: Path, new: Path, no_findings: bool, **keywords: Any) -> None:
    """Show how the classifiers of two runs differ on the same images.

    Example: `flint compare runs/old runs/repaired --require 'accuracy_change>=-0.01'`
    """
    result = flint_cli.compare(session.open_run(old), session.open_run(new), findings=not no_findings, **keywords)
    from flint_cli.output.changes import CHANGE_HEADINGS

    saved = result.deliver(session.out, "compare", session.force)
    for warning in result.warnings:
        log.warning(warning)
    session.table(CHANGE_HEADINGS, result.change_rows())
    session.line(*result.lines(), f"Wrote the mended and broken images to {saved['csv']}")
    session.finish_gated(result, saved)
