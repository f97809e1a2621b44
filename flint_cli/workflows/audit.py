"""Audit a finished run and check gates on its attributes."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
from flint_cli.engine.audit import Auditor, Finding
from flint_cli.engine.gates import Gate, check_audit
from flint_cli.output.pictures.audit import audit_picture
from flint_cli.output.pictures.drawing import save_picture
from flint_cli.output.summary import AUDIT_HEADINGS, audit_rows, markdown_summary
from flint_cli.run.images import DataChoice, open_images
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.files import write_csv, write_json, write_text

MAX_IMAGES = 20_000
DRAWN = 8
COLUMNS = (
    *("class", "attribute", "name", "relevance", "share", "drop", "drop_random", "flip"),
    *("area", "strength", "rank", "trials"),
)


def audit_run(
    run: Run, choice: DataChoice, requirements: Sequence[str], out: Path, trials: int | None = None
) -> dict[str, Any]:
    gates = [Gate.parse(text) for text in requirements]
    for gate in gates:
        check_audit(gate, [], run.names, run.attribute_count)  # An unknown name is refused before the work.
    if not run.model.has_maps:
        raise InputError("An audit needs to know where attributes fire. Train with interpreter.kind: maps.")
    auditor = make_auditor(run, open_images(run, choice, "test")[0], trials)
    findings = auditor.findings()
    pairs = describe_findings(run, findings)
    strongest = sorted(zip(findings, pairs, strict=True), key=lambda item: -item[0].strength)[:DRAWN]
    shown = [(run.labels[f.attribute], pair, auditor.test(f.class_index, f.attribute)[1]) for f, pair in strongest]
    result = {
        "run": str(run.path),
        "images": len(auditor.images),
        "pairs": pairs,
        "gates": [check_audit(gate, pairs, run.names, run.attribute_count) for gate in gates],
        "picture": str(save_picture(out / "audit.png", audit_picture(shown, run.classes))),
        "csv": str(write_csv(out / "audit.csv", COLUMNS, ([pair[key] for key in COLUMNS] for pair in pairs))),
    }
    write_text(out / "audit.md", markdown_summary("flint audit", result, AUDIT_HEADINGS, audit_rows(pairs)))
    write_json(out / "audit.json", result)
    return result


def make_auditor(run: Run, images: ImageSet, trials: int | None = None) -> Auditor:
    """By default each pair is tried on 100 small images or 16 large ones."""
    trials = trials or (100 if run.manifest.has_small_images else 16)
    sample = images.subset(sample_indices(len(images), MAX_IMAGES, 0))
    return Auditor(run.model, sample, run.scan, run.manifest.data.appearance.colour, trials, seed=0)


def describe_findings(run: Run, findings: list[Finding]) -> list[dict[str, Any]]:
    pairs = []
    ranks: Counter[int] = Counter()
    for finding in findings:
        c, j = finding.class_index, finding.attribute
        ranks[c] += 1
        known = {"class": run.classes[c], "name": run.names.get(j), "relevance": run.scan.value(c, j), "rank": ranks[c]}
        pairs.append({key: known[key] if key in known else getattr(finding, key) for key in COLUMNS})
    return pairs
