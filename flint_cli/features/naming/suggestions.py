"""Suggesting a name for each attribute, and finding attributes by a phrase."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from flint_cli.config.naming import DEFAULT_NAMER
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
from flint_cli.embeddings.namer import Namer, load_namer
from flint_cli.embeddings.phrases import are_shipped, embed_phrases
from flint_cli.features.explain import scan_of
from flint_cli.features.naming.words.blur import BLUR, LEAST_BLUR_SCORE
from flint_cli.features.naming.words.cells import Cells, choose_images, for_namer, read_cells
from flint_cli.features.naming.words.contrast import CellEvidence, check_blur, gather_evidence
from flint_cli.features.naming.words.fields import TEXTS, fields_of
from flint_cli.features.naming.words.vocabulary import prompt, read_vocabulary
from flint_cli.run.names import Suggestion, Suggestions, store_suggestions
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.progress import log

LEAST_SCORE = 0.78
# A name must also beat the score that this share of random directions reach, as those too fire on nameable things.
DECOYS_NAMED = 0.1
# Two attributes are the same thing if their cells differ from the rest in directions this much alike.
SAME_THING = 0.6
ALTERNATIVES = 4
# Attributes that share one sample of images, which bounds the memory for a large dictionary.
BLOCK = 64
FIELD_IMAGES = 12
DEAD = "it never fires"
TOO_FEW = "it fires in too few images"
MIXED = "no phrase predicts where it fires"
NO_BETTER = "a phrase predicts a random direction as well"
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


def suggest(run: Run, images: ImageSet, options: NamerOptions) -> Suggested:
    """Raises NamerUnavailable if the `names` extra or the model cannot be had. `store` keeps the result in the run."""
    texts = [*TEXTS, *read_vocabulary(options.vocabulary).values()]
    attributes = range(run.attribute_count)
    if _is_beyond(run, options):
        return Suggested(run, options.namer, [Suggestion(j, None, None, [], SMALL_GREY) for j in attributes])
    is_shipped = options.namer == DEFAULT_NAMER and are_shipped(texts)
    namer = load_namer(options.namer, run.device, reads_text=not is_shipped)
    chooser = chooser_for(run, images, namer, options)
    found = {entry.attribute: entry for cells in read_blocks(run, images, namer) for entry in chooser.name(cells)}
    return Suggested(run, options.namer, [found.get(j) or Suggestion(j, None, None, [], DEAD) for j in attributes])


def chooser_for(run: Run, images: ImageSet, namer: Namer, options: NamerOptions) -> "Chooser":
    """With the phrases that suit the field of `images`."""
    embed = partial(embed_phrases, namer, is_default=options.namer == DEFAULT_NAMER)
    sample = images.subset(sample_indices(len(images), FIELD_IMAGES, 0))
    pixels = (for_namer(sample, namer.side) or sample).pixels(torch.arange(len(sample)))
    fields = fields_of(namer.embed_whole(namer.read_patches(pixels)), embed(TEXTS))
    vocabulary = without_classes(read_vocabulary(options.vocabulary, fields), run.classes)
    return Chooser(list(vocabulary), embed(list(vocabulary.values())))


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
    scores = {}
    for cells in read_blocks(run, images, namer):
        for attribute in cells.attributes:
            if evidence := gather_evidence(cells, attribute):
                blur_score = check_blur(cells, attribute) if BLUR in phrase.casefold() else 0
                scores[attribute] = max(blur_score, *map(evidence.check, vectors))
    order = sorted(range(run.attribute_count), key=lambda j: -scores.get(j, -1))
    return Search(run, phrase, {j: scores.get(j) for j in order})


def without_classes(vocabulary: dict[str, str], classes: Sequence[str]) -> dict[str, str]:
    """A class's name says nothing new of one of its attributes, however it is spelt."""

    def letters(text: str) -> str:
        return re.sub(r"[\W_]+", "", text.casefold()).removesuffix("s")

    taken = {letters(part) for name in classes for part in (name, *name.split(","), name.lstrip("0123456789"))}
    return {phrase: text for phrase, text in vocabulary.items() if letters(phrase) not in taken}


