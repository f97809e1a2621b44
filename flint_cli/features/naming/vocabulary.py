"""The phrases that names are chosen from. Only those that suit the images' field count, so that no mole is a dish."""

from pathlib import Path

import torch
from torch import Tensor

from flint_cli.support.errors import InputError
from flint_cli.support.files import read_text

BUILT_IN = Path(__file__).parents[2] / "assets" / "vocabulary.txt"
EVERYDAY = "everyday"
# What the images of each field look like, as the model is told.
DESCRIPTIONS = {
    "scans": ["an X-ray", "a chest X-ray", "a CT scan", "an MRI scan", "an ultrasound scan", "a photo of a retina"],
    "skin": ["a dermoscopy image of a skin lesion", "a close-up of skin"],
    "microscopy": ["a microscope image of cells", "a histology slide of stained tissue"],
    "aerial": ["a satellite image", "an aerial view from straight above"],
    EVERYDAY: [
        f"a photo of {thing}"
        for thing in (
            *("an animal", "a bird", "a dog", "a fish", "a person", "a plant", "food", "clothes", "a vehicle"),
            *("a building", "a room", "a street", "a landscape", "the sky", "an object", "a machine", "a surface"),
        )
    ],
}
SHARED_SECTIONS = {"Marks and flaws that spoil data sets", "Colours", "Shapes and patterns"}
SECTIONS = {
    "scans": {"Scans"},
    "skin": {"Skin"},
    "microscopy": {"Microscopy"},
    "aerial": {"Seen from above", "Water and coast", "Land", "Sky and weather"},
}
# An everyday photo may show any section's things but these.
SPECIALIST_SECTIONS = {"Scans", "Skin", "Microscopy"}
# A field counts if this share of the images looks most like it.
LEAST_SHARE = 0.25
TEXTS = [text for texts in DESCRIPTIONS.values() for text in texts]


def fields_of(images: Tensor, descriptions: Tensor) -> set[str]:
    """The fields of embedded `images` (N, D), given the embedded TEXTS (K, D)."""
    fits = (images @ descriptions.T).split([len(texts) for texts in DESCRIPTIONS.values()], 1)
    chosen = torch.stack([fit.amax(1) for fit in fits], 1).argmax(1)
    shares = chosen.bincount(minlength=len(DESCRIPTIONS)) / len(chosen)
    return {field for field, share in zip(DESCRIPTIONS, shares, strict=True) if share >= LEAST_SHARE}


def read_vocabulary(extra: Path | None = None, fields: set[str] | None = None) -> dict[str, str]:
    """Each phrase with the text that the model is shown for it: ours that suit the `fields`, and the user's.

    Where both have a phrase, in any case, the user's stands.
    """
    entries = _read(BUILT_IN, fields) + (_read(extra, None) if extra else [])
    return dict({phrase.casefold(): (phrase, text) for phrase, text in entries}.values())


def prompt(phrase: str) -> str:
    return f"a photo of {phrase}"


def _read(path: Path, fields: set[str] | None) -> list[tuple[str, str]]:
    """Lines are `phrase` or `phrase = what it looks like`. Those that start with # are comments, and head a section."""
    entries = []
    is_wanted = True
    for line in read_text(path).splitlines():
        phrase, _, description = " ".join(line.split()).partition(" = ")
        if phrase.startswith("#"):
            is_wanted = fields is None or _suits(phrase.removeprefix("# "), fields)
        elif phrase and is_wanted:
            entries.append((phrase, description or prompt(phrase)))
    if not entries:
        raise InputError(f"{path} has no phrases. Write one to a line.")
    return entries


def _suits(section: str, fields: set[str]) -> bool:
    if section in SHARED_SECTIONS or any(section in SECTIONS.get(field, ()) for field in fields):
        return True
    return EVERYDAY in fields and section not in SPECIALIST_SECTIONS
