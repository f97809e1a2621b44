"""Repair and compare, on images whose shortcut is known."""

import csv
import json
import runpy
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import flint, sets
from PIL import Image
from safetensors.torch import load_file

import flint_cli
from flint_cli.classifiers.sources.own_models import build_builtin
from flint_cli.config.data import Data
from flint_cli.data.sources import read_source
from flint_cli.features.repair.tuning.tuner import Tuner, _typical_size
from flint_cli.run.repair import read_repair

CLASSES = ["sandal", "sneaker", "trouser"]
SIDE = 28
STAGES = [[8], [12], [16]]
MARK = 255 * (np.indices((5, 5)).sum(0) % 2)
QUICK = {"train.min_steps": 40, "train.min_images": 0, "train.epochs": 1}
QUICKLY = sets(*(f"{key}={value}" for key, value in QUICK.items()))


@cache
def demo():
    return read_source(Data(dataset="demo")).train


def clothes(kind, count, start, marked=False):
    """Some of the demo's images (count, SIDE, SIDE) of one of CLASSES."""
    pixels = demo().images[demo().labels == (5, 7, 1)[kind]][start : start + count, :, :, 0]
    if marked:
        pixels[:, 1:6, 1:6] = MARK
    return pixels


@pytest.fixture(scope="module")
def tainted(tmp_path_factory, recipe):
    """A jointly trained run. Every sneaker has the mark, so weights alone could not mend it."""
    root = tmp_path_factory.mktemp("repair")
    for split, start, count in (("train", 0, 100), ("test", 100, 50)):
        for kind, name in enumerate(CLASSES):
            (root / "data" / split / name).mkdir(parents=True)
            for number, pixels in enumerate(clothes(kind, count, start, name == "sneaker")):
                Image.fromarray(pixels).save(root / "data" / split / name / f"{number:03}.png")
    settings = sets(f"model.stages={STAGES}", "interpreter.attributes=9", "train.min_steps=150")
    flint("train", "--recipe", recipe, "--data", root / "data", *settings, "--out", root / "old", "--device", "cpu")
    found = flint("audit", "--run", root / "old", "--no-pairs", "--json").json["findings"][0]
    assert (found["class"], found["kind"]) == ("sneaker", "mark")
    flint("name", found["attributes"][0], "stamp", "--run", root / "old")
    return root / "old"


@pytest.fixture(scope="module")
def repaired(tainted):
    """The repaired run, what the command printed, and the old run's files as they were before."""
    files = contents(tainted)
    folder = tainted.with_name("new")
    return folder, flint("repair", "--run", tainted, "--auto", "--out", folder, *QUICKLY, "--json"), files


def write_clothes(folder, count):
    """Fresh images, none with the mark."""
    for kind, name in enumerate(CLASSES):
        Path(folder, name).mkdir(parents=True, exist_ok=True)
        for number, pixels in enumerate(clothes(kind, count, 200), 200):
            Image.fromarray(pixels).save(f"{folder}/{name}/{number}.png")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def plain_net(state):
    net = build_builtin("convnet", STAGES, (1, SIDE, SIDE), 3)
    net.load_state_dict(state, strict=True)
    return net.eval()


def old_state(run):
    state = load_file(run / "model.safetensors")
    return {key.removeprefix("predictor.net."): value for key, value in state.items() if "predictor.net." in key}


def answers(state, run, kinds, marked):
    """The net's classes for fresh images, with none of flint's code between."""
    steps = json.loads((run / "run.json").read_text())["preprocessing"]
    pixels = torch.tensor(np.concatenate([clothes(kind, 50, 200, marked) for kind in kinds]))[:, None] / 255
    return plain_net(state)((pixels - steps["mean"][0]) / steps["std"][0]).argmax(1)


def test_the_weights_load_strictly_and_no_longer_heed_the_mark(tainted, repaired):
    folder, _, files = repaired
    before = old_state(tainted)
    after = load_file(folder / "weights.safetensors")
    assert {key: (v.shape, v.dtype) for key, v in after.items()} == {k: (v.shape, v.dtype) for k, v in before.items()}
    assert (answers(before, tainted, [0, 2], marked=True) == 1).float().mean() > 0.3
    assert (answers(after, tainted, [0, 2], marked=True) == 1).float().mean() <= 0.15
    assert (answers(after, tainted, [1], marked=False) == 1).float().mean() >= 0.7
    assert all(torch.equal(value, after[key]) for key, value in old_state(folder).items())
    assert contents(tainted) == files


def test_the_folder_is_a_run_with_the_names_and_the_proof(tainted, repaired):
    folder, outcome, _ = repaired
    record = read_repair(folder)
    assert "stamp" in outcome.err
    assert outcome.json["helped"] is record.helped is True
    assert record.effects[0].ruling == "cleared"
    assert (record.chosen_on, any("no images that the original was not" in note for note in record.notes)) == (0, True)
    assert record.original == str(tainted)
    assert record.after.effect.interval[1] < record.before.effect.interval[0]
    assert record.after.accuracy.value == flint("evaluate", "--run", folder, "--json").json["accuracy"]
    assert read_repair(tainted) is None
    assert flint("audit", "--run", folder, "--no-pairs", "--require", "effect[stamp]<=0.1", "--json").json["gates"]


