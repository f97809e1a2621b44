"""Commands that people copy into their shell."""

import re
import shlex
import sys
from collections.abc import Iterable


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
