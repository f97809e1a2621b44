"""Which traits go with a class, what their counter-examples say, and which of them have one cause."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.cues.traits.appearance import OVERALL, of_appearance
from flint_cli.cues.traits.candidates import Candidate, Description, Source, of_files, of_groups, of_table, of_words
from flint_cli.cues.traits.trait import Trait
from flint_cli.experiment import FEWEST_IMAGES, Measurement, figure
from flint_cli.experiment.counter_examples import (
    FEWEST_COUNTER_EXAMPLES,
    Cases,
    correlation,
    cross_fitted,
    even_weights,
    measure_counter_examples,
)
from flint_cli.experiment.judge import LEAST_CORRELATION, TRAIT, judge
from flint_cli.output.plain_words import quoted

PROPOSERS = {"column": of_table, "words": of_words, "appearance": of_appearance, "file": of_files, "group": of_groups}
# Of the ridge regressions: a trait's on standardised features, and the reference's on so many principal components.
TRAIT_PENALTY = 10.0
REFERENCE_PENALTY = 1.0
COMPONENTS = 128
# Traits have one cause if their scores correlate this much within classes.
ONE_CAUSE = 0.5
# Of these, the plainest names the cause, if it has this share of the largest effect.
NEARLY = 0.7
PLAINER_BY = 0.1
ROUNDING = 1e-5
STANDING = {"proven": 0, "undecided": 1, None: 1, "cleared": 2}


@dataclass(frozen=True, eq=False)
class TraitTest:
    """`scores` (n,) are above 0 in images that have the trait's side. `cases` are seen from the class it points to."""

    trait: Trait
    scores: Tensor
    cases: Cases
    known: Tensor
    found: Measurement | None = None

    @property
    def leaning(self) -> Tensor:
        """How far (n,) the trait speaks for the `cases`' own side."""
        return self.scores if self.trait.counter_examples == "having" else -self.scores

    @property
    def is_marginal(self) -> Tensor:
        """Which images (n,) are counter-examples, but have less of the trait than three in four of its own side do."""
        has = self.known & (self.leaning > 0)
        typical = self.leaning[has & self.cases.is_own].quantile(0.25)
        return has & ~self.cases.is_own & (self.leaning < typical)

    @property
    def standing(self) -> int:
        return STANDING[judge(self.found, TRAIT) if self.found else None]

    @property
    def effect(self) -> float:
        """A trait that cannot be measured may be as bad as its correlation allows."""
        return self.found.effect.value if self.found else self.trait.correlation * TRAIT.clear_effect

    def rows(self, are_counter: bool) -> Tensor:
        """The held-out counter-examples, or the usual images (m,), the clearest first."""
        chosen = self.known & self.cases.held_out & ~self.cases.is_own & ((self.leaning > 0) == are_counter)
        order = self.leaning.argsort(descending=are_counter, stable=True)
        return order[chosen[order]]


class TraitSearch:
    """The images that are `described` were `trained` on (n,) or not. It looks at those `classes` that have enough."""

    def __init__(self, described: Description, trained: Tensor, classes: list[int]):
        self.described = described
        self.bench = described.bench
        self.trained = trained
        # Without the training images, a correlation in the others is the best guess at what the classifier saw.
        self.learnt = trained if trained.any() else ~trained
        labels = {c: self.bench.images.about(c).labels[described.rows][self.learnt] for c in classes}
        sizes = {c: min(int((own == c).sum()), int(((own >= 0) & (own != c)).sum())) for c, own in labels.items()}
        self.classes = [c for c in classes if sizes[c] >= FEWEST_IMAGES]
        self.units = self.bench.images.units[described.rows]
        self.is_binary = len(self.bench.run.classes) == 2 and self.bench.run.task.has_one_answer

    def search(self) -> list[TraitTest]:
        """One test for each cause, the worst first."""
        candidates = [candidate for propose in PROPOSERS.values() for candidate in propose(self.described)]
        tests = [test for candidate in candidates for c in self.classes for test in self._tests(candidate, c)]
        worst: dict[str, TraitTest] = {}
        for test in sorted((self._measured(test, len(tests)) for test in tests), key=_worst_first):
            if _counts(test):
                worst.setdefault(test.trait.name, test)
        return [_with_forecast(test) for test in self._merged(list(worst.values()))]

    @cached_property
    def logits(self) -> Tensor:
        with torch.no_grad():
            return self.bench.images.mapped(self.bench.classify, self.described.rows, "Scoring")

    @cached_property
    def components(self) -> Tensor | None:
        """What the reference sees (n, K): the helper model's vectors, with a mean square length of 1."""
        if self.described.vectors is None:
            return None
        left, sizes, _ = torch.linalg.svd(self.described.vectors - self.described.vectors.mean(0), full_matrices=False)
        components = (left * sizes)[:, :COMPONENTS]
        return components / components.square().sum(1).mean().sqrt().clamp_min(1e-9)

    def _tests(self, candidate: Candidate, c: int) -> list[TraitTest]:
        """Both ways in which it could mislead, if it goes with the class."""
        labels = self.bench.images.about(c).labels[self.described.rows]
        known, is_own = labels >= 0, labels == c
        learnt = self.learnt & known
        scores, side = fitted(candidate, is_own, learnt, self.units)
        strength = correlation(scores[learnt] > 0, is_own[learnt])
        if strength < LEAST_CORRELATION:
            return []
        names = self.bench.run.classes
        trait = Trait(
            class_index=c,
            class_name=names[c],
            name=candidate.name,
            source=candidate.source,
            side=side,
            correlation=strength,
            others=f"{quoted(names[1 - c])} images" if self.is_binary else "images of other classes",
        )
        margin = self.logits[:, c]
        if self.bench.run.task.has_one_answer:
            margin = margin - self.logits.index_fill(1, torch.tensor(c), -torch.inf).amax(1)
        test = TraitTest(trait, scores, Cases(is_own, margin, ~self.trained, self.units), known)
        if self.is_binary:
            return [test]  # Its other way is the other class's test.
        lacking = trait.model_copy(update={"counter_examples": "lacking"})
        return [test, replace(test, trait=lacking, cases=test.cases.reversed())]

    def _measured(self, test: TraitTest, tests: int) -> TraitTest:
        cases = test.cases[test.known]
        has = test.leaning[test.known] > 0
        reference = None
        if self.components is not None:
            weights = even_weights(cases.is_own, has)
            reference = cross_fitted(self.components[test.known], cases.is_own, weights, cases.units, REFERENCE_PENALTY)
        return replace(test, found=measure_counter_examples(cases, has, reference, tests))

    def _merged(self, tests: list[TraitTest]) -> list[TraitTest]:
        """`tests` are worst first. What is cleared stays apart, so that the list shows all that was tried."""
        classes = self.bench.images.predictions.classes[self.described.rows]
        merged = []
        while tests:
            first = tests[0]
            alike = [one for one in tests if one is first or (one.standing < 2 and _are_alike(first, one, classes))]
            tests = [one for one in tests if one not in alike]
            close = [one for one in alike if one.standing == first.standing and one.effect >= NEARLY * first.effect]
            named = min(close or [first], key=_plainest_first)
            others = [one for one in alike if one is not named]
            parts = {one.trait.name: _likeness(named, one, classes) for one in others if _is_part(one, named)}
            mostly = max((name for name in parts if parts[name] >= NEARLY), key=lambda name: parts[name], default=None)
            update = {"also": [one.trait.name for one in others], "mostly": mostly}
            merged.append(replace(named, trait=named.trait.model_copy(update=update)))
        return merged


