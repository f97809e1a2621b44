"""Users' words as they are shown: in the terminal, in pictures, and in commands that people copy."""

import re
import shlex
import sys
from collections.abc import Iterable

# Control characters but for tab and line feed, overrides of the text's direction, and what no encoding can hold.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Spell out control characters, which could otherwise drive a terminal or break a line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def without_controls(page: str) -> str:
    """Spell out the control characters of a whole page, and keep its lines."""
    return _CONTROLS.sub(lambda match: printable(match[0]), page)


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|#&$~!@]", r"\\\g<0>", text)


def attribute_label(attribute: int, name: str | None) -> str:
    return f"#{attribute} {name or ''}".strip()


def quoted_word(word: object) -> str:
    text = str(word)
    if sys.platform != "win32":
        return shlex.quote(text)
    if re.fullmatch(r"[\w.:/\\+=-]+", text):
        return text
    # Both cmd and PowerShell take double quotes. A backslash before a quote would escape it.
    escaped = re.sub(r'(\\+)(?="|$)', r"\1\1", text).replace('"', '""')
    return f'"{escaped}"'


def command_line(words: Iterable[object]) -> str:
    return " ".join(map(quoted_word, words))
