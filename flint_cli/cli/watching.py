"""Noting every file, folder and variable that a command reads, to tell later whether any has changed.

Python's audit events report most of them, so what a user's own code reads counts too.
"""

import os
import re
import site
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from flint_cli.config.paths import MODEL_SUFFIXES, PATH_EVENT
from flint_cli.support.files import cache_folder, digest, value_digest

# The records of what was installed in these folders stand for all that is in them.
LIBRARIES = {*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), site.getusersitepackages()}
LIBRARIES |= {folder for folder in site.getsitepackages() if folder.endswith("-packages")}
# People keep data in /dev/shm.
SYSTEM = re.compile(r"/(proc|sys|dev(?!/shm))/")
LOOK_AFTER = {"os.listdir": "names", "os.scandir": "names", "missing": "exists", PATH_EVENT: "status"}
EVENTS = {*LOOK_AFTER, "open", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "tempfile.mkdtemp"}

# For each way of looking, each path's state.
States = dict[str, dict[str, str | None]]


def _status(path: Path) -> object:
    """What any writing changes. A copy can keep a file's modification time, but not its change time."""
    with suppress(OSError):
        if path.is_dir():
            return os.path.realpath(path)
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


def _names(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.iterdir() if not path.name.startswith((".", "__pycache__")))


def _neighbours(pattern: Path) -> object:
    """The files of a `FOLDER/*.SUFFIX`, and any weights among them, which native code reads with no event."""
    names = _names(pattern.parent)
    weights = [_status(pattern.with_name(name)) for name in names if name.endswith((*MODEL_SUFFIXES, ".data"))]
    return weights, [name for name in names if Path(name).suffix == pattern.suffix]


def _installed(folder: Path) -> object:
    """A package that is installed again under the same version gets a new record."""
    return [(name, name.endswith(".dist-info") and _status(folder / name / "RECORD")) for name in _names(folder)]


LOOKS: dict[str, Callable[[Path], object]] = {
    "status": _status,
    "names": _names,
    "neighbours": _neighbours,
    "installed": _installed,
    "tree": lambda folder: [(str(path), _status(path)) for path in sorted(folder.rglob("*"))],
    "content": digest,
    "exists": os.path.exists,
    "variable": lambda name: os.environ.get(str(name)),
}


def state(look: str, path: str) -> str | None:
    with suppress(OSError):
        return value_digest(LOOKS[look](Path(path)))
    return None


def are_unchanged(states: States) -> bool:
    return all(state(look, path) == earlier for look, paths in states.items() for path, earlier in paths.items())


class Inputs:
    """Each state is that of the first sight, so a file that changes while the command runs does not pass for read.

    They are not `complete` if it read from the network, or if code changed while it ran.
    """

    def __init__(self) -> None:
        self.states: States = {look: {} for look in LOOKS}
        self.read: set[str] = set()
        self.complete = True
        self._started = time.time()
        self._environment = dict(os.environ)
        self._changed: set[str] = set()
        self._ignored = tuple(f"{folder}{os.sep}" for folder in LIBRARIES)
        self._vectors = [cache_folder().absolute() / name for name in ("images", "phrases")]
        self._is_watching = False
        self._thread = threading.local()

    @contextmanager
    def watching(self) -> Iterator[None]:
        for folder in LIBRARIES:
            self.note("installed", folder)
        environment = type(os.environ)
        stat = os.stat
        variable = environment.__getitem__

        # Python has no event for reading a variable, nor for looking for a file in vain.
        def noting_variable(variables: Any, name: Any) -> Any:
            self.states["variable"][os.fsdecode(name)] = value_digest(self._environment.get(os.fsdecode(name)))
            return variable(variables, name)

        def noting_stat(path: Any, **options: Any) -> os.stat_result:
            try:
                return stat(path, **options)
            except FileNotFoundError:
                self._hear("missing", (path,))
                raise

        self._is_watching = True
        sys.addaudithook(self._hear)
        os.stat = noting_stat
        environment.__getitem__ = noting_variable  # type: ignore[method-assign]
        try:
            yield
        finally:
            self._is_watching = False  # A hook cannot be removed.
            os.stat = stat
            environment.__getitem__ = variable  # type: ignore[method-assign]

    def note(self, look: str, path: str) -> None:
        if path not in self.states[look]:
            self._thread.is_looking = True  # Looking raises events of its own.
            self.states[look][path] = state(look, path)
            self._thread.is_looking = False

    def finished(self, outputs: list[Path]) -> States:
        """The states, with the content of what was read. What the command changed in `outputs` counts as it left it."""
        for module in list(sys.modules.values()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and Path(file).is_absolute() and not self._is_ignored(file):
                self._note_read(file)
                self.complete &= not Path(file).exists() or Path(file).stat().st_ctime < self._started
        own = tuple(f"{place}{os.sep}" for folder in outputs for place in (folder.absolute(), folder.resolve()))
        changed = set(map(os.path.realpath, self._changed))
        changed |= {str(Path(path).parent) for path in changed}

        def is_input(look: str, path: str) -> bool:
            if look in ("variable", "installed"):
                return True
            may_change = look == "exists" or f"{path}{os.sep}".startswith(own)
            place = Path(path).parent if look == "neighbours" else path
            return not (self._is_ignored(path) or (may_change and os.path.realpath(place) in changed))

        for path in self.read:
            if not path.startswith(own):
                self.note("content", path)
        states = {
            look: {path: found for path, found in paths.items() if is_input(look, path)}
            for look, paths in self.states.items()
        }
        return states | {"tree": {str(folder): state("tree", str(folder)) for folder in outputs}}

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._is_watching:
            return
        if event == "socket.connect":
            self.complete &= not isinstance(arguments[1], tuple)  # Others join the processes of this machine.
        if event not in EVENTS:
            return
        named = arguments[1] if event == "os.rename" else arguments[0]
        if isinstance(named, int) or getattr(self._thread, "is_looking", False):
            return
        path = str(Path(os.fsdecode(named or ".")).absolute())
        if self._is_ignored(path) or "importlib" in sys._getframe(1).f_globals.get("__name__", ""):
            return
        if event == "tempfile.mkdtemp":
            self._ignored += (f"{path}{os.sep}",)
        elif event in LOOK_AFTER:
            self.note(LOOK_AFTER[event], path)
        elif event == "open" and not arguments[2] & (os.O_WRONLY | os.O_CREAT):
            self._note_read(path)
        else:
            self._changed.add(path)

    def _is_ignored(self, path: str) -> bool:
        """The helper models' vectors follow from the images, and other commands add to them."""
        is_vectors = ".safetensors" in path and Path(path).parent in self._vectors
        return is_vectors or f"{path}{os.sep}".startswith(self._ignored) or bool(SYSTEM.match(f"{path}/"))

    def _note_read(self, path: str) -> None:
        if path not in self._changed and not Path(path).is_dir():
            self.read.add(path)
            self.note("status", path)
            self.note("neighbours", str(Path(path).with_name(f"*{Path(path).suffix}")))
