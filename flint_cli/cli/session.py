"""The frame around every command: its streams, its run, and how failures become exit statuses."""

import errno
import functools
import inspect
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import typer

import flint_cli
from flint_cli.cli.console import Console
from flint_cli.config.recipe_files import parse_overrides
from flint_cli.output.summary import GATE_HEADINGS, gate_rows, junit_text, write_junit
from flint_cli.run.folders import Interrupted, NotRankZero, find_run
from flint_cli.support.errors import InputError, WorkError
from flint_cli.support.files import Json
from flint_cli.support.hub import allowing_downloads
from flint_cli.support.ledger import keeping_ledger, ledger_lines
from flint_cli.support.progress import log
from flint_cli.support.text import command_line

if TYPE_CHECKING:
    from flint_cli.output.base import Output
    from flint_cli.output.cards import CardOutput
    from flint_cli.run.run import Run

Work = Callable[..., None]
FAILED = 1
BAD_INPUT = 2
NOT_MET = 3
INTERRUPTED = 130
OUT_OF_MEMORY = (
    "Out of memory. Set FLINT_INFERENCE_BATCH to a few images, or try another --device. "
    "In training, lower data.memory_mb or train.cache_mb and --resume, "
    "or start a new run with a lower train.batch_size."
)


def command(*flags: inspect.Parameter) -> Callable[[Work], Work]:
    """Give a function these flags, and run it in a `Session`, which takes those that it has fields for.

    The function gets those that it names. The rest, if they have a value, are its `**keywords` for the API.
    """

    def declare(work: Work) -> Work:
        named = inspect.signature(work).parameters

        @functools.wraps(work)
        def framed(**given: Any) -> None:
            own = {field.name: given.pop(field.name) for field in fields(Session) if field.name in given}
            with Session(**own, is_gated=bool(given.get("require"))).running() as session:
                if given.get("settings"):
                    given["settings"] = parse_overrides(given["settings"])
                work(session, **{name: value for name, value in given.items() if name in named or value is not None})

        framed.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
        framed.__annotations__ = {flag.name: flag.annotation for flag in flags}
        return framed

    return declare


