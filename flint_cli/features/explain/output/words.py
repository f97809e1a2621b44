"""An explanation in sentences."""

from flint_cli.features.explain.local import Explanation
from flint_cli.support.errors import listing

MOST_LISTED = 8


def label_sentence(result: Explanation) -> str:
    return (
        f"True label: {result.label}, so the classifier is {'right' if result.label == result.predicted else 'wrong'}."
    )


def all_answers(result: Explanation) -> list[str]:
    """What else a model with several answers says."""
    if result.scores is None:
        return []
    answers = [f"{name} ({result.scores[name]:.0%})" for name in result.answers or []]
    lines = [f"All answers: {listing(answers, MOST_LISTED) or 'none'}."]
    objects = [
        f"{number} {result.run.classes[one.output]} ({one.probability:.0%})"
        for number, one in enumerate(result.objects, 1)
    ]
    if objects:
        lines.append(f"Objects: {listing(objects, MOST_LISTED)}.")
    if result.options.object:
        lines.append(f"Only the attributes within object {result.options.object} are counted.")
    return lines


def by_default(result: Explanation) -> list[str]:
    """Where the answer comes from the head's bias alone."""
    if (result.relevance > 0).any():
        return []
    return [f"No attribute speaks for {result.interpreter_predicted}, which is the answer by default."]


def why_not(result: Explanation) -> list[str]:
    """The answer to `--against`, if it was asked."""
    against = result.against
    if against is None:
        return []
    if against.class_name == result.interpreter_predicted:
        return [f"The interpreter does say {against.class_name}, so there is no lead over it to explain."]
    lines = [f"Why not {against.class_name}? The classifier gives it {against.probability:.0%}."]
    for words, pushes in (
        (f"For {result.interpreter_predicted} instead", against.present),
        ("Missing", against.missing),
    ):
        if pushes:
            lines.append(f"{words}: {', '.join(f'{result.run.label(p.attribute)} ({p.push:.1f})' for p in pushes)}")
    return lines
