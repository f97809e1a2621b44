"""The audit's search for traits: which images it looks at, and what it keeps of them."""

import torch
from torch import Tensor

from flint_cli.cues import Bench
from flint_cli.cues.traits import Description, TraitSearch, TraitTest
from flint_cli.embeddings.vectors import Embedder
from flint_cli.experiment import ImagePool, evenly
from flint_cli.output.plain_words import quoted
from flint_cli.regions.patches import as_bytes
from flint_cli.run.images import are_trained_on
from flint_cli.run.run import Run
from flint_cli.run.scored import ScoredImages
from flint_cli.support.records import Record
from flint_cli.verdict import Finding, Sources

# Images of each set that are described, as many of each class, and never fewer of one than `EACH`.
HELD_OUT = 360
TRAINING = 480
EACH = 24
# The classes that are looked at. It binds only with many classes.
MOST_CLASSES = 20
SHOWN = 6
SHOWN_TRAITS = 6


class Row(Record):
    """A row of a trait's pictures."""

    title: str
    captions: list[str]


class TraitScores(Record):
    """The `images` that were described, at `indices` in their `splits`, and each trait's `scores` by its number."""

    images: list[str] = []
    splits: list[str] = []
    indices: list[int] = []
    labels: list[str | None] = []
    scores: dict[int, list[float]] = {}
    rows: dict[int, list[Row]] = {}


def worst_classes(run: Run, audited: ScoredImages) -> list[int]:
    """All classes, those with the most mistakes to or from them first."""
    count = len(run.classes)
    mistakes = (audited.predictions.answers(count) != audited.predictions.members(count)).sum(0)
    return mistakes.argsort(descending=True, stable=True).tolist()


def find_traits(
    bench: Bench, embedder: Embedder | None, phrases: dict[str, str], classes: list[int], first_number: int
) -> tuple[list[Finding], TraitScores, dict[str, Tensor]]:
    """The findings, their scores and their pictures. With too few labelled images, no image has a score."""
    run, pool = bench.run, bench.images
    described, trained = _sample(run, pool, classes)
    search = TraitSearch(Description(bench, described, embedder, phrases), trained, classes)
    if not search.classes:
        return [], TraitScores(), {}
    tests = dict(enumerate(search.search(), first_number))
    sources = Sources(split=pool.training.split, hosts=pool.audited.split)
    findings = [Finding(cue=one.trait, found=one.found, number=n, sources=sources) for n, one in tests.items()]
    numbers = [one.number for one in findings if one.is_reviewable]
    predictions = pool.predictions[described]
    rows: dict[int, list[Row]] = {}
    pictures = {}
    for number in numbers[:SHOWN_TRAITS]:
        for place, (title, own) in enumerate(_rows(tests[number])):
            captions = [f"called {quoted(run.answers[c])}" for c in predictions.predicted[own].tolist()]
            rows.setdefault(number, []).append(Row(title=title, captions=captions))
            pictures[f"trait.{number}.{place}"] = as_bytes(pool.pixels(described[own]))
    scores = TraitScores(
        images=[pool.name(row) for row in described.tolist()],
        splits=[pool.places[row][0].split for row in described.tolist()],
        indices=predictions.indices.tolist(),
        labels=[run.class_name(c) for c in predictions.labels.tolist()],
        scores={number: tests[number].scores.round(decimals=5).tolist() for number in numbers},
        rows=rows,
    )
    return findings, scores, pictures


def _sample(run: Run, pool: ImagePool, classes: list[int]) -> tuple[Tensor, Tensor]:
    """Sorted rows (n,) of each split's labelled images of the `classes`, and which of them (n,) were trained on."""
    usable = pool.predictions.is_labelled
    if run.task.has_one_answer:
        usable &= torch.isin(pool.predictions.labels, torch.tensor(classes))
    chosen, trained = torch.zeros(2, len(pool), dtype=torch.bool)
    for scored in pool.splits:
        is_training = scored.split == "train"
        trained[pool.rows_of(scored)] = is_training
        # A copy of a training image is not held out, and would teach the reference its own answer.
        if not is_training and (seen := are_trained_on(run, scored.images)) is not None:
            usable[pool.rows_of(scored)] &= ~torch.from_numpy(seen)[scored.predictions.indices]
        if (among := usable & pool.is_of(scored)).any():
            chosen[pool.balanced(TRAINING if is_training else HELD_OUT, EACH, among)] = True
    return chosen.nonzero()[:, 0], trained[chosen]


def _rows(test: TraitTest) -> list[tuple[str, Tensor]]:
    """Counter-examples beside usual images, evenly spaced and not the most dramatic. Without any, the two sides."""
    counter, usual = test.trait.described
    rows = [(f"{counter[0].upper()}{counter[1:]}", test.rows(True)), (f"Those {usual}", test.rows(False))]
    if test.found is None:
        typical = (test.known & test.cases.is_own & (test.leaning > 0)).nonzero()[:, 0]
        others = (test.known & ~test.cases.is_own & (test.leaning <= 0)).nonzero()[:, 0]
        rows = [(f"{quoted(test.trait.class_name)} images", typical), (test.trait.others.capitalize(), others)]
    return [(title, evenly(own, SHOWN)) for title, own in rows if len(own)]