@dataclass(eq=False)
class Session(Console):
    """The flags that open a run, and say where its results go."""

    run: Path | None = None
    model: str | None = None
    trust_code: bool = False
    device: str = "cpu"
    download: bool = False
    out: Path | None = None
    force: bool = False
    summary: Path | None = None
    junit: Path | None = None
    as_json: bool = False
    quiet: bool = False
    is_gated: bool = False

    def __post_init__(self) -> None:
        super().__init__(self.quiet, self.as_json)

    @contextmanager
    def running(self) -> Iterator[Self]:
        # A scheduler's SIGTERM gets the same orderly stop as Ctrl-C.
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with redirect_stdout(sys.stderr), allowing_downloads(self.download), keeping_ledger():
                try:
                    yield self
                finally:
                    for line in ledger_lines():
                        log.info(line)
        except KeyboardInterrupt as interrupt:
            log.error(f"Interrupted. {interrupt}".strip())
            raise typer.Exit(INTERRUPTED) from None
        except Exception as error:
            if not (known := _diagnose(error)):
                raise
            log.error(known[1])
            raise typer.Exit(known[0]) from None
        finally:
            signal.signal(signal.SIGTERM, previous)

    def open_run(self, path: Path | None = None) -> "Run":
        folder = find_run(path or self.run, must_be_named=self.is_gated)
        from flint_cli.support.devices import tune_process

        tune_process()
        run = flint_cli.open_run(folder, model=self.model, device=self.device, trust_code=self.trust_code)
        log.info(f"Run: {folder}")
        return run

    @contextmanager
    def all_processes(self, divide_work: bool = True) -> Iterator[None]:
        """Join any other processes that torchrun started, and take this one's device. Only rank zero goes on after."""
        from flint_cli.support.devices import choose_device, tune_process
        from flint_cli.support.distributed import process_group, rank, wait_for_all
        from flint_cli.support.sharing import together

        tune_process()
        if "LOCAL_RANK" not in os.environ:
            yield
            return
        with process_group(choose_device(self.device)) as own, together(divide_work):
            self.device = str(own)
            with suppress(NotRankZero):
                yield
            if divide_work:
                wait_for_all()
            if rank() != 0:
                raise typer.Exit

    @contextmanager
    def training(self, resume: bool) -> Iterator[None]:
        """The same for work that chooses which of its steps to divide. An interrupt says how to resume."""
        with self.all_processes(divide_work=False):
            try:
                yield
            except Interrupted as interrupt:
                words = sys.argv[1:]
                if not self.out:
                    words += ["--out", str(interrupt.folder)]
                if not resume:
                    words.append("--resume")
                launcher = "the same torchrun options and -m flint_cli --" if "LOCAL_RANK" in os.environ else "flint"
                raise KeyboardInterrupt(f"Resume with: {launcher} {command_line(words)}") from None

    @property
    def run_keywords(self) -> Json:
        """What the API's functions that make a run take of the session."""
        return {name: getattr(self, name) for name in ("out", "force", "device", "trust_code")}

    def deliver(self, result: "Output", usual: str) -> Json:
        """Save the result's files, and print its JSON."""
        saved = result.deliver(self.out, usual, self.force)
        self.json(saved)
        return saved

    def write_page(self, flag: str, text: str) -> None:
        """Add to the file of `--summary`, or replace that of `--junit`."""
        self.note(flag, text)
        if flag == "junit":
            write_junit(getattr(self, flag), text)
            return
        with getattr(self, flag).open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)

    def finish_gated(self, result: Any, saved: Json) -> None:
        """Write the files for a CI's pages, show the JSON or the gates, and exit with NOT_MET if one failed."""
        from flint_cli.run.privacy import without_paths

        gates = result.gates
        if self.summary:
            self.write_page("summary", without_paths(result.markdown(), result.runs()))
        if self.junit:
            self.write_page("junit", without_paths(junit_text(gates), result.runs()))
        self.json(saved)
        if gates:
            self.table(GATE_HEADINGS, gate_rows(gates))
        if failed := [gate.require for gate in gates if not gate.met]:
            log.error(f"Not met: {'; '.join(failed)}")
            raise typer.Exit(NOT_MET)

    def finish_cards(self, result: "CardOutput", usual: str) -> None:
        """Save the result's files, show its cards, and then do as `finish_gated` does."""
        saved = result.deliver(self.out, usual, self.force)
        verdict = result.verdict()
        cards = result.cards(False)
        for card in cards if cards and cards[0].title == verdict.title else [verdict, *cards]:
            self.paragraph(" ".join([f"{card.title}.", *card.lines]))
            if card.table:
                self.table(card.table[0], card.table[1:])
        self.paragraph(f"Page: {saved['page']}")
        self.finish_gated(result, saved)


def _diagnose(error: Exception) -> tuple[int, str] | None:
    if isinstance(error, InputError | WorkError):
        return BAD_INPUT if isinstance(error, InputError) else FAILED, str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return FAILED, "The disk is full. Earlier files are intact: free some space and repeat (training: --resume)."
    if isinstance(error, OSError) and error.filename:
        return BAD_INPUT, f"Cannot use {error.filename2 or error.filename}: {error.strerror}. Check the path."
    if isinstance(error, RuntimeError) and str(error).startswith("Symlink loop"):
        return BAD_INPUT, f"{error}. Mend or remove that link."
    # torch reports a failed allocation on the CPU as a plain RuntimeError.
    if isinstance(error, MemoryError) or any(words in str(error) for words in ("out of memory", "allocate memory")):
        return FAILED, OUT_OF_MEMORY
    return None
