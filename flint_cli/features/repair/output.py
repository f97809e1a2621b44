"""A repair as JSON, rows and files."""

from dataclasses import dataclass, field
from pathlib import Path

from flint_cli.features.audit import Audit, AuditOutput
from flint_cli.features.fit import save_curves
from flint_cli.features.repair.checking import Unchanged
from flint_cli.features.repair.remains import write_to_label
from flint_cli.output.base import Output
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
from flint_cli.run.repair import EffectChange, RepairRecord
from flint_cli.run.run import Run
from flint_cli.support.files import Json


@dataclass(frozen=True, eq=False, repr=False)
class RepairOutput(Output):
    """`run` is the repaired model's, and `audit` its audit if this call made one.

    With nothing to remove there is no run and no `record`, and `unchanged` says why.
    """

    original: Run
    run: Run | None = None
    record: RepairRecord | None = None
    audit: Audit | None = None
    unchanged: Unchanged = field(default_factory=Unchanged)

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


def _effect_rows(effect: EffectChange) -> Rows:
    name = f"Effect of {effect.name} on {effect.class_name}"
    change = ""
    if effect.before and effect.after and effect.interval:
        change = points(effect.after.value - effect.before.value, effect.interval)
    after = f"{figure_words(effect.after)}, {effect.ruling}" if effect.ruling else figure_words(effect.after)
    row = (name, figure_words(effect.before), after, change, f"{effect.before.images:,}" if effect.before else "")
    others = {"Its shift": effect.shift, "Its control": effect.control}
    return [row, *(change_row(title, one) for title, one in others.items() if one)]