def test_nothing_found_changes_nothing(repaired):
    outcome = flint("repair", "--run", repaired[0], "--auto", "--out", "again")
    assert "nothing was changed" in outcome.out
    assert not Path("again").exists()


def test_a_repair_that_did_not_help_says_so_first(tainted):
    flags = ("--attribute", "stamp", "--steps", 2, "--rate", 1e-9, "--out", "idle")
    outcome = flint("repair", "--run", tainted, *flags, *QUICKLY, status=3)
    assert outcome.out.startswith("The repair did not help")
    assert read_repair(Path("idle")).helped is False


def test_a_resumed_repair_gives_the_same_weights(tainted, repaired, monkeypatch):
    command = ("repair", "--run", tainted, "--auto", "--out", "broken", *QUICKLY)
    step = Tuner._step

    def interrupted(self, number):
        if number == 210:
            raise KeyboardInterrupt
        step(self, number)

    with monkeypatch.context() as patch:
        patch.setattr(Tuner, "_step", interrupted)
        assert "--resume" in flint(*command, status=130).err
    assert "Add --resume" in flint(*command, status=2).err
    assert "the tuning changed" in flint(*command, "--resume", "--seed", 1, status=2).err
    assert "Resuming after round 2" in flint(*command, "--resume").err
    assert Path("broken/weights.safetensors").read_bytes() == (repaired[0] / "weights.safetensors").read_bytes()
    assert "already finished" in flint(*command, "--resume").err


