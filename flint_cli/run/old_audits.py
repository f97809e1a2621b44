"""The audits that runs of formats 2 and 3 stored, in today's shape."""

import json

from torch import Tensor

from flint_cli.config.paths import is_box
from flint_cli.data.annotations import BESIDE
from flint_cli.run.cache import provenance, read_cached, tensor_text
from flint_cli.run.privacy import found_path
from flint_cli.run.run import Run
from flint_cli.support.files import Json


def read_old_audit(run: Run, fingerprint: str, any_setup: bool) -> tuple[Json, dict[str, Tensor]] | None:
    """The figures and the pictures of the audit of the images with this fingerprint."""
    file = f"audit/audit-{fingerprint}.safetensors"
    if run.splits.get(fingerprint) == "test":
        file = "audit/audit.safetensors"
        fingerprint = run.manifest.data.fingerprints["test"]  # Format 2 took it by another rule.
    tensors = read_cached(run, file, provenance(run, fingerprint), any_setup)
    if not tensors:
        return None
    figures = json.loads(tensor_text(tensors.pop("figures")))
    if "subject" not in figures:
        tensors = _from_2(figures, tensors, run.classes)
    return _from_3(run, figures), tensors


def _from_2(figures: Json, tensors: dict[str, Tensor], classes: list[str]) -> dict[str, Tensor]:
    """Format 2 did not subtract the control from an effect, and called `object` whatever no rule caught."""
    figures |= {"subject": None, "is_constant": False, "fidelity": 1.0}
    known = figures["concepts"]
    known["kinds"] = ["unknown" if kind == "object" else kind for kind in known["kinds"]]
    regions = {"mark": "mark", "context": "outside", "object": "inside"}
    identities = [
        (classes[one["class_index"]], one["attributes"], one["kind"], one["look"] and one["look"]["name"])
        for one in known["concepts"]
    ]
    for row in figures["tested"]:
        row["concept"] = identities.index((row["class_name"], row["attributes"], row["kind"], row["look"]))
        if row["effect"] is not None:
            row["turned"] = row["effect"]
            row["effect"] -= row["control"]
            row["interval"] = [end - row["control"] for end in row["interval"]]
    for row in known["concepts"]:
        row["region"] = "image" if row["look"] else regions[row["kind"]]
        row["kind"] = "unknown" if row["kind"] == "object" else row["kind"]
    parts = [(name.partition("."), tensor) for name, tensor in tensors.items()]
    return {f"example.{figures['tested'][int(row)]['concept']}.{part}": tensor for (row, _, part), tensor in parts}


def _from_3(run: Run, figures: Json) -> Json:
    """Format 3 had one type for all cues, and kept their figures flat beside them."""
    cues = figures["concepts"]["concepts"]
    for row in figures["tested"]:
        cue = cues[row["concept"]]
        cue |= {key: row[key] for key in ("class_name", "pattern", "parts", "unexplained") if key in row}
        cue |= {"change": cue["look"], "other_index": cue.get("other"), "other": row.get("other")}
    subject = figures["subject"]
    if subject and subject["given"] not in (None, BESIDE) and not is_box(subject["given"]):
        subject["given"] = str(found_path(run, subject["given"]))
    return figures | {
        "coverage": figures | {"is_outdated": True},
        "cues": {"kinds": figures["concepts"]["kinds"], "cues": cues},
        "tested": [_finding(row, cues[row["concept"]]) for row in figures["tested"]],
    }


def _finding(row: Json, cue: Json) -> Json:
    found = None
    if row["effect"] is not None:
        found = row | dict.fromkeys(("is_significant", "is_shifted", "is_lost"), row["proven"])
        for key, interval in (("effect", "interval"), ("shift", "shift_interval"), ("lost", "lost_interval")):
            found[key] = row.get(interval) and {"value": row[key], "low": row[interval][0], "high": row[interval][1]}
    place = {"number": row["concept"], "available": row["images"], "left_out": row.get("left_out")}
    return place | {"cue": cue, "found": found, "sources": row}
