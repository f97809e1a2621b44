"""Downloads need the user's word, and commands suit the user's shell."""

import errno
import io
import sys

import pytest

from flint_cli.cli.console import _ForgivingPipe
from flint_cli.support.hub import Unavailable, allowing_downloads, download_model
from flint_cli.support.text import command_line

NAMER = "google/siglip-base-patch16-224"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def contacts(monkeypatch):
    """The models that the hub was asked about. It is a mock that has none."""
    hub = pytest.importorskip("huggingface_hub")
    asked = []

    def model_info(self, name, **_):
        asked.append(name)
        raise OSError("no such model")

    monkeypatch.setattr(hub.HfApi, "model_info", model_info)
    monkeypatch.delenv("FLINT_DOWNLOAD", raising=False)
    return asked


def test_nothing_is_contacted_unasked(contacts):
    with pytest.raises(Unavailable, match="816 MB, and needs --download"):
        download_model(NAMER, "suggest names")
    assert contacts == []


@pytest.mark.parametrize(("flag", "variable"), [(True, "0"), (False, "1")])
def test_the_flag_or_the_variable_allows_it(contacts, monkeypatch, flag, variable):
    monkeypatch.setenv("FLINT_DOWNLOAD", variable)
    with allowing_downloads(flag), pytest.raises(Unavailable, match="no such model"):
        download_model(NAMER, "suggest names")
    assert contacts == [NAMER]


@pytest.mark.parametrize(("answer", "count"), [("y\n", 2), ("\n", 0)])
def test_a_terminal_is_asked_once(contacts, monkeypatch, answer, count):
    monkeypatch.setattr(sys, "stdin", Terminal(answer))
    monkeypatch.setattr(sys, "stderr", Terminal())
    with allowing_downloads(False):
        for _ in range(2):
            with pytest.raises(Unavailable):
                download_model(NAMER, "suggest names")
    assert sys.stderr.getvalue().count(f"To suggest names, flint needs {NAMER} (816 MB)") == 1
    assert len(contacts) == count


@pytest.mark.parametrize(
    ("platform", "expected"),
    [
        ("linux", r"flint 'C:\my runs\' 'D:\a' 'effect<=0.1'"),
        ("win32", r'flint "C:\my runs\\" D:\a "effect<=0.1"'),
    ],
)
def test_commands_are_quoted_for_the_platform(monkeypatch, platform, expected):
    monkeypatch.setattr(sys, "platform", platform)
    assert command_line(["flint", "C:\\my runs\\", "D:\\a", "effect<=0.1"]) == expected


def test_a_pipe_that_windows_closed_is_forgiven(tmp_path):
    class Closed(io.FileIO):
        def write(self, content):
            raise OSError(errno.EINVAL, "Invalid argument")

    class Pipe(_ForgivingPipe, Closed):
        pass

    with Pipe(tmp_path / "out", "w") as pipe:
        assert (pipe.write(b"four"), pipe.reader_left) == (4, True)
