"""An explanation in sentences."""

from __future__ import annotations

from typing import TYPE_CHECKING

from flint_cli.features.explain.tracing import Neighbour, WithoutRegion
from flint_cli.support.errors import listing

if TYPE_CHECKING:
    from flint_cli.features.explain.explanation import Explanation

MOST_LISTED = 8
LIKENESS = (
    "The training images are the two nearest, then the nearest of the answer's class. "
    "That is likeness in what the classifier used, and no proof that they caused the answer."
)


def explanation_lines(result: Explanation) -> list[str]:
    """What the terminal shows."""
    label = result.run.label
    dissent = f"says {result.interpreter_predicted}" if result.run.task.has_one_answer else "disagrees"
    verdict = "agrees" if result.agree else dissent
    headings = [*alerts(result), f"{result.predicted} ({result.probability:.0%}); the interpreter {verdict}"]
    lines = [label_sentence(result)] if result.label else []
    traces = {trace.attribute: trace for trace in result.traces or []}
    for entry in result.attributes:
        where = " (dead)" if entry.dead else ", strongest at x={} y={}".format(*entry.peak) if entry.peak else ""
        lines.append(f"relevance {entry.relevance:z5.2f}  attribute {label(entry.attribute)}{where}")
        if trace := traces.get(entry.attribute):
            lines += [f"  {without(result, trace.without)}"] if trace.without else []
            lines += [
                f"  like {one.image} ({'; '.join([one.label or 'no label', *marks(one)])})" for one in trace.neighbours
            ]
    if any(trace.neighbours for trace in traces.values()):
        lines.append(LIKENESS)
    tree = result["tree"]
    steps = [f"{label(s['attribute'])} {'>' if s['above'] else '<='} {s['threshold']:.2f}" for s in tree["path"]]
    lines += [*details(result), f"tree: {', '.join(steps) or 'always'} -> {tree['predicted']}"]
    return [f"{result.image}: {heading}" for heading in headings] + [f"  {line}" for line in lines]


def alerts(result: Explanation) -> list[str]:
    """Reasons to doubt the answer."""
    lines = [f"This answer rests on a proven shortcut: {one.words or one.kind}." for one in result.shortcuts]
    if result.agree:
        return lines
    own, theirs = result.interpreter_predicted, result.predicted
    if own == theirs:
        own, theirs = f"{own} at {result.interpreter_probability:.0%}", f"{result.probability:.0%}"
    doubt = "The attributes explain only the interpreter; treat the prediction as doubtful."
    return [f"The interpreter disagrees with the classifier ({own}, not {theirs}). {doubt}", *lines]


def without(result: Explanation, removal: WithoutRegion) -> str:
    change = f"{result.predicted} goes from {result.probability:.0%} to {removal.probability:.0%}"
    answer = "" if removal.predicted == result.predicted else f", and the classifier says {removal.predicted}"
    return f"With its region taken out, {change}{answer}."


def marks(neighbour: Neighbour) -> list[str]:
    suspicion = f"suspect: {neighbour.suggested}?" if neighbour.suggested else "suspect label"
    return ["near copy"] * neighbour.near_copy + [suspicion] * neighbour.suspect


def details(result: Explanation) -> list[str]:
    return [*_all_answers(result), *by_default(result), *_why_not(result)]


def label_sentence(result: Explanation) -> str:
    verdict = "right" if result.label == result.predicted else "wrong"
    return f"True label: {result.label}, so the classifier is {verdict}."


def _all_answers(result: Explanation) -> list[str]:
    """What else a model with several answers says."""
    if "scores" not in result:
        return []
    answers = [f"{name} ({result['scores'][name]:.0%})" for name in result["answers"]]
    lines = [f"All answers: {listing(answers, MOST_LISTED) or 'none'}."]
    if result.objects:
        objects = [f"{n} {one['class']} ({one['probability']:.0%})" for n, one in enumerate(result["objects"], 1)]
        lines.append(f"Objects: {listing(objects, MOST_LISTED)}.")
    if result.options.object:
        lines.append(f"Only the attributes within object {result.options.object} are counted.")
    return lines


def by_default(result: Explanation) -> list[str]:
    """Where the answer comes from the head's bias alone."""
    if (result.relevance > 0).any():
        return []
    return [f"No attribute speaks for {result.interpreter_predicted}, which is the answer by default."]


def _why_not(result: Explanation) -> list[str]:
    """The answer to `--against`, if it was asked."""
    if not (against := result.get("against")):
        return []
    if against["class"] == result.interpreter_predicted:
        return [f"The interpreter does say {against['class']}, so there is no lead over it to explain."]
    lines = [f"Why not {against['class']}? The classifier gives it {against['probability']:.0%}."]
    for key, words in {"present": f"For {result.interpreter_predicted} instead", "missing": "Missing"}.items():
        if pushes := [f"{result.run.label(one['attribute'])} ({one['push']:.1f})" for one in against[key]]:
            lines.append(f"{words}: {', '.join(pushes)}")
    return lines
