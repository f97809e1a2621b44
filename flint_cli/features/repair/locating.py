"""Finding a plan's shortcuts in any images, from the run's maps, and sorting the images into groups by them."""

from collections.abc import Callable, Mapping
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.data.groups import read_groups
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import Samples
from flint_cli.features.repair.plan import Plan, Target
from flint_cli.features.repair.tuning.located import (
    Context,
    Located,
    Mark,
    WholeImageFilter,
    evening_weights,
    group_shares,
)
from flint_cli.interpreter.regions import region
from flint_cli.run.predictions import Predictions
from flint_cli.run.presence import Presence
from flint_cli.run.run import Run
from flint_cli.run.scored import ScoredImages

WEIGHT_DECAY = 0.02


class Locator:
    """It learns from the `training` images what counts as having a mark, and which surroundings go with each class.

    `given` has the user's groups by image name. They take the place of inferred ones.
    """

    def __init__(self, run: Run, plan: Plan, training: Predictions, given: Mapping[str, str]):
        self.classes = run.classes
        self.given = given
        self.marks = [target for target in plan.targets if target.kind != "context" and target.attributes]
        self.filters = [
            WholeImageFilter(
                target.look.apply, torch.tensor([target.shares.get(c, 0.0) for c in range(len(run.classes))])
            )
            for target in plan.targets
            if target.look
        ]
        self.levels = [Presence(training).level(mark.attributes) for mark in self.marks]
        self.unwanted = [j for target in plan.targets if target.kind == "context" for j in target.attributes]
        self.surroundings = plan.concepts.of_kind("context")
        if self.unwanted:
            self.place_of = _fit_classes(self._scenery(training), training.labels)

    def locate(self, scored: ScoredImages) -> Located:
        predictions = scored.predictions
        marks = [_mark(predictions, target, level) for target, level in zip(self.marks, self.levels, strict=True)]
        context = self._context(predictions) if self.unwanted else None
        names = self._group_names(scored, context, marks)
        numbers = {name: number for number, name in enumerate(sorted(set(names)))}
        groups = torch.tensor([numbers[name] for name in names])
        # Without its surroundings an image is harder, and the largest class would inherit every doubtful one.
        shares = group_shares(groups, predictions.labels, even_classes=context is not None)
        images = scored.images.subset(predictions.indices.numpy())
        placed = [mark for target, mark in zip(self.marks, marks, strict=True) if not target.look]
        return Located(images, context, placed, self.filters, groups, list(numbers), shares)

    def _context(self, predictions: Predictions) -> Context:
        return Context(
            surroundings=_won_by(predictions, self.surroundings),
            unwanted=_won_by(predictions, self.unwanted),
            places=self.place_of(self._scenery(predictions)),
        )

    def _scenery(self, predictions: Predictions) -> Tensor:
        """What each image's surroundings are made of (N, attributes). Their size would give away the subject's."""
        areas = torch.stack([(predictions.winners == j).sum((1, 2)) for j in self.surroundings], 1)
        return F.normalize(areas.float(), p=1).sqrt()

    def _group_names(self, scored: ScoredImages, context: Context | None, marks: list[Mark]) -> list[str]:
        labels = scored.predictions.labels
        columns = []
        if context:
            is_usual = (context.places == labels).tolist()
            columns.append([f"in {'its usual' if usual else 'other'} surroundings" for usual in is_usual])
        for target, mark in zip(self.marks, marks, strict=True):
            columns.append([f"{'with' if present else 'without'} {target.name}" for present in mark.present.tolist()])
        names = []
        for row, label in enumerate(labels.tolist()):
            given = self.given.get(scored.name(row))
            words = f"in group {given}" if given else "; ".join(column[row] for column in columns)
            names.append(f"{self.classes[label]} {words}".rstrip())
        return names


def given_groups(table: Path | None, sets: list[ImageSet]) -> dict[str, str]:
    """The table's group for each image that it lists, by name. One table may cover any of the `sets`."""
    if table is None:
        return {}
    names = [images.samples.name(index) for images in sets for index in range(len(images))]
    joined = Samples.of_files([Path(name) for name in names], None, Path(sets[0].samples.origin))
    return {name: group for name, group in zip(names, read_groups(table, joined), strict=True) if group}


def _fit_classes(features: Tensor, labels: Tensor) -> Callable[[Tensor], Tensor]:
    """A function from features (n, D) to classes (n,): a logistic regression in which classes count alike."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    classes = len(labels.unique())
    if classes == 1:
        return lambda rows: labels[:1].repeat(len(rows))
    # For two classes scikit-learn fits one vector of weights, the difference of two, which it penalises twice as much.
    penalty = WEIGHT_DECAY / (4 if classes == 2 else classes)
    model = make_pipeline(StandardScaler(), LogisticRegression(C=1 / (penalty * len(labels))))
    weights = evening_weights(labels, torch.zeros_like(labels))
    model.fit(features.numpy(), labels.numpy(), logisticregression__sample_weight=weights.numpy())
    return lambda rows: torch.from_numpy(model.predict(rows.numpy()))


def _mark(predictions: Predictions, target: Target, level: float) -> Mark:
    present = predictions.level(target.attributes) > level
    strengths = predictions.cells(target.attributes, torch.arange(len(predictions)))
    cells = region(strengths, strengths.shape[1:])[:, 0] & present.view(-1, 1, 1)
    return Mark(cells.flatten(1).any(1), cells)


def _won_by(predictions: Predictions, attributes: list[int]) -> Tensor:
    """The cells (N, h, w) in which one of `attributes` is the strongest."""
    return torch.isin(predictions.winners.long(), torch.tensor(attributes))
