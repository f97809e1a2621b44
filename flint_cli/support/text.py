"""Users' words as they are shown, in the terminal and in pictures alike."""


def printable(text: str) -> str:
    """Spell out control characters, which could otherwise drive a terminal or break a line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def attribute_label(attribute: int, name: str | None) -> str:
    return f"#{attribute} {name or ''}".strip()
