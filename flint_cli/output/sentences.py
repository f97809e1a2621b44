"""Slices and explanations in words, the same in the terminal, in pictures and on the page."""

from flint_cli.engine.explain import Explanation
from flint_cli.engine.slices import Slice, SmallSlice
from flint_cli.output.summary import rounded
from flint_cli.run.run import Run


def attribute_words(run: Run, attributes: list[int], most: int = 3) -> str:
    """The first few attributes' labels, and how many more there are."""
    words = ", ".join(run.label(attribute) for attribute in attributes[:most])
    return f"{words} and {len(attributes) - most} more" if len(attributes) > most else words


def slice_title(run: Run, found: Slice | SmallSlice) -> str:
    terms = [
        f"{'with' if term.present else 'without'} {attribute_words(run, term.attributes)}" for term in found.conditions
    ]
    return f"{found.class_name} {', and '.join(terms)}" if terms else found.class_name


def slice_sentence(run: Run, found: Slice) -> str:
    rest = "in the rest of the class"
    if len(found.conditions) == 1:
        rest = "without" if found.conditions[0].present else "with"
    figures = f"{rounded(found.accuracy)} of {found.images:,} images, against {rounded(found.rest_accuracy)} {rest}"
    return f"{slice_title(run, found)}: {figures}"


def small_slice_sentence(run: Run, found: SmallSlice) -> str:
    return f"{slice_title(run, found)}: wrong on {found.mistakes:,} of {found.images:,}"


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
