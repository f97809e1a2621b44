"""Drift, as part of a check that was given images from the field."""

from flint_cli.experiment.judge import BACKGROUND
from flint_cli.features.drift.measuring import MEASURES, drift
from flint_cli.features.drift.output import Drift
from flint_cli.gates import Gate
from flint_cli.output.plain_words import quoted, share_of
from flint_cli.verdict import Alert, Analysis, Context, Doubt, Fact, PageSection, Result


def analyse(context: Context, gates: list[Gate]) -> Result | None:
    if context.field_images is None:
        return None
    found = drift(context.run, context.field_images, [gate.text for gate in gates])
    card = found.verdict()
    changes = [row["sentence"].removesuffix(".") for row in found["changes"] if row["matters"]]
    has_news = found.found.changes or found.found.accuracy
    return Result(
        doubts=_doubts(found),
        gates=found.gates,
        facts=[Fact("What changed in the field?", card.title, " ".join(card.lines), card.tone)],
        alerts=[Alert("the field has drifted", f"The field has drifted. {change}") for change in changes[:1]],
        keys={key: found[key] for key in ("drifted", "changes", "answers")} | {"field_accuracy": found["accuracy"]},
        section=PageSection("Field", "What changed in the field", found.cards) if has_news else None,
        write=lambda folder: found.write_tables(folder / "drift"),
        detail=found,
    )


def _doubts(found: Drift) -> list[Doubt]:
    """A field that contradicts the test set: by its labels, or for want of enough of those by what changed."""
    whole = [row for row in found.found.accuracy if row.attribute is None]
    fallen = [(row, row.test) for row in whole if row.test and row.field.interval[1] < row.test.interval[0]]
    if fallen:
        row, test = min(fallen, key=lambda pair: pair[0].field.value)
        images = f"{quoted(row.class_name)} images" if row.class_name else "images"
        right = f"{share_of(row.field)} {images} right in the field"
        problem = f"the classifier gets {right}, against {share_of(test)} in testing"
        return [Doubt(cause="field", problem=problem, step="Add labelled images from the field to the training set.")]
    # The field's labels may show that it surely loses less there than a shortcut would cost.
    is_sound = any(one.test and one.field.interval[0] > one.test.value - BACKGROUND.clear_effect for one in whole[:1])
    if found.mattering and not is_sound:
        problem = "the field differs from the test set in something that the classifier heeds"
        step = "Label the images in drift/to-label.csv, and check again with --labels."
        return [Doubt(cause="field", problem=problem, step=step, kinds=[])]
    return []


ANALYSIS = Analysis("field", analyse, MEASURES, order=40)
