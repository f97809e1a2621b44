"""A repeated check gives its stored outcome only while nothing that it read has changed."""

import functools
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from colours import QUICK, photo, save, write_model, write_photos

from flint_cli.cli import replay, watching
from flint_cli.cli.session import Session
from flint_cli.cli.watching import SYSTEM, Inputs, are_unchanged

COMMAND = ["check", "--model", "net.py:build", "--weights", "best.pt", "--data", "data", "--no-names", *QUICK]
COMMAND += ["--review", "review.yaml", "--require", "accuracy>=0.99", "--json", "--out", "run"]
SIDE_EFFECTS = """
import tempfile
SETTING = open("setting.txt", "r+").read()
tempfile.TemporaryFile(dir=".").close()
"""


def process(*more):
    return subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "flint_cli", *COMMAND, *more], capture_output=True, text=True
    )


def rewrite(name, change):
    """As a careful copy would, keeping the file's times."""
    path = Path(name)
    times = path.stat()
    path.write_bytes(change(path.read_bytes()))
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))


def test_a_repeated_check_is_replayed_without_torch_until_an_input_changes():
    write_photos()
    torch.save(write_model().state_dict(), "best.pt")
    Path("net.py").write_text(Path("net.py").read_text() + SIDE_EFFECTS)
    Path("setting.txt").write_text("1")
    Path("review.yaml").write_text("decisions: []")
    first = process("--summary", "first.md")
    second = process("--summary", "second.md")
    assert (first.returncode, second.returncode, second.stdout) == (3, 3, first.stdout), second.stderr[-500:]
    assert (" torch\n" in first.stderr, " torch\n" in second.stderr) == (True, False)
    assert "Not met: accuracy>=0.99" in second.stderr
    assert Path("second.md").read_text() == Path("first.md").read_text()

    (stored,) = Path("cache/checks").iterdir()
    inputs = json.loads(stored.read_text())["inputs"]
    changes = {
        name: lambda name=name: rewrite(name, lambda content: content[:-1] + b"#")
        for name in (
            "best.pt",
            "net.py",
            "setting.txt",
            "review.yaml",
            "data/test/lime/61.png",
            "data/train/plum/2.png",
        )
    }
    changes["data/test/plum"] = lambda: save("data/test/plum/new.png", photo(2, 500))
    changes["data/test"] = lambda: shutil.move("data/test/apple", "data/test/pear")
    changes["run"] = Path("run/report.html").unlink
    for name, change in changes.items():
        own = {
            look: {path: state for path, state in paths.items() if Path(path).absolute() == Path(name).absolute()}
            for look, paths in inputs.items()
        }
        assert are_unchanged(own), name
        change()
        assert not are_unchanged(own), name


def test_other_flags_versions_helpers_or_links_are_another_command(monkeypatch):
    key = functools.partial(replay._key, is_terminal=False)
    Path("current").symlink_to("monday")
    flags = {"data": Path("current"), "require": ["accuracy>=0.9"], "summary": Path("a.md")}
    keys = [key(flags), key(flags | {"require": ["accuracy>=0.99"]})]
    assert key(flags | {"summary": Path("b.md")}) == keys[0]
    monkeypatch.setattr(replay.flint_cli, "__version__", "9.0.0")
    keys.append(key(flags))
    monkeypatch.setattr(replay.hub, "cached_model", lambda name: Path("elsewhere"))
    keys.append(key(flags))
    Path("current").unlink()
    Path("current").symlink_to("tuesday")
    assert len({*keys, key(flags)}) == 5


@pytest.mark.parametrize(("bias", "is_same"), [("0.0", True), ("1.0", False)])
def test_weights_that_code_fetches_by_itself_are_asked_for_again(monkeypatch, bias, is_same):
    write_model()
    fetching = "import os; net = Net(); net.out.bias.data += float(os.environ['BIAS']); return net"
    Path("net.py").write_text(Path("net.py").read_text().replace("return Net()", fetching))
    monkeypatch.setenv("BIAS", "0")
    fields = {"inputs": {}, "status": 0, "transcript": []}
    Path("stored.json").write_text(json.dumps(fields | {"builders": {"net.py:build": replay._built("net.py:build")}}))
    monkeypatch.setenv("BIAS", bias)
    assert bool(replay._current(Path("stored.json"))) == is_same == Path("stored.json").exists()


