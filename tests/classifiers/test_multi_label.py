from pathlib import Path

import numpy as np
import pytest
import torch
from colours import on_run
from conftest import flint, sets
from PIL import Image
from sklearn.metrics import average_precision_score, precision_score, recall_score
from things import CLASSES, run_on, ticks, write_net, write_rows, write_scenes

import flint_cli
from flint_cli.config.data import Data
from flint_cli.data.sources import read_source


@torch.no_grad()
def own_logits(net, scenes):
    test = [(path, squares) for path, split, squares in scenes if split == "test"]
    pixels = torch.tensor(np.stack([Image.open(path) for path, _ in test])).permute(0, 3, 1, 2) / 255
    return net(pixels), np.array([ticks(squares) for _, squares in test])


def test_the_measures_are_scikit_learns_at_the_users_thresholds():
    logits, truth = own_logits(write_net("multi-label"), write_scenes())
    result = run_on("posthoc", *sets("model.thresholds.red=0.99")).json
    said = (logits.sigmoid() > torch.tensor([0.99, 0.5, 0.5])).numpy()
    assert result["map"] == pytest.approx(average_precision_score(truth, logits))
    for key, score in (("precision", precision_score), ("recall", recall_score)):
        assert [result["per_class"][name][key] for name in CLASSES] == pytest.approx(score(truth, said, average=None))
    assert result["score_correlation"] > 0.95
    gates = ("map>=0.9", "precision[blue]>=0.8", "recall[green]>=0.8")
    on_run("evaluate", *(word for gate in gates for word in ("--require", gate)))
    explained = on_run("explain", "data/test/0.png", "--class", "red").json
    assert explained["predicted"] == "red"
    assert list(explained["scores"].values()) == pytest.approx(logits[0].sigmoid().tolist(), abs=1e-4)


def test_a_reliance_on_another_object_is_proven_by_inserting_and_removing_it():
    write_net("multi-label")
    write_scenes()
    result = run_on("check", "--subject", "boxes.csv", "--require", "precision>=0.9", status=3).json
    (first,) = [finding for finding in result["findings"] if finding["kind"] != "object"]
    assert (result["status"], result["task"]) == ("shortcut", "multi-label")
    assert (first["class"], first["other"], first["kind"]) == ("red", "green", "context")
    assert first["effect"] > 0.9
    assert first["lost"] == 0
    assert "red" in result["gates"][0]["note"]
    assert result["next"] is None
    assert "flint repair" not in Path(result["report"]).read_text(encoding="utf-8")
    examples = flint_cli.open_run("run").examples
    for own, count in zip(examples.pixels, examples.counts, strict=True):
        assert len(own[:count].unique(dim=0)) == count
    assert "another object" in Path(result["report"]).read_text(encoding="utf-8")
    errors = Path("run/slices/errors.csv").read_text(encoding="utf-8-sig").splitlines()[1:]
    assert len(errors) == result["mistakes"] > 10
    assert all(",nothing,red," in line for line in errors)
    on_run("review", "--accept", 1, "--reason", "Fair")
    assert on_run("check").json["status"] != "shortcut"
    flint("tree", "--run", "run")
    for command in ("relevance", "mas", "audit"):
        on_run(command)


def test_sigmoids_show_the_task_without_labels():
    write_net("sigmoids")
    write_scenes(90)
    result = run_on("posthoc", "--classes", ",".join(CLASSES), data="data").json
    assert result["map"] is None
    assert flint_cli.open_run("run").task.name == "multi-label"
    on_run("evaluate", "--require", "map>=0.1", status=3)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([("cat", "dog"), (1, 1), ("", 0), (-1, "1.0"), (0, 0)], [[1, 1], [0, 0], [-1, 1], [0, 0]]),
        ([("cat", "dog"), (1, 1), (-1, -1), (-1, 1), (1, 1)], [[1, 1], [0, 0], [0, 1], [1, 1]]),
        ([("labels",), ("cat|dog",), ("",), ("Dog",), ("dog | cat",)], [[1, 1], [0, 0], [0, 1], [1, 1]]),
        ([("Finding Labels",), ("cat|dog",), ("No Finding",), ("cat",), ("nan",)], [[1, 1], [0, 0], [1, 0], [-1, -1]]),
    ],
)
def test_labels_are_read_as_people_write_them(rows, expected):
    paths = ["path", *(path for path, _, _ in write_scenes(4))]
    write_rows("table.csv", [(path, *row) for path, row in zip(paths, rows, strict=True)])
    samples = read_source(Data(path="table.csv")).train
    assert ([name.lower() for name in samples.classes], samples.targets.tolist()) == (["cat", "dog"], expected)


def test_other_labels_are_other_data():
    write_net("multi-label")
    scenes = write_scenes(90)
    run_on("posthoc")
    write_rows("labels.csv", [("path", "split", *CLASSES), *((path, split, 1, 1, 0) for path, split, _ in scenes)])
    assert "changed" in on_run("evaluate", status=2).err


def test_one_output_is_judged_by_its_column():
    write_net("multi-label")
    write_scenes(90)
    result = run_on("posthoc", *sets("model.output=2")).json
    assert (list(result["per_class"]), result["accuracy"]) == (["no", "yes"], 1)


def test_two_thresholds_are_compared_on_the_same_cases():
    write_net("multi-label")
    write_scenes()
    run_on("posthoc", out="old")
    run_on("posthoc", *sets("model.thresholds.red=0.99"), out="new")
    result = flint("compare", "old", "new", "--no-findings", "--trust-code", "--json").json
    assert result["mended"] > 10
    assert result["accuracy_change"] > 0.1


def test_what_needs_one_answer_is_refused_by_name():
    write_net("multi-label")
    write_scenes(90)
    run_on("posthoc")
    for command in (("repair", "--auto"), ("drift", "--data", "data/test"), ("probe", "--words", "red")):
        assert "multi-label" in on_run(*command, status=2).err


def test_flint_train_trains_one(recipe):
    write_scenes()
    settings = sets("train.min_steps=200", "data.shift=0")
    result = flint("train", "--recipe", recipe, "--data", "labels.csv", *settings, "--out", "run", "--json").json
    assert result["map"] > 0.95
    assert result["score_correlation"] > 0.9
