"""What a command was pointed at, and how much of it was used. Readers write here, and the command line shows it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from flint_cli.support.files import Json

EXAMPLES = 3


class _Account(NamedTuple):
    """Of the things `used`, those that are `images` may be struck later."""

    used: int
    images: list[Path]
    unused: dict[str, list[object]]


@dataclass
class _Ledger:
    accounts: dict[tuple[Path, str], _Account] = field(default_factory=dict)
    struck: dict[Path, str] = field(default_factory=dict)


_ledger: ContextVar[_Ledger | None] = ContextVar("ledger", default=None)


@contextmanager
def keeping_ledger() -> Iterator[None]:
    """Collect what is accounted for in here. Inside another such block, it adds to that one's ledger."""
    token = _ledger.set(_ledger.get() or _Ledger())
    try:
        yield
    finally:
        _ledger.reset(token)


def account(source: Path, kind: str, used: int | list[Path], unused: Mapping[str, Iterable[object]]) -> None:
    """Note what was `used` of a `kind` of thing in `source`, such as its rows, and the others under their reasons.

    Of several readings of one source, the fullest stands.
    """
    if ledger := _ledger.get():
        count, images = (used, []) if isinstance(used, int) else (len(used), used)
        key = (source.absolute(), kind)
        if key not in ledger.accounts or count >= ledger.accounts[key].used:
            ledger.accounts[key] = _Account(count, images, {why: list(things) for why, things in unused.items()})


def strike(reason: str, images: Iterable[Path]) -> None:
    """Take back images that were accounted for as used."""
    if ledger := _ledger.get():
        ledger.struck |= dict.fromkeys(images, reason)


def ledger_json() -> Json:
    """The key `ledger` for a command's JSON, or nothing if it read no data. It holds no whole paths."""
    ledger = _ledger.get() or _Ledger()
    entries = [_entry(source, kind, one, ledger.struck) for (source, kind), one in ledger.accounts.items()]
    return {"ledger": entries} if entries else {}


def ledger_lines() -> list[str]:
    return [_sentence(entry) for entry in ledger_json().get("ledger", [])]


def _entry(source: Path, kind: str, one: _Account, struck: dict[Path, str]) -> Json:
    lost: dict[str, list[object]] = defaultdict(list)
    for image in filter(struck.__contains__, one.images):
        lost[struck[image]].append(image)
    skipped = [
        {"reason": reason, "count": len(things), "examples": list(map(_short, things[:EXAMPLES]))}
        for reason, things in {**one.unused, **lost}.items()
        if things
    ]
    total = one.used + sum(map(len, one.unused.values()))
    used = one.used - sum(map(len, lost.values()))
    return {"source": source.name, "kind": kind, "total": total, "used": used, "skipped": skipped}


def _sentence(entry: Json) -> str:
    sentence = f"Read {entry['used']:,} of {entry['total']:,} {entry['kind']} in {entry['source']}"
    for one in entry["skipped"]:
        more = ", …" if one["count"] > EXAMPLES else ""
        sentence += f"; {one['count']:,} {one['reason']} ({', '.join(one['examples'])}{more})"
    return f"{sentence}."


def _short(thing: object) -> str:
    return thing.name if isinstance(thing, Path) else str(thing)