def fitted(candidate: Candidate, is_own: Tensor, learnt: Tensor, units: Tensor) -> tuple[Tensor, str]:
    """Scores (n,) that are above 0 on the side of it that the class has in the `learnt` images (n,), and that side."""
    features = candidate.features.double()
    weights = torch.zeros(len(features), dtype=torch.double).masked_scatter(learnt, even_weights(is_own[learnt]))
    if candidate.opposite is None:
        # The rounding errors of a grey image's colour follow its tone, and must not be scaled up to a signal.
        spread = features.std(0)
        standard = (features - features.mean(0)) / spread.where(spread > ROUNDING, torch.inf)
        return cross_fitted(standard, is_own, weights, units, TRAIT_PENALTY), candidate.name
    scores = features[:, 0] - (0 if candidate.source == "group" else _best_cut(features[learnt, 0], weights[learnt]))
    is_high = correlation(scores[learnt] > 0, is_own[learnt]) >= 0
    return (scores, candidate.name) if is_high else (-scores, candidate.opposite)


def _best_cut(values: Tensor, weights: Tensor) -> Tensor:
    """The level that best parts `values` (n,) in two (Otsu's method). No label says where a man's score ends."""
    values, order = values.sort()
    weights = weights[order] / weights.sum()
    below = weights.cumsum(0)[:-1]
    excess = (weights * (values - weights @ values)).cumsum(0)[:-1]
    cut = int((excess.square() / (below * (1 - below))).argmax())
    return (values[cut] + values[cut + 1]) / 2


def _counts(test: TraitTest) -> bool:
    """Clusters are many and overlap, and one class among many has few images that lack a trait.

    So there a mere want of counter-examples is no news. It takes a sign that the classifier follows the trait.
    """
    if test.standing != 1 or (test.trait.counter_examples == "having" and test.trait.source != "group"):
        return True
    return test.found is not None and test.found.effect.low > 0


def _are_alike(first: TraitTest, other: TraitTest, classes: Tensor) -> bool:
    are_both_appearance = first.standing == other.standing and first.trait.source == other.trait.source == "appearance"
    return are_both_appearance or _is_part(other, first) or _likeness(first, other, classes) >= ONE_CAUSE


def _is_part(test: TraitTest, whole: TraitTest) -> bool:
    return whole.trait.name == OVERALL and test.trait.source == "appearance"


def _likeness(first: TraitTest, other: TraitTest, classes: Tensor) -> float:
    """How far their scores correlate within the images' `classes` (n,)."""
    members = F.one_hot(classes).double()
    within = [one.scores - members @ (one.scores @ members / members.sum(0).clamp_min(1)) for one in (first, other)]
    return abs(float(F.cosine_similarity(within[0], within[1], dim=0)))


def _worst_first(test: TraitTest) -> tuple[int, float]:
    """What is proven goes by its lower bound, or three lucky images would outrank thirty."""
    return test.standing, -(test.found.effect.low if test.found and test.standing == 0 else test.effect)


def _plainest_first(test: TraitTest) -> tuple[int, float]:
    """A part of the appearance says more than the whole, if it goes with the class nearly as well."""
    handicap = PLAINER_BY if test.trait.name == OVERALL else 0
    return get_args(Source).index(test.trait.source), handicap - test.trait.correlation


def _with_forecast(test: TraitTest) -> TraitTest:
    """Where a trait is misplaced in earnest, images have all of it. So the clearest counter-examples stand in."""
    if test.found is None:
        return test
    rows = test.rows(are_counter=True)
    rows = rows[: max(int((~test.is_marginal[rows]).sum()), 2 * FEWEST_COUNTER_EXAMPLES)]
    expected = figure(test.cases.margin[rows] <= 0, test.cases.units[rows])
    return replace(test, trait=test.trait.model_copy(update={"expected": expected}))
