"""The measures, as part of a check."""

from statistics import fmean

from flint_cli.features.evaluate.evaluation import evaluate
from flint_cli.features.evaluate.recall import POOR_RECALL, failing_classes, failing_sentence, recalls_of
from flint_cli.features.evaluate.requirements import MEASURES
from flint_cli.features.evaluate.trust import trust
from flint_cli.gates import Gate
from flint_cli.output.cards import Tone
from flint_cli.output.plain_words import between, counted, quoted, rounded
from flint_cli.output.summary import number
from flint_cli.run.measures import Measures
from flint_cli.run.run import Run
from flint_cli.support.statistics import wilson_interval
from flint_cli.verdict import Alert, Analysis, Context, Doubt, Fact, Result

KEYS = ("images", "accuracy", "balanced_accuracy", "auc", "map", "fidelity")


def analyse(context: Context, gates: list[Gate]) -> Result:
    run = context.run
    evaluation = evaluate(run, context.images, [gate.text for gate in gates], reuse=True) if context.images else None
    measures = evaluation.measures if evaluation else run.measures
    failing = failing_classes(recalls_of(measures))
    alerts = []
    if failing:
        more = f" and {len(failing) - 1:,} more" if len(failing) > 1 else ""
        label = f"Fails on {quoted(failing[0].class_name)} ({rounded(failing[0].recall)} right){more}"
        alerts.append(Alert(label, failing_sentence(failing).removesuffix(".")))
    return Result(
        doubts=_weak(measures),
        gates=evaluation.gates if evaluation else [],
        facts=[_quality(run, measures, "doubt" if failing else "plain"), trust(measures)],
        alerts=alerts,
        warnings=[*run.measures.classifier_warnings, *measures.warnings],
        left_out=_left_out(run),
        keys={key: getattr(measures, key) for key in KEYS} | {"failing_classes": [row.to_dict() for row in failing]},
        detail=evaluation,
    )


def _weak(measures: Measures) -> list[Doubt]:
    accuracy = measures.balanced_accuracy
    if accuracy is None or accuracy >= POOR_RECALL:
        return []
    step = "If you expected better, check the order of the classes and the preprocessing, then see the mistakes."
    return [Doubt(cause="weak", problem=f"its balanced accuracy is only {rounded(accuracy)}", step=step, kinds=[])]


def _left_out(run: Run) -> list[str]:
    data = run.manifest.data
    lines = []
    if data.listed and (fitted := data.fitted or data.images["train"]) < data.listed["train"]:
        lines.append(f"The interpreter was fitted to {fitted:,} of the {data.listed['train']:,} training images.")
    if data.listed and data.images["test"] < data.listed["test"]:
        lines.append(f"Only {data.images['test']:,} of the {data.listed['test']:,} test images were used.")
    return lines


def _quality(run: Run, measures: Measures, tone: Tone) -> Fact:
    question = "How good is the classifier?"
    if measures.accuracy is None:
        return Fact(question, "Not measured", "These images have no labels.")
    if not run.task.has_one_answer:
        precisions = [row.precision for row in measures.per_class.values() if row.precision is not None]
        detail = (
            f"Averaged over classes, it finds a class in {rounded(measures.balanced_accuracy)} of the images that have "
            f"it, and is right in {rounded(fmean(precisions) if precisions else None)} of those where it says so."
        )
        return Fact(question, f"Mean average precision {number(measures.map)}", detail, tone)
    count = sum(row.labelled_images or 0 for row in measures.per_class.values()) or measures.images
    right = round(measures.accuracy * count)
    interval = between(wilson_interval(right, count, measures.groups))
    detail = f"It gets {right:,} of {counted(count, 'image')} right: {interval}, allowing for chance."
    answer = f"{rounded(measures.accuracy)} right"
    if rounded(measures.balanced_accuracy) != rounded(measures.accuracy):
        answer += f", or {rounded(measures.balanced_accuracy)} averaged over classes"
    return Fact(question, answer, detail, tone)


ANALYSIS = Analysis("measures", analyse, MEASURES, order=10)
