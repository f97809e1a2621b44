"""A repair, and an export in its place, as JSON, rows and files."""

from pathlib import Path

import numpy as np

from flint_cli.features.audit import AuditOutput
from flint_cli.features.fit import save_curves
from flint_cli.features.repair.exporting import Export
from flint_cli.features.repair.remains import write_to_label
from flint_cli.features.repair.stages import Repair
from flint_cli.output.base import Output, write_rows
from flint_cli.output.changes import (
    change_row,
    figure_words,
    judged_figures,
    points,
    slice_rows,
    worst_row,
    write_changed,
)
from flint_cli.output.summary import Rows
from flint_cli.run.format import HEAD, PRETRAINED, REPAIRED_WEIGHTS
from flint_cli.run.repair import EffectChange
from flint_cli.support.files import Json, atomic, read_text, write_json, write_text

EXAMPLE = Path(__file__).parents[2] / "assets" / "export-example.txt"


class RepairOutput(Repair, Output):
    @property
    def verdict(self) -> str:
        return self.record.verdict if self.record else self.unchanged.verdict

    def to_dict(self) -> Json:
        if not self.record or not self.run:
            nothing: Json = dict.fromkeys(("helped", "run", "weights", "pretrained", "head"))
            return nothing | self.unchanged.to_dict() | {"removed": [], "original": str(self.original.path.resolve())}
        figures = {key: value for key, value in self.record.to_dict().items() if key != "changed"}
        optional = {"pretrained": self.run.path / PRETRAINED, "head": self.run.path / HEAD}
        files = {"run": str(self.run.path), "weights": str(self.run.path / REPAIRED_WEIGHTS)}
        return figures | files | {key: str(path) if path.exists() else None for key, path in optional.items()}

    def rows(self) -> list[Json]:
        """The test images that were mended or broken."""
        return [image.to_dict() for image in self.record.changed] if self.record else []

    def change_rows(self) -> Rows:
        assert self.record
        record = self.record
        worst = [record.before.worst_slice, record.after.worst_slice]
        effects = [row for effect in record.effects for row in _effect_rows(effect)]
        rows = [change_row(*pair) for judged in record.judged for pair in judged_figures(judged)]
        rows += [change_row("Accuracy", record.accuracy), worst_row(*worst), *effects]
        rows += [change_row(f"AUC of the score for {factor.name}", factor.auc) for factor in record.factors]
        return rows + slice_rows(record.slices, worst)

    def write(self, folder: Path) -> Json:
        if not self.record or not self.run:
            return {}
        save_curves(self.run)
        self.run.places |= {self.original.path, *self.original.places}
        if self.audit:
            AuditOutput.of(self.audit).write(self.run.path / "audit")
        write_to_label(folder, self.record.to_label)
        return {"csv": write_changed(folder, self.record.changed)}


class ExportOutput(Export, Output):
    @property
    def verdict(self) -> str:
        if not self.samples:
            return self.plan.nothing_found
        groups = {sample.group for sample in self.samples}
        return f"Sorted {len(self.samples):,} training images into {len(groups):,} groups."

    def to_dict(self) -> Json:
        return {
            "original": str(self.run.path),
            "verdict": self.verdict,
            "removed": [target.to_dict() for target in self.targets],
            "images": len(self.samples),
        }

    def rows(self) -> list[Json]:
        return [sample.to_dict() for sample in self.samples]

    def fingerprint(self) -> str:
        return self.data

    def write(self, folder: Path) -> Json:
        if not self.targets:
            return {}
        with atomic(folder / "masks.npy") as file:
            np.save(file, self.masks.numpy())
        steps = self.run.preprocessing
        write_json(folder / "edits.json", {"mean": steps.mean, "std": steps.std, "bgr": steps.bgr, "edits": self.edits})
        return {
            "edits": str(folder / "edits.json"),
            "csv": write_rows(folder / "samples.csv", ("image", "class", "group", "weight"), self.rows()),
            "masks": str(folder / "masks.npy"),
            "example": str(write_text(folder / "example.py", read_text(EXAMPLE))),
        }


def _effect_rows(effect: EffectChange) -> Rows:
    name = f"Effect of {effect.name} on {effect.class_name}"
    change = ""
    if effect.before and effect.after and effect.interval:
        change = points(effect.after.value - effect.before.value, effect.interval)
    after = f"{figure_words(effect.after)}, {effect.ruling}" if effect.ruling else figure_words(effect.after)
    row = (name, figure_words(effect.before), after, change, f"{effect.before.images:,}" if effect.before else "")
    others = {"Its shift": effect.shift, "Its control": effect.control}
    return [row, *(change_row(title, one) for title, one in others.items() if one)]
