import shutil
from pathlib import Path

import pytest
from conftest import flint, write_shapes

import flint_cli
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


def test_a_gate_on_a_carried_name_counts_patients_and_not_their_images(run, old, shapes, tmp_path):
    paths = sorted(write_shapes(tmp_path / "new", 30, seed=3).glob("*/*.png"))
    flint("name", "--from", old, "--run", run)

    def gate(patients):
        rows = [f"{path},{path.parent.name},p{number % patients},test" for number, path in enumerate(paths)]
        rows += [f"{path},{path.parent.name},other,train" for path in shapes.glob("train/*/000.png")]
        Path(f"{patients}.csv").write_text("\n".join(["image,label,patient,split", *rows]))
        opened = flint_cli.open_run(run, device="cpu")
        opened.recipe.data.columns.group = "patient"
        return flint_cli.audit(opened, f"{patients}.csv", require="flip[edge]<=1", pairs=False, trials=30).gates[0]

    many, one = gate(90), gate(1)
    assert many.met and "its stored regions" in many.note
    assert (one.met, one.value) == (False, None)
