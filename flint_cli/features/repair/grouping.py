"""Sorting images into groups by the shortcuts that they have, and weighting them so that no group tells the class."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from flint_cli.cues import Bench
from flint_cli.data.factors import UNKNOWN, read_factors
from flint_cli.data.image_table import read_groups
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import Samples
from flint_cli.features.repair.plan import Plan, as_shortcut
from flint_cli.features.repair.weighting import balancing_weights, class_offsets, evening_weights
from flint_cli.run.scored import ScoredImages
from flint_cli.support.errors import InputError


@dataclass(frozen=True)
class Known:
    """What the user said of each image, by its name: its group, and 1, 0 or UNKNOWN for each factor."""

    groups: Mapping[str, str]
    factors: Mapping[str, Mapping[str, int]]

    @classmethod
    def read(cls, groups: Path | None, factors: Path | None, sets: list[ImageSet]) -> "Known":
        """One table may cover any of the `sets`, of which the first has the training images."""
        parts = [images.samples for images in sets]
        names = [part.name(index) for part in parts for index in range(len(part))]
        by_name = {}
        if groups:
            joined = Samples.of_files([Path(name) for name in names], None, Path(parts[0].origin))
            by_name = {name: group for name, group in zip(names, read_groups(groups, joined), strict=True) if group}
        columns = read_factors(factors, parts) if factors else {}
        if columns and all((values[: len(parts[0])] == UNKNOWN).all() for values in columns.values()):
            raise InputError(f"--factors {factors} lists no training image, so there is nothing to even out.")
        return cls(by_name, {key: dict(zip(names, values.tolist(), strict=True)) for key, values in columns.items()})

    def values(self, names: list[str]) -> Tensor:
        """Each factor's values (N, K) in the images that have these `names`."""
        table = [[factor.get(name, UNKNOWN) for factor in self.factors.values()] for name in names]
        return torch.tensor(table, dtype=torch.long)


def grouped_rows(bench: Bench, plan: Plan, scored: ScoredImages, most: int) -> Tensor:
    """The rows (n,) of a split to sort into groups: all, or where a trait must be read, about the `most`."""
    rows = bench.images.rows_of(scored)
    if "trait" not in plan.kinds or len(rows) <= most:
        return rows
    return bench.images.balanced(most, among=torch.isin(torch.arange(len(bench.images)), rows)).sort().values


class CueGroups:
    """Of the labelled images at the sorted `rows` (N,) of a bench. Each method is about those `among` (N,) them."""

    def __init__(self, bench: Bench, plan: Plan, known: Known, rows: Tensor):
        self.run = bench.run
        self.plan = plan
        self.known = known
        self.rows = rows
        self.labels = bench.images.predictions.labels[rows]
        self.images = [bench.images.name(row) for row in rows.tolist()]
        self.factors = known.values(self.images)
        self.cues = [(cue, has) for cue in plan.cues if (has := cue.having(bench, rows)) is not None]
        self.traits = [has for cue, has in self.cues if cue.kind == "trait"]

    def names(self, among: Tensor) -> list[str]:
        """Each image's group, which lies within its class. The user's groups take the place of inferred ones."""
        cues = [(as_shortcut(self.run, cue).name, has) for cue, has in self.cues]
        names = []
        for place in among.nonzero()[:, 0].tolist():
            given = self.known.groups.get(self.images[place])
            inferred = "; ".join(f"{'with' if has[place] else 'without'} {name}" for name, has in cues)
            names.append(
                f"{self.run.classes[self.labels[place]]} {f'in group {given}' if given else inferred}".rstrip()
            )
        return names

    def weights(self, among: Tensor) -> Tensor:
        """Sample weights (n,) that average 1."""
        if self.known.groups:
            groups = torch.from_numpy(np.unique(self.names(among), return_inverse=True)[1])
            weights = evening_weights(groups, self.labels[among]) * self._balancing([], among)
        else:
            marks = [has for cue, has in self.cues if cue.kind != "trait"]
            weights = self._balancing(marks + self.traits, among)
            if self.traits and self.plan.edits_regions:
                # The edit may have removed the trait too, and then its few counter-examples would only be overfitted.
                weights = weights + self._balancing(marks, among)
        # Without its cue an image is harder, and the largest class would inherit every doubtful one.
        if self.plan.factors or self.plan.kinds & {"context", "trait"}:
            weights = weights * evening_weights(self.labels[among], torch.zeros_like(self.labels[among]))
        return weights / weights.mean()

    def offsets(self, among: Tensor) -> Tensor:
        """What to add to the logits (n, C) in tuning. After an edit it is not known which images still have a trait."""
        offsets = torch.zeros(int(among.sum()), len(self.run.classes))
        if self.traits and not self.plan.edits_regions:
            labels = self.labels[among]
            offsets[:, labels.unique()] = class_offsets(torch.stack(self.traits, 1)[among], labels)
        return offsets

    def _balancing(self, columns: list[Tensor], among: Tensor) -> Tensor:
        columns = [*columns, *(self.factors == 1).T, *(self.factors == UNKNOWN).T]
        if not columns:
            return torch.ones(int(among.sum()), dtype=torch.double)
        return balancing_weights(torch.stack(columns, 1)[among], self.labels[among])