def test_no_outcome_is_stored_once_the_users_code_has_run_unwatched(monkeypatch):
    """Asking a function for its weights loads torch, and leaves its helpers' files read."""
    monkeypatch.setattr(replay, "_may_replay", lambda flags: True)
    worked = []
    replay.replayed(worked.append)(Session())
    assert len(worked) == 1
    assert not Path("cache/checks").exists()


def watched(read, outputs=()):
    inputs = Inputs()
    with inputs.watching():
        read()
    return inputs.finished([Path(folder) for folder in outputs])


@pytest.mark.parametrize("before", [None, "128"])
def test_a_variable_that_was_read_is_an_input(monkeypatch, before):
    if before:
        monkeypatch.setenv("CROP", before)
    states = {"variable": watched(lambda: os.getenv("CROP"))["variable"]}
    monkeypatch.setenv("STEP_OF_THE_JOB", "2")
    assert are_unchanged(states)
    monkeypatch.setenv("CROP", "224")
    assert not are_unchanged(states)


def states_here(read, outputs=()):
    """Those of this test's folder."""
    return {
        look: {path: state for path, state in paths.items() if Path(path).absolute().is_relative_to(Path.cwd())}
        for look, paths in watched(read, outputs).items()
    }


def test_an_image_that_was_looked_for_in_vain_is_an_input():
    states = states_here(Path("late/1.png").is_file)
    assert are_unchanged(states)
    save("late/1.png", photo(0, 0))
    assert not are_unchanged(states)


@pytest.mark.parametrize("image", ["cache/data/1.png", "cache/images/1.png", "out/1.png"])
def test_images_count_beside_a_broken_link_in_the_cache_or_among_the_results(image):
    save(image, photo(0, 0))
    Path(image).with_name("latest.pt").symlink_to("gone.pt")
    states = states_here(Path(image).read_bytes, ["out"])
    assert are_unchanged(states)
    save(Path(image).with_name("2.png"), photo(0, 1))
    assert not are_unchanged(states)


def test_data_in_shared_memory_are_watched_but_pipes_are_not():
    assert [bool(SYSTEM.match(path)) for path in ("/dev/shm/photos/1.png", "/dev/fd/63")] == [False, True]


def test_a_file_among_the_results_that_is_edited_during_the_check_does_not_pass_for_read():
    Path("out").mkdir()
    Path("out/review.yaml").write_text("decisions: [1]")
    inputs = Inputs()
    with inputs.watching():
        Path("out/review.yaml").read_text()
        Path("out/report.html").write_text("")
    Path("out/review.yaml").write_text("decisions: []")
    assert not are_unchanged(inputs.finished([Path("out")]))


def test_code_that_is_edited_during_the_check_leaves_no_outcome(monkeypatch):
    inputs = Inputs()
    time.sleep(0.02)  # A file's clock ticks coarsely.
    Path("helper.py").write_text("")
    monkeypatch.setitem(sys.modules, "helper", SimpleNamespace(__file__=str(Path("helper.py").absolute())))
    inputs.finished([])
    assert not inputs.complete


def test_a_check_that_used_the_network_leaves_no_outcome():
    inputs = Inputs()
    with inputs.watching():
        sys.audit("socket.connect", None, "between-workers")
        assert inputs.complete
        sys.audit("socket.connect", None, ("registry.invalid", 443))
    assert not inputs.complete


def test_a_package_that_is_installed_again_under_its_version_has_changed(monkeypatch):
    record = Path("site/mynet-1.0.dist-info/RECORD").absolute()
    record.parent.mkdir(parents=True)
    record.write_text("mynet.py,old")
    monkeypatch.setattr(watching, "LIBRARIES", {*watching.LIBRARIES, str(record.parent.parent)})
    states = states_here(lambda: None)
    assert are_unchanged(states)
    record.write_text("mynet.py,newer")
    assert not are_unchanged(states)
