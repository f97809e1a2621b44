"""Results as rows of text, for the terminal, Markdown and the report alike."""

import re
from collections.abc import Sequence
from typing import Any

from flint_cli.support.text import attribute_label, printable

Rows = list[tuple[str, ...]]
METRIC_HEADINGS = ("Measure", "Value", "Meaning")
GATE_HEADINGS = ("Requirement", "Value", "Result")
AUDIT_HEADINGS = ("Class", "Attribute", "Relevance", "Share", "Drop", "Random drop", "Flip")


def percent(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.1%}"


def number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:z.2f}"


def metric_rows(m: dict[str, Any]) -> Rows:
    low, high = map(percent, m["fidelity_interval"])
    rows: Rows = [
        ("accuracy", percent(m["accuracy"]), f"of the classifier, on {m['images']:,} images"),
        ("interpreter_accuracy", percent(m["interpreter_accuracy"]), "of the interpreter"),
        (
            "fidelity",
            percent(m["fidelity"]),
            f"they agree (95%: {low} to {high}; one fixed answer: {percent(m['fidelity_baseline'])})",
        ),
        ("worst_class_fidelity", percent(m["worst_class_fidelity"]), f"in class {m['worst_class']}"),
        ("tree_fidelity", percent(m["tree_fidelity"]), "the decision tree agrees"),
        ("conciseness", number(m["conciseness"]), "attributes that count, per image"),
        ("parts_per_class", f"{m['parts_per_class']:g}", "relevant attributes of the median class"),
        ("overlap", number(m["overlap"]), "between a class's attributes; 1 means copies"),
        ("reconstruction_error", f"{m['reconstruction_error']:.3f}", "of the decoder, mean squared"),
    ]
    if m["deletion"] is not None:
        baselines = f"random: {number(m['deletion_random'])}, centre: {number(m['deletion_centre'])}"
        rows.append(("deletion", number(m["deletion"]), f"confidence left with the maps hidden ({baselines})"))
    return rows


def disagreement_accuracy(m: dict[str, Any]) -> str:
    if m["accuracy_when_disagreeing"] is None:
        return ""
    return (
        f"The classifier is right on {percent(m['accuracy_when_disagreeing'])} of those, "
        f"against {percent(m['accuracy_when_agreeing'])} of the rest."
    )


def entry_label(entry: dict[str, Any]) -> str:
    return attribute_label(entry["attribute"], entry["name"])


def audit_rows(pairs: list[dict[str, Any]]) -> Rows:
    """Each class's three strongest pairs."""
    return [
        (
            pair["class"],
            entry_label(pair),
            number(pair["relevance"]),
            percent(pair["share"]),
            number(pair["drop"]),
            number(pair["drop_random"]),
            percent(pair["flip"]),
        )
        for pair in pairs
        if pair["rank"] <= 3
    ]


def gate_rows(gates: list[dict[str, Any]]) -> Rows:
    return [
        (
            gate["require"],
            "n/a" if gate["value"] is None else f"{gate['value']:.6g}",
            ("met" if gate["met"] else "NOT MET") + (f" ({gate['note']})" if gate["note"] else ""),
        )
        for gate in gates
    ]


def markdown_summary(title: str, result: dict[str, Any], headings: Sequence[str], rows: Rows) -> str:
    """A summary for a CI job's page: the verdict on the gates, any warnings, then the table."""
    gates, blocks = result["gates"], []
    verdict = "" if not gates else ": passed" if all(gate["met"] for gate in gates) else ": FAILED"
    blocks += [f"## {title}{verdict}", f"Run: {_escape(result['run'])}"]
    blocks += [_table(GATE_HEADINGS, gate_rows(gates))] if gates else []
    blocks += [f"> **Warning:** {_escape(warning)}" for warning in result.get("warnings", [])]
    return "\n\n".join([*blocks, _table(headings, rows)]) + "\n\n"


def _table(headings: Sequence[str], rows: Rows) -> str:
    lines = [headings, ["---"] * len(headings), *([_escape(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _escape(words: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|#&$~!@]", r"\\\g<0>", printable(words))


def tree_path(tree: dict[str, Any]) -> str:
    steps = [f"{entry_label(s)} {'>' if s['above'] else '<='} {s['threshold']:.2f}" for s in tree["path"]]
    return f"{', '.join(steps) or 'always'} -> {tree['predicted']}"
