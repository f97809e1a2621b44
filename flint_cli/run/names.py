"""The names of a run's attributes: those that users gave, in names.yaml, and those that a model suggested."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

from flint_cli.run.format import SUGGESTIONS, read_record
from flint_cli.support.errors import InputError
from flint_cli.support.files import read_text, write_json, write_text
from flint_cli.support.yaml_text import parse_yaml, read_mapping, updated_yaml

HEADER = "# One line per attribute, such as   3: left heel"
JOIN = " + "
# To YAML, the end of `3: logo #2` is a comment. To whoever typed it, it is part of the name.
NUMBERED = re.compile(r"^(?P<key>\d+:[ \t]+)(?P<name>(?:[^'\"#\s][^#\n]*[ \t])?#\d.*?)(?=[ \t]+#\s|[ \t]*$)", re.M)


@dataclass
class Names:
    """`gone` lists names that an earlier run had and no attribute of this one matched. `text` is the file's."""

    by_attribute: dict[int, str] = field(default_factory=dict)
    gone: list[str] = field(default_factory=list)
    text: str = field(default=HEADER, compare=False, repr=False)

    def get(self, attribute: int) -> str | None:
        return self.by_attribute.get(attribute)

    def find(self, name: str) -> list[int]:
        return [attribute for attribute, text in self.by_attribute.items() if name in (text, *text.split(JOIN))]

    def add(self, attribute: int, name: str) -> None:
        """Give a name without losing one that the attribute has: two old attributes can merge into one."""
        if attribute not in self.find(name):
            self.by_attribute[attribute] = JOIN.join(filter(None, [self.get(attribute), name]))

    def replace(self, attribute: int, name: str) -> None:
        """Give the attribute this name alone. An empty one removes its name."""
        self.by_attribute.pop(attribute, None)
        if name.strip():
            self.by_attribute[attribute] = name.strip()

    def write(self, path: Path) -> None:
        content: dict[int | str, object] = dict(sorted(self.by_attribute.items()))
        if gone := [name for name in dict.fromkeys(self.gone) if not self.find(name)]:
            content["gone"] = gone
        write_text(path, updated_yaml(self.text, content))


def read_names(path: Path, attributes: int) -> Names:
    if not path.exists():
        return Names()
    read_mapping(path)  # It refuses a file that is too large, or no mapping.
    quoted = NUMBERED.sub(lambda line: line["key"] + json.dumps(line["name"], ensure_ascii=False), read_text(path))
    content = parse_yaml(quoted, str(path)) or {}
    gone = content.pop("gone", None) or []
    if not isinstance(gone, list) or not all(isinstance(name, str) for name in gone):
        raise InputError(f"{path}: 'gone' must be a list of names.")
    names = Names(gone=gone, text=quoted)
    for key, text in content.items():
        if not str(key).isdecimal() or int(key) >= attributes:
            raise InputError(f"{path}: '{key}' is not an attribute. They run from 0 to {attributes - 1}.")
        if int(key) in names.by_attribute:
            raise InputError(f"{path}: attribute {int(key)} is named twice. Keep one line.")
        if not isinstance(text, str | None):
            raise InputError(f"{path}: the name of attribute {key} must be text. Put it in quotes.")
        names.replace(int(key), text or "")
    return names


@dataclass(frozen=True)
class Suggestion:
    """`name` is None for an unclear attribute, and `reason` then says why.

    `score` is how well the phrase predicts where the attribute fires, on images that did not choose it. An unclear
    attribute has the score of its best phrase, or None if there was nothing to check.
    """

    attribute: int
    name: str | None
    score: float | None
    alternatives: list[str]
    reason: str | None = None


@dataclass(frozen=True)
class Suggestions:
    """What the model `namer` made of a run's attributes."""

    namer: str
    suggestions: list[Suggestion]


def store_suggestions(folder: Path, found: Suggestions) -> None:
    write_json(folder / SUGGESTIONS, asdict(found))


def stored_suggestions(folder: Path) -> Suggestions | None:
    path = folder / SUGGESTIONS
    try:
        return read_record(path, Suggestions) if path.exists() else None
    except InputError:
        raise InputError(f"{path} is damaged. Delete it, and run `flint name --auto` again.") from None
