"""An explanation in sentences."""

from flint_cli.features.explain.local import Explanation


def label_sentence(result: Explanation) -> str:
    return (
        f"True label: {result.label}, so the classifier is {'right' if result.label == result.predicted else 'wrong'}."
    )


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
