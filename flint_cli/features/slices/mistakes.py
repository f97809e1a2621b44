"""Every image that the classifier gets wrong, the attributes behind each, and what those of a class share."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import torch.nn.functional as F
from scipy.stats import hypergeom
from torch import Tensor

from flint_cli.run.predictions import Predictions
from flint_cli.run.run import Run
from flint_cli.run.scored import ScoredImages
from flint_cli.support.records import Record

ATTRIBUTES = 3
MOST_TRAITS = 3
# The chance that a class is given any trait, where its mistakes fall at random.
CHANCE = 0.05


class Mistake(Record):
    """The image at `index` of the set. `attributes` did most to lift the predicted class over the true one in g.

    They speak for f only where g `agrees`.
    """

    index: int
    image: str
    label: str
    predicted: str
    probability: float
    attributes: list[int]
    agrees: bool


def find_mistakes(run: Run, scored: ScoredImages) -> list[Mistake]:
    """Those of which f is surest first."""
    predictions = scored.predictions
    rows = ((predictions.labels >= 0) & (predictions.labels != predictions.predicted)).nonzero()[:, 0]
    rows = rows[predictions.probability[rows].argsort(descending=True, stable=True)]
    wrong = predictions[rows]
    weights = F.pad(run.model.head.detach().cpu(), (0, 1)).T  # The last row is for no class.
    pushes = wrong.activations * (weights[wrong.predicted] - weights[wrong.labels])
    strongest, attributes = pushes.topk(min(ATTRIBUTES, run.attribute_count), 1)
    return [
        Mistake(
            index=int(wrong.indices[i]),
            image=scored.name(row),
            label=run.answers[int(wrong.labels[i])],
            predicted=run.answers[int(wrong.predicted[i])],
            probability=float(wrong.probability[i]),
            attributes=attributes[i, strongest[i] > 0].tolist(),
            agrees=bool(wrong.predicted[i] == wrong.interpreted[i]),
        )
        for i, row in enumerate(rows.tolist())
    ]


class SharedAttribute(Record):
    """An attribute is `present`, or else absent, in so many of a class's `mistakes` and of its `right` images."""

    attribute: int
    present: bool
    mistakes: int
    right: int


class ClassMistakes(Record):
    """The `mistakes` among a class's `images`. Most were `taken_for` one class, and `taken` counts those.

    `pushed_by` is the attribute that most often did most for the wrong answer, as it did in `pushed` of them.
    """

    class_name: str
    images: int
    mistakes: int
    taken_for: str
    taken: int
    pushed_by: int | None
    pushed: int
    traits: list[SharedAttribute]


def mistakes_by_class(
    mistakes: list[Mistake], predictions: Predictions, present: Tensor, classes: list[str], cues: list[int]
) -> list[ClassMistakes]:
    """The classes with most mistakes first. `present` (N, J) says which images have which attributes."""
    by_label = defaultdict(list)
    for mistake in mistakes:
        by_label[mistake.label].append(mistake)
    found = []
    for c, name in enumerate(classes):
        if not (own := by_label[name]):
            continue
        members = predictions.labels == c
        ((taken_for, taken),) = Counter(mistake.predicted for mistake in own).most_common(1)
        pushes = Counter(mistake.attributes[0] for mistake in own if mistake.agrees and mistake.attributes)
        pushed_by, pushed = pushes.most_common(1)[0] if pushes else (None, 0)
        summary = ClassMistakes(
            class_name=name,
            images=int(members.sum()),
            mistakes=len(own),
            taken_for=taken_for,
            taken=taken,
            pushed_by=pushed_by,
            pushed=pushed,
            traits=find_traits(present[members], predictions.predicted[members] != c, cues),
        )
        found.append(summary)
    return sorted(found, key=lambda summary: -summary.mistakes)


def find_traits(present: Tensor, wrong: Tensor, cues: Sequence[int] = ()) -> list[SharedAttribute]:
    """The attributes of `present` (n, J) that set the `wrong` (n,) images apart from the rest, most clearly first.

    Each passes Fisher's exact test, corrected for trying every attribute both present and absent.
    Among equals, the attributes of `cues` come first.
    """
    if wrong.all():
        return []
    gaps = present[wrong].float().mean(0) - present[~wrong].float().mean(0)
    traits = []
    sizes = gaps.abs().tolist()
    for j in sorted(dict.fromkeys([*cues, *range(len(sizes))]), key=lambda j: -sizes[j])[:MOST_TRAITS]:
        is_present = bool(gaps[j] > 0)
        sharing = present[:, j] == is_present
        mistakes = int(sharing[wrong].sum())
        chance = hypergeom.sf(mistakes - 1, len(wrong), int(wrong.sum()), int(sharing.sum()))
        if chance < CHANCE / (2 * len(gaps)):
            traits.append(
                SharedAttribute(attribute=j, present=is_present, mistakes=mistakes, right=int(sharing[~wrong].sum()))
            )
    return traits
