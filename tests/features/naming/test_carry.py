import shutil

import pytest
from conftest import flint

from flint_cli.support.tensor_files import read_tensors, write_tensors


@pytest.fixture
def old(trained):
    shutil.copytree(trained, "old")
    flint("name", 2, "edge", "--run", "old")
    return "old"


def names(run):
    return {entry["attribute"]: entry["name"] for entry in flint("name", "--run", run, "--json").json["names"]}


def test_carrying_again_replaces_the_old_match_and_keeps_other_names(run, old):
    flint("name", 2, "mine", "--run", run)
    flint("name", "--from", old, "--run", run)
    assert names(run) == {2: "mine + edge"}
    flint("name", 2, "", "--run", old)
    flint("name", 4, "edge", "--run", old)
    flint("name", "--from", old, "--run", run)
    assert names(run) == {2: "mine", 4: "edge"}


def test_a_dead_attribute_wins_no_name(run, old):
    scan = read_tensors(run / "scan.safetensors")
    scan["top_values"][:, 2] = 0
    write_tensors(run / "scan.safetensors", scan)
    flint("name", "--from", old, "--run", run)
    assert 2 not in names(run)
