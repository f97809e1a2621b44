"""Users' words as they are shown, in the terminal and in pictures alike."""

import re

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