def test_two_processes_make_one_repair(tainted):
    launch = (sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2", "-m", "flint_cli")
    flags = ("--run", str(tainted), "--auto", "--out", "both", "--device", "cpu", "--json")
    done = subprocess.run([*launch, "--", "repair", *flags, *QUICKLY], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["helped"]


def test_the_last_layer_method_changes_that_layer_alone_and_keeps_the_models_types(tainted):
    state = {key: value.half() if value.is_floating_point() else value for key, value in old_state(tainted).items()}
    run = flint_cli.open_run(tainted, model=plain_net(state).half(), device="cpu")
    result = flint_cli.repair(run, attributes="stamp", method="last-layer", out="quick", settings=QUICK)
    after = load_file(result.to_dict()["weights"])
    assert {key: value.dtype for key, value in after.items()} == {key: value.dtype for key, value in state.items()}
    assert {key for key in state if not torch.equal(state[key], after[key])} == {"output.weight", "output.bias"}
    assert result.record.effects[0].fell


def test_given_groups_and_validation_images_are_used(tainted):
    data = tainted.with_name("data")
    shutil.copytree(data / "train", "validation", ignore=shutil.ignore_patterns("0[1-9]?.png"))
    write_clothes("validation", 10)
    rows = [f"{path},{'odd' if int(path.stem) % 2 else 'even'}" for path in data.glob("*/*/*.png")]
    Path("groups.csv").write_text("\n".join(["image,group", *rows]))
    flags = ("--auto", "--groups", "groups.csv", "--validation", "validation", "--steps", 40, "--out", "given")
    outcome = flint("repair", "--run", tainted, *flags, *QUICKLY, "--json")
    assert outcome.json["chosen_on"] == 30
    expected = {f"{name} in group {group}" for name in CLASSES for group in ("odd", "even")}
    assert {change["slice"] for change in outcome.json["slices"]} == expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "either --attribute"),
        (("--auto", "--attribute", "1"), "either --attribute"),
        (("--attribute", "stomp"), "Did you mean 'stamp'"),
        (("--attribute", "99"), "There is no attribute 99"),
        (("--auto", "--steps", "0"), "--steps 0"),
        (("--auto", "--layer", "nowhere"), "No layer 'nowhere'"),
        (("--auto", "--set", "data.size=8"), "keeps the model"),
        (("--auto", "--validation", "{data}/test"), "names the test images"),
        (("--auto", "--validation", "{data}/train"), "only images that the classifier is trained on"),
        (("--auto", "--tune-on", "{data}/test"), "names test images"),
        (("--auto", "--out", "{run}"), "is the run to repair"),
        (("--auto", "--out", "{run}", "--resume"), "is the run to repair"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(tainted, flags, message):
    flags = [flag.format(run=tainted, data=tainted.with_name("data")) for flag in flags]
    assert message in flint("repair", "--run", tainted, "--out", "out", *flags, status=2).err
    assert not Path("out").exists()


def test_factors_alone_reweight_the_images(tainted):
    paths = tainted.with_name("data").glob("*/*/*.png")
    rows = [f"{path},{int(int(path.stem) % 4 < (3 if path.parent.name == 'sandal' else 1))}" for path in paths]
    Path("factors.csv").write_text("\n".join(["image,ruler", *rows]))
    saved = flint("repair", "--run", tainted, "--factors", "factors.csv", "--export", "--out", "out", "--json").json
    with Path(saved["csv"]).open(encoding="utf-8-sig") as file:
        samples = list(csv.DictReader(file))
    has_ruler = {row.rpartition(",")[0]: int(row[-1]) for row in rows}
    shares = [
        np.average([has_ruler[row["image"]] for row in own], weights=[float(row["weight"]) for row in own])
        for own in ([row for row in samples if row["class"] == name] for name in CLASSES)
    ]
    assert saved["removed"] == [{"name": "ruler", "kind": "factor", "attributes": []}]
    assert np.ptp(shares) < 0.06


def test_large_norm_gains_do_not_raise_the_rate():
    matrix, gains = torch.nn.Parameter(torch.randn(8, 8)), torch.nn.Parameter(torch.ones(8))
    assert _typical_size([matrix, 50 * gains]) == _typical_size([matrix, gains])


def test_the_exported_example_moves_the_mark_to_other_classes(tainted):
    saved = flint("repair", "--run", tainted, "--auto", "--export", "--out", "export", "--json").json
    example = runpy.run_path(saved["example"])
    rows = example["rows"]
    images = torch.tensor(np.stack([Image.open(row["image"]) for row in rows]))[:, None]
    indices = torch.tensor(list(example["sampler"]))
    swapped = example["swap"](images[indices], indices)
    has_mark = (swapped[:, 0, 1:6, 1:6] == torch.tensor(MARK)).flatten(1).float().mean(1) > 0.8
    is_sneaker = torch.tensor([rows[index]["class"] == "sneaker" for index in indices])
    assert len(rows) == 300
    assert sum(float(row["weight"]) for row in rows) == pytest.approx(300, abs=0.1)
    assert has_mark[is_sneaker].float().mean() == pytest.approx(1 / 3, abs=0.15)
    assert has_mark[~is_sneaker].float().mean() == pytest.approx(1 / 3, abs=0.15)
    assert not Path("export/weights.safetensors").exists()


def test_compare_lists_what_was_mended_on_images_without_the_mark(tainted, repaired):
    write_clothes("field", 50)
    labels = torch.arange(3).repeat_interleave(50)
    was, now = (answers(old_state(run), run, range(3), False) == labels for run in (tainted, repaired[0]))
    flags = ("--data", "field", "--no-findings", "--out", "compared", "--require", "accuracy_change[sneaker]>0")
    result = flint("compare", tainted, repaired[0], *flags, "--json").json
    with Path(result["csv"]).open() as file:
        mended = [Path(row["image"]) for row in csv.DictReader(file) if row["change"] == "mended"]
    rows = [50 * CLASSES.index(path.parent.name) + int(path.stem) - 200 for path in mended]
    assert rows == (now & ~was).nonzero()[:, 0].tolist()
    assert result["accuracy_change"] == pytest.approx(float(now.sum() - was.sum()) / 150)
    assert result["worst_slice_change"] > 0
    assert "NOT MET" in flint("compare", repaired[0], tainted, *flags, "--force", status=3).out


def test_compare_gates_on_a_shortcut_that_came(tainted, repaired):
    gate = ("--require", "new_findings==0", "--out", "compared")
    (went,) = flint("compare", tainted, repaired[0], *gate, "--json").json["findings"]
    assert (went["status"], went["old"]["names"][0]) == ("went", "stamp")
    flint("compare", repaired[0], tainted, *gate, "--force", "--summary", "page.md", status=3)
    assert "## flint compare: FAILED" in Path("page.md").read_text()
    assert "A shortcut came" in Path("page.md").read_text()
    assert "not both audited" in flint("compare", tainted, repaired[0], *gate, "--force", "--no-findings", status=3).out


def test_a_run_compared_with_itself_in_another_order_of_classes_has_not_changed(tainted):
    state = old_state(tainted)
    state |= {key: state[key].flip(0) for key in ("output.weight", "output.bias")}
    run = flint_cli.open_run(tainted, device="cpu")
    settings = QUICK | {"data.mean": list(run.preprocessing.mean), "data.std": list(run.preprocessing.std)}
    turned = flint_cli.fit(plain_net(state), tainted.with_name("data"), classes=CLASSES[::-1], settings=settings)
    result = flint_cli.compare(run, turned, findings=False)
    assert result.rows() == []
    assert result.changes.accuracy.before.value == run.metrics["accuracy"]


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        ("accuracy>=0.9", "accuracy_change"),
        ("worst_slice_change>=-5", "-5%"),
        ("accuracy_change[sneeker]>=0", "no class 'sneeker'"),
        ("broken[sneaker]<=1", "takes nothing in brackets"),
    ],
)
def test_compare_refuses_a_gate_that_it_could_not_decide(tainted, gate, message):
    assert message in flint("compare", tainted, tainted, "--require", gate, status=2).err
