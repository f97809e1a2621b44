"""A Python file of the user's, named as `FILE.py:NAME`: running it, and telling when it has changed."""

import ast
import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from flint_cli.support.errors import InputError, suggestion
from flint_cli.support.files import text_digest

# The digest of each file when this process last ran it.
_RUN: dict[str, str] = {}


def load_object(name: str, trusted: bool, flag: str) -> Any:
    """Run the file, and return what it calls NAME. `flag` is how a user types such a name."""
    file, _, attribute = name.rpartition(":")
    path = Path(file)
    kind = flag.lstrip("-")
    if not trusted:
        raise InputError(
            f"This would run Python code from {path}, named by a run or a recipe. If you trust it, pass "
            f"--trust-code or set FLINT_TRUST_CODE=1, or name it yourself with {flag} FILE.py:FUNCTION."
        )
    if not path.is_file():
        raise InputError(f"There is no {kind} file at {path}. If it has moved, pass {flag} FILE.py:{attribute}.")
    spec = importlib.util.spec_from_file_location(f"flint_{kind}_{path.stem}", path)
    assert spec
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    # As when the file is run as a script, it can import its neighbours; last, so they shadow no library.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    _forget_changed(path)
    with user_errors(name), ExitStack() as restore:
        restore.callback(setattr, sys, "dont_write_bytecode", sys.dont_write_bytecode)
        sys.dont_write_bytecode = True
        # From the source, since Python's cached bytecode misses an edit within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    if not callable(getattr(module, attribute, None)):
        callables = [key for key, value in vars(module).items() if callable(value)]
        raise InputError(f"{path} has no function '{attribute}'. {suggestion(attribute, callables)}")
    return getattr(module, attribute)


def was_run(name: str) -> bool:
    """Whether this process has run the file."""
    return name.rpartition(":")[0] in _RUN


def _forget_changed(file: Path) -> None:
    """Python imports a module once, so in a notebook an edited neighbour of `file` would go on as it was."""
    now = {str(path): text_digest(path) for path in _files_of(file)}
    changed = {path for path, digest in now.items() if _RUN.get(path, digest) != digest}
    _RUN.update(now)
    for name, module in list(sys.modules.items()) if changed else ():
        if isinstance(module, ModuleType) and vars(module).get("__file__") in changed:
            del sys.modules[name]


@contextmanager
def user_errors(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{name} raised {type(error).__name__}: {error}") from error


def code_digests(name: str) -> dict[str, str]:
    """Digests of the file, and of the files beside or below it that it imports, by name. None of them is run."""
    file = Path(name.rpartition(":")[0])
    return {Path(os.path.relpath(path, file.parent)).as_posix(): text_digest(path) for path in _files_of(file)}


def _files_of(file: Path) -> list[Path]:
    found: set[Path] = set()
    waiting = [file]
    while waiting:
        path = waiting.pop()
        if path not in found and path.is_file():
            found.add(path)
            waiting += _imported_files(path, file.parent)
    return sorted(found)


def _imported_files(path: Path, root: Path) -> Iterator[Path]:
    """Every file under `root` that an import in `path` could mean."""
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except (SyntaxError, ValueError):
        return  # Running the file will say so.
    for node in nodes:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        level = getattr(node, "level", 0)
        for alias in node.names:
            place = Path(os.path.normpath(path.joinpath(*[".."] * level))) if level else root
            for word in filter(None, f"{getattr(node, 'module', None) or ''}.{alias.name}".split(".")):
                place /= word
                yield from (place.with_name(f"{word}.py"), place / "__init__.py")
