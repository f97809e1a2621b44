"""Suggesting a name for each attribute, and finding attributes by a phrase."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from flint_cli.config.naming import DEFAULT_NAMER
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
from flint_cli.embeddings.namer import Namer, load_namer
from flint_cli.embeddings.phrases import are_shipped, embed_phrases
from flint_cli.features.explain import scan_of
from flint_cli.features.naming.cells import Cells, choose_images, for_namer, read_cells
from flint_cli.features.naming.choosing import BLUR, Chooser, check_blur, gather_evidence
from flint_cli.features.naming.editing import NameList
from flint_cli.features.naming.vocabulary import TEXTS, fields_of, prompt, read_vocabulary
from flint_cli.output.base import Output, named, named_columns, write_rows
from flint_cli.run.names import Suggestion, Suggestions, store_suggestions
from flint_cli.run.run import Run
from flint_cli.support.errors import InputError
from flint_cli.support.files import Json
from flint_cli.support.progress import log

# Attributes that share one sample of images, which bounds the memory for a large dictionary.
BLOCK = 64
FIELD_IMAGES = 12
SMALL_GREY = "the naming model does not know small grey images"


@dataclass(frozen=True)
class NamerOptions:
    """`namer` is a hub id or a folder, and `vocabulary` a file of more phrases."""

    namer: str = DEFAULT_NAMER
    vocabulary: Path | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Suggested(Output):
    run: Run
    namer: str
    suggestions: list[Suggestion]

    def store(self) -> None:
        store_suggestions(self.run.path, Suggestions(self.namer, self.suggestions))
        self.run.suggestions = {entry.attribute: entry.name for entry in self.suggestions}

    def to_dict(self) -> Json:
        return NameList(self.run).to_dict() | {"namer": self.namer, "suggestions": self.rows()}

    def rows(self) -> list[Json]:
        return [asdict(entry) for entry in self.suggestions]

    def write(self, folder: Path) -> Json:
        rows = [row | {"alternatives": "; ".join(row["alternatives"])} for row in self.rows()]
        return {"csv": write_rows(folder / "suggestions.csv", list(rows[0]), rows)}


@dataclass(frozen=True, eq=False, repr=False)
class Search(Output):
    """Each attribute with how well `phrase` predicts where it fires, best first. None where that cannot be told."""

    run: Run
    phrase: str
    scores: dict[int, float | None]

    def to_dict(self) -> Json:
        return {"run": str(self.run.path), "search": self.phrase, "matches": self.rows()}

    def rows(self) -> list[Json]:
        return [named(self.run, attribute) | {"score": score} for attribute, score in self.scores.items()]

    def write(self, folder: Path) -> Json:
        columns = named_columns(self.run, ("attribute", "name", "score"))
        return {"csv": write_rows(folder / "search.csv", columns, self.rows())}


def suggest(run: Run, images: ImageSet, options: NamerOptions) -> Suggested:
    """Raises NamerUnavailable if the `names` extra or the model cannot be had."""
    texts = [*TEXTS, *read_vocabulary(options.vocabulary).values()]
    attributes = range(run.attribute_count)
    if _is_beyond(run, options):
        return Suggested(run, options.namer, [Suggestion(j, None, None, [], SMALL_GREY) for j in attributes])
    is_shipped = options.namer == DEFAULT_NAMER and are_shipped(texts)
    namer = load_namer(options.namer, run.device, reads_text=not is_shipped)
    chooser = chooser_for(run, images, namer, options)
    found = {j: Suggestion(j, None, None, [], "it never fires") for j in attributes}
    found |= {entry.attribute: entry for cells in read_blocks(run, images, namer) for entry in chooser.name(cells)}
    return Suggested(run, options.namer, list(found.values()))


def chooser_for(run: Run, images: ImageSet, namer: Namer, options: NamerOptions) -> Chooser:
    """With the phrases that suit the field of `images`."""
    embed = partial(embed_phrases, namer, is_default=options.namer == DEFAULT_NAMER)
    sample = images.subset(sample_indices(len(images), FIELD_IMAGES, 0))
    pixels = for_namer(sample, namer.side).pixels(torch.arange(len(sample)))
    fields = fields_of(namer.embed_whole(namer.read_patches(pixels)), embed(TEXTS))
    vocabulary = without_classes(read_vocabulary(options.vocabulary, fields), run.classes)
    return Chooser(list(vocabulary), embed(list(vocabulary.values())))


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
        for _, pixels in for_namer(images, namer.side).batches("Looking for the words")
    ]
    return torch.cat(maps).mT.unflatten(2, (namer.grid, namer.grid))
