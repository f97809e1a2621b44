"""What people call the splits of a data set, in folder names and in tables."""

import re
from typing import Literal

SplitKind = Literal["train", "val", "test"]

TRAIN_NAMES = ("train", "training")
TEST_NAMES = ("test", "testing", "val", "valid", "validation")
_KINDS: dict[SplitKind, str] = {
    "train": "train(?:ing)?(?: ?val)?|trn",
    "val": "val(?:id(?:ation|ate)?)?|dev(?:elopment)?",
    "test": "test(?:ing)?|tst|eval(?:uation)?|hold ?out|held ?out",
}
# Words that say nothing about which split is meant, as in training_set, val2017 or PublicTest.
_FILLER = r"(?:data ?sets?|sets?|data|images?|imgs?|photos?|files?|split|dir|folder|public|private|\d+)"


def split_name(name: str) -> tuple[SplitKind, str] | None:
    """The split that `name` speaks of, and its other words: `cars_test` gives `test` and `cars`."""
    words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).lower()
    for kind, pattern in _KINDS.items():
        rest, count = re.subn(rf"\b(?:{pattern}){_FILLER}?\b", " ", words)
        if count:
            return kind, " ".join(re.sub(rf"\b{_FILLER}\b", " ", rest).split())
    return None


def split_kind(name: str) -> SplitKind | None:
    """The split that `name` stands for, if it says nothing else: a test tube is no split."""
    found = split_name(name)
    return found[0] if found and not found[1] else None
