"""What commands show: results on standard output, everything else on standard error."""

import errno
import io
import json
import logging
import os
import shutil
import sys
import textwrap
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from flint_cli.support.files import Json
from flint_cli.support.ledger import ledger_json
from flint_cli.support.progress import log, set_tracker
from flint_cli.support.text import command_line, printable

PROGRESS_LINE_SECONDS = 30
WIDEST = 100


class _ForgivingPipe(io.FileIO):
    reader_left = False

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            # Windows reports a closed pipe as an invalid argument.
            if error.errno not in (errno.EPIPE, errno.EINVAL):
                raise
            self.reader_left = True
            return len(content)


def forgive_closed_pipes() -> None:
    """Once `2>&1 | head` has its lines the rest go nowhere, whoever prints them, and the command keeps its status."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream and stream is getattr(sys, f"__{name}__") and not stream.isatty():
            pipe = io.BufferedWriter(_ForgivingPipe(stream.fileno(), "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(pipe, stream.encoding, stream.errors, line_buffering=True))


class Console(logging.Handler):
    """Made before a command diverts sys.stdout, so that nothing a user's model prints can get among the results.

    With `as_json` it shows no lines or tables, and without it no JSON. A `transcript`, if it is given one, gets the
    results and warnings, each with its channel.
    """

    def __init__(self, quiet: bool, as_json: bool):
        super().__init__()
        self.stdout = sys.stdout
        # Under torchrun, the first process speaks for all.
        self.silent = "LOCAL_RANK" in os.environ and os.environ.get("RANK", "0") != "0"
        self.quiet = quiet or self.silent
        self.as_json = as_json
        self.transcript: list[tuple[str, str]] | None = None
        log.handlers = [self]
        log.propagate = False
        log.setLevel(logging.ERROR if self.silent else logging.WARNING if quiet else logging.INFO)
        set_tracker(None if self.quiet else _bar if _is_terminal(sys.stderr) else _lines)

    @property
    def reader_left(self) -> bool:
        pipe = getattr(getattr(self.stdout, "buffer", None), "raw", None)
        return isinstance(pipe, _ForgivingPipe) and pipe.reader_left

    def note(self, channel: str, text: str) -> None:
        if self.transcript is not None:
            self.transcript.append((channel, text))

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self.note(record.levelname, record.getMessage())
        label = {logging.WARNING: "Warning: ", logging.ERROR: "Error: "}.get(record.levelno, "")
        if label and _is_terminal(sys.stderr) and "NO_COLOR" not in os.environ:
            label = f"\x1b[1;{33 if record.levelno == logging.WARNING else 31}m{label}\x1b[0m"
        print(label + "\n".join(map(printable, record.getMessage().split("\n"))), file=sys.stderr, flush=True)

    def json(self, result: Json, with_ledger: bool = True) -> None:
        if self.as_json:
            self.raw(json.dumps(result | ledger_json() if with_ledger else result, allow_nan=False) + "\n")

    def raw(self, text: str) -> None:
        self.note("stdout", text)
        encoding = self.stdout.encoding or "utf-8"
        self.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
        self.stdout.flush()

    def line(self, *lines: str) -> None:
        if not self.as_json:
            self.raw("".join(f"{printable(line)}\n" for line in lines))

    def paragraph(self, text: str) -> None:
        width = min(shutil.get_terminal_size().columns, WIDEST)
        self.line("", *textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False))

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        if self.as_json:
            return
        import rich.console
        from rich.box import SIMPLE_HEAD
        from rich.table import Column, Table
        from rich.text import Text

        table = Table(*(Column(heading, overflow="fold") for heading in headings), box=SIMPLE_HEAD, pad_edge=False)
        for row in rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        terminal = _is_terminal(self.stdout)
        renderer = rich.console.Console(file=self.stdout, force_terminal=terminal, width=None if terminal else 200)
        with renderer.capture() as capture:
            renderer.print(table)
        self.raw("".join(f"{line.rstrip()}\n" for line in capture.get().splitlines()))

    def suggest(self, *words: object) -> None:
        log.info(f"Next: {command_line(words)}")


def _is_terminal(stream: Any) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def _bar(steps: Iterable[Any], description: str, total: int) -> Iterable[Any]:
    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)
    return rich.progress.track(steps, description, total, console=console, transient=True, refresh_per_second=4)


def _lines(steps: Iterable[Any], description: str, total: int) -> Iterator[Any]:
    started = time.monotonic()
    shown = started
    for done, step in enumerate(steps, 1):
        yield step
        now = time.monotonic()
        if now - shown > PROGRESS_LINE_SECONDS and done < total:
            shown = now
            minutes, seconds = divmod(round((now - started) * (total - done) / done), 60)
            log.info(f"{description}: {done / total:.0%}, {minutes}:{seconds:02} left")