def read_blocks(run: Run, images: ImageSet, namer: Namer) -> Iterator[Cells]:
    """The cells of images that show the attributes which are not dead, for a block of attributes at a time."""
    scan = scan_of(run, images, top=3)
    live = (~scan.dead).nonzero()[:, 0]
    for block in live.tensor_split(math.ceil(len(live) / BLOCK)) if len(live) else []:
        chosen = choose_images(scan, block.tolist(), len(images))
        yield read_cells(run.model, namer, images.subset(chosen), block.tolist())


class Chooser:
    """Hands out `phrases`, embedded as `vectors` (K, D), so that different things get different names."""

    def __init__(self, phrases: list[str], vectors: Tensor):
        self.phrases = phrases
        self.vectors = vectors
        # The phrases that are taken, each with the lead (D,) of the first attribute to take it.
        self.taken: dict[int, Tensor] = {}

    def name(self, cells: Cells) -> list[Suggestion]:
        """The clearest attributes choose first."""
        gathered = {j: gather_evidence(cells, j) for j in cells.attributes}
        rare = [Suggestion(j, None, None, [], TOO_FEW) for j, evidence in gathered.items() if not evidence]
        usable = {j: evidence for j, evidence in gathered.items() if evidence}
        order = sorted(usable, key=lambda j: -usable[j].check_choice(self.vectors))
        by_chance = self._score_by_chance(cells)
        return [self._choose(j, usable[j], check_blur(cells, j), by_chance) for j in order] + rare

    def _score_by_chance(self, cells: Cells) -> float:
        decoys = replace(cells, attributes=list(range(cells.decoys.shape[1])), maps=cells.decoys)
        gathered = (gather_evidence(decoys, number) for number in decoys.attributes)
        scores = torch.tensor([evidence.check_choice(self.vectors) if evidence else 0.0 for evidence in gathered])
        return float(scores.quantile(1 - DECOYS_NAMED, interpolation="higher"))

    def _choose(self, attribute: int, evidence: CellEvidence, blur_score: float, by_chance: float) -> Suggestion:
        lead = evidence.lead
        others = {i for i, held in self.taken.items() if F.cosine_similarity(lead, held, dim=0) < SAME_THING}
        free = torch.tensor([i for i in range(len(self.phrases)) if i not in others])
        vectors = self.vectors[free]
        best = free[evidence.ranked(vectors)[: 1 + ALTERNATIVES]].tolist()
        listed = [self.phrases[i] for i in best]
        score = evidence.check_choice(vectors)
        if blur_score >= max(score, LEAST_BLUR_SCORE) and BLUR in self.phrases:
            return Suggestion(attribute, BLUR, blur_score, [name for name in listed[:ALTERNATIVES] if name != BLUR])
        # The least bad of phrases that all miss can still set the cells apart.
        if score < LEAST_SCORE or self.vectors[best[0]] @ evidence.inside <= 0:
            return Suggestion(attribute, None, score, listed[:ALTERNATIVES], MIXED)
        if score < by_chance:
            return Suggestion(attribute, None, score, listed[:ALTERNATIVES], NO_BETTER)
        self.taken.setdefault(best[0], lead)
        return Suggestion(attribute, listed[0], score, listed[1:])


def _is_beyond(run: Run, options: NamerOptions) -> bool:
    """A model of the user's own choosing may know such images."""
    return options.namer == DEFAULT_NAMER and run.manifest.has_small_images and run.preprocessing.channels == 1


@torch.no_grad()
def phrase_maps(run: Run, sets: list[ImageSet], phrases: list[str], name: str) -> Tensor:
    """How well each of the `phrases` fits each cell of the images of all `sets` (N, phrases, h, w)."""
    if _is_beyond(run, NamerOptions(name)):
        raise InputError(f"--words cannot be used, as {SMALL_GREY}. Give examples with --like.")
    namer = load_namer(name, run.device)
    vectors = namer.embed_texts([prompt(phrase) for phrase in phrases])
    maps = [
        namer.embed_cells(namer.read_patches(pixels)) @ vectors.T
        for images in sets
        for _, pixels in (for_namer(images, namer.side) or images).batches("Looking for the words")
    ]
    return torch.cat(maps).mT.unflatten(2, (namer.grid, namer.grid))
