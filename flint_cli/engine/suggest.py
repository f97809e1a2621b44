"""Suggesting a name for each attribute, and finding attributes by a phrase."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch.nn.functional as F
from torch import Tensor

from flint_cli.config.naming import DEFAULT_NAMER
from flint_cli.data.imageset import ImageSet
from flint_cli.engine.relevance import scan_of
from flint_cli.engine.words.contrast import Evidence, gather_evidence
from flint_cli.engine.words.loading import load_namer
from flint_cli.engine.words.namer import Namer
from flint_cli.engine.words.regions import MOST_EACH, read_regions
from flint_cli.engine.words.vocabulary import embed_cached, prompt, read_vocabulary
from flint_cli.run.run import Run
from flint_cli.run.suggestions import Suggestion, Suggestions, store_suggestions
from flint_cli.support.errors import InputError
from flint_cli.support.progress import log

LEAST_SCORE = 0.75
# Two attributes are the same thing if their regions differ from the rest in directions this much alike.
SAME_THING = 0.6
ALTERNATIVES = 4
CANDIDATES = 20
# Attributes that share one sample of images, which bounds the memory for a large dictionary.
BLOCK = 64
DEAD = "it never fires"
TOO_FEW = "too few images with and without it"
MIXED = "no phrase predicts where it fires"
SMALL_GREY = "the naming model does not know small grey images"


@dataclass(frozen=True)
class NamerOptions:
    """`namer` is a hub id or a folder, and `vocabulary` a file of more phrases."""

    namer: str = DEFAULT_NAMER
    vocabulary: Path | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Suggested:
    run: Run
    namer: str
    suggestions: list[Suggestion]


@dataclass(frozen=True, eq=False, repr=False)
class Search:
    """Each attribute with how well `phrase` predicts where it fires, best first. None where that cannot be told."""

    run: Run
    phrase: str
    scores: dict[int, float | None]


@dataclass(frozen=True)
class _Candidates:
    """An attribute's best phrases with their checks, and the direction (D,) that sets its regions apart."""

    phrases: list[str]
    scores: list[float]
    lead: Tensor


def suggest(run: Run, images: ImageSet, options: NamerOptions) -> Suggested:
    """Raises NamerUnavailable if the `names` extra or the model cannot be had. `store` keeps the result in the run."""
    vocabulary = without_classes(read_vocabulary(options.vocabulary), run.classes)
    attributes = range(run.attribute_count)
    if _is_beyond(run, options):
        return Suggested(run, options.namer, [Suggestion(j, None, None, [], SMALL_GREY) for j in attributes])
    namer = load_namer(options.namer, run.device)
    vectors = embed_cached(namer, list(vocabulary.values()))
    found = choose_names(dict(_evidence(run, images, namer)), list(vocabulary), vectors)
    return Suggested(run, options.namer, [found.get(j) or Suggestion(j, None, None, [], DEAD) for j in attributes])


def store(result: Suggested) -> None:
    store_suggestions(result.run.path, Suggestions(result.namer, result.suggestions))
    result.run.suggestions = {entry.attribute: entry.name for entry in result.suggestions}


def search(run: Run, images: ImageSet, phrase: str, options: NamerOptions) -> Search:
    """A phrase such as `text or logo` scores as the best of its parts."""
    if not phrase.strip():
        raise InputError("--search needs a phrase, such as 'text or logo'.")
    known = {name.casefold(): text for name, text in read_vocabulary(options.vocabulary).items()}
    if _is_beyond(run, options):
        log.warning(f"Do not trust this ranking: {SMALL_GREY}.")
    namer = load_namer(options.namer, run.device)
    parts = [phrase.strip(), *re.split(r"\s+or\s+", phrase.strip())]
    vectors = namer.embed_texts([known.get(part.casefold(), prompt(part)) for part in parts])
    scores = {j: max(map(found.check, vectors)) for j, found in _evidence(run, images, namer) if found}
    order = sorted(range(run.attribute_count), key=lambda j: -scores.get(j, -1))
    return Search(run, phrase, {j: scores.get(j) for j in order})


def without_classes(vocabulary: dict[str, str], classes: Sequence[str]) -> dict[str, str]:
    """A class's name says nothing new of one of its attributes, however it is spelt."""

    def letters(text: str) -> str:
        return re.sub(r"[\W_]+", "", text.casefold()).removesuffix("s")

    taken = {letters(part) for name in classes for part in (name, *name.split(","), name.lstrip("0123456789"))}
    return {phrase: text for phrase, text in vocabulary.items() if letters(phrase) not in taken}


def choose_names(evidence: dict[int, Evidence | None], phrases: list[str], vectors: Tensor) -> dict[int, Suggestion]:
    """Each attribute gets its best phrase that a different thing does not hold, if that phrase passes the check."""
    found = {j: Suggestion(j, None, None, [], TOO_FEW) for j, facts in evidence.items() if facts is None}
    candidates = {j: _candidates(facts, phrases, vectors) for j, facts in evidence.items() if facts}
    holders: dict[str, Tensor] = {}
    for j, own in sorted(candidates.items(), key=lambda item: -item[1].scores[0]):
        free = [i for i, phrase in enumerate(own.phrases) if _is_same(own.lead, holders.get(phrase, own.lead))]
        listed = [own.phrases[i] for i in free]
        score = own.scores[free[0]] if free else None
        if score is None or score < LEAST_SCORE:
            found[j] = Suggestion(j, None, score, listed[:ALTERNATIVES], MIXED)
            continue
        holders.setdefault(listed[0], own.lead)
        found[j] = Suggestion(j, listed[0], score, listed[1 : 1 + ALTERNATIVES])
    return found


def _candidates(evidence: Evidence, phrases: list[str], vectors: Tensor) -> _Candidates:
    best = evidence.ranked(vectors)[:CANDIDATES].tolist()
    return _Candidates([phrases[i] for i in best], [evidence.check(vectors[i]) for i in best], evidence.lead)


def _is_same(lead: Tensor, other: Tensor) -> bool:
    return bool(F.cosine_similarity(lead, other, dim=0) >= SAME_THING)


def _evidence(run: Run, images: ImageSet, namer: Namer) -> Iterator[tuple[int, Evidence | None]]:
    """For each attribute that is not dead."""
    scan = scan_of(run, images, MOST_EACH // 2)
    for block in (~scan.dead).nonzero()[:, 0].split(BLOCK):
        regions = read_regions(run.model, namer, images, scan, block.tolist())
        for attribute in regions.attributes:
            yield attribute, gather_evidence(regions, attribute)


def _is_beyond(run: Run, options: NamerOptions) -> bool:
    """A model of the user's own choosing may know such images."""
    return options.namer == DEFAULT_NAMER and run.manifest.has_small_images and run.preprocessing.channels == 1
