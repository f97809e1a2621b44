"""Results as rows of text, for the terminal, Markdown, JUnit and the report alike. Nothing here imports torch."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from flint_cli.run.measures import Measures
from flint_cli.support.errors import InputError
from flint_cli.support.files import write_text
from flint_cli.support.text import markdown_text, printable

if TYPE_CHECKING:
    from flint_cli.gates import GateResult
    from flint_cli.run.cache import Provenance

Rows = list[tuple[str, ...]]
METRIC_HEADINGS = ("Measure", "Value", "Meaning")
GATE_HEADINGS = ("Requirement", "Value", "95% interval", "Images", "Result")


def percent(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.1%}"


def rounded(share: float | None) -> str:
    """Whole per cents, but never 0% or 100% for what only comes close."""
    if share is None:
        return "n/a"
    if 0 < share < 0.005 or 0.995 <= share < 1:
        return f"{min(max(share, 0.001), 0.999):.1%}"
    return f"{share:.0%}"


def percents(interval: list[float] | None) -> str:
    return "n/a" if interval is None else f"{interval[0]:.0%} to {interval[1]:.0%}"


def number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:z.2f}"


def metric_rows(measures: Measures) -> Rows:
    low, high = map(percent, measures.fidelity_interval)
    fidelity = (
        f"it gives the classifier's answer (95%: {low} to {high}; baseline: {percent(measures.fidelity_baseline)})"
    )
    rows: Rows = [
        ("accuracy", percent(measures.accuracy), f"of the classifier, on {measures.images:,} images"),
        ("balanced_accuracy", percent(measures.balanced_accuracy), "the mean of its classes' recalls"),
        ("auc", "n/a" if measures.auc is None else f"{measures.auc:.3f}", "area under its ROC curve; 0.5 is chance"),
        ("map", "n/a" if measures.map is None else f"{measures.map:.3f}", "its classes' mean average precision"),
        ("interpreter_accuracy", percent(measures.interpreter_accuracy), "of the interpreter"),
        ("fidelity", percent(measures.fidelity), fidelity),
        ("worst_class_fidelity", percent(measures.worst_class_fidelity), f"in class {measures.worst_class}"),
        ("score_correlation", number(measures.score_correlation), "of its scores with the classifier's"),
        ("tree_fidelity", percent(measures.tree_fidelity), "the decision tree gives the classifier's answer"),
        ("conciseness", number(measures.conciseness), "relevant attributes per image"),
        ("parts_per_class", f"{measures.parts_per_class:g}", "relevant attributes of the median class"),
        ("overlap", number(measures.overlap), "between a class's attributes; 1 means copies"),
        ("reconstruction_error", f"{measures.reconstruction_error:.3f}", "of the decoder, mean squared"),
    ]
    if measures.removal_agreement is not None:
        meaning = f"how well contributions foretell what a removal does (control: {number(measures.removal_control)})"
        rows.append(("removal_agreement", number(measures.removal_agreement), meaning))
    if measures.deletion is not None:
        baselines = f"random: {number(measures.deletion_random)}, centre: {number(measures.deletion_centre)}"
        rows.append(("deletion", number(measures.deletion), f"confidence left with the maps hidden ({baselines})"))
    return rows


def disagreement_accuracy(measures: Measures) -> str:
    if measures.accuracy_when_disagreeing is None:
        return ""
    return (
        f"The classifier is right on {percent(measures.accuracy_when_disagreeing)} of those, "
        f"against {percent(measures.accuracy_when_agreeing)} of the rest."
    )


def gate_rows(gates: list[GateResult]) -> Rows:
    return [
        (
            gate.require,
            "n/a" if gate.value is None else gate.figure(gate.value),
            "n/a" if gate.interval is None else " to ".join(map(gate.figure, gate.interval)),
            "n/a" if gate.images is None else f"{gate.images:,}",
            ("met" if gate.met else "NOT MET") + (f" ({gate.note})" if gate.note else ""),
        )
        for gate in gates
    ]


def markdown_summary(
    title: str, run: Path | None, gates: list[GateResult], warnings: list[str], body: list[str]
) -> str:
    """A summary for a CI job's page: the verdict on the gates, any warnings, then the `body`'s blocks of Markdown."""
    if gates:
        title += ": passed" if all(gate.met for gate in gates) else ": FAILED"
    blocks = [f"## {title}"]
    if run:
        blocks.append(f"Run: {escape(str(run))}")
    if gates:
        blocks.append(markdown_table(GATE_HEADINGS, gate_rows(gates)))
    blocks += [f"> **Warning:** {escape(warning)}" for warning in warnings]
    return "\n\n".join(blocks + body) + "\n\n"


def source_line(source: Provenance) -> str:
    return f"From data `{source.data}` and weights `{source.weights}`."


def markdown_table(headings: Sequence[str], rows: Rows) -> str:
    lines = [headings, ["---"] * len(headings), *([escape(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def escape(words: str) -> str:
    return markdown_text(printable(words))


def junit_text(gates: list[GateResult]) -> str:
    """A test case for each gate. One that measured nothing is a failure, since a skipped test passes."""
    failures = sum(not gate.met for gate in gates)
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="flint", tests=str(len(gates)), failures=str(failures))
    for gate in gates:
        case = ElementTree.SubElement(suite, "testcase", classname="flint", name=printable(gate.require))
        if gate.met:
            ElementTree.SubElement(case, "system-out").text = _described(gate)
        else:
            ElementTree.SubElement(case, "failure", message=_described(gate)).text = _described(gate)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def write_junit(path: Path, text: str) -> None:
    if path.is_file() and path.stat().st_size and b"<testsuite" not in path.read_bytes():
        raise InputError(f"--junit {path} holds something other than test results. Name another file.")
    write_text(path, text)


def _described(gate: GateResult) -> str:
    value = "not measured" if gate.value is None else gate.figure(gate.value)
    images = "" if gate.images is None else f" on {gate.images:,} images"
    return printable("; ".join(filter(None, [value + images, gate.note])))
