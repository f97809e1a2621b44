"""Plant a mark, find it, name it, and gate retrained models on it with the shell steps of docs/ci.md."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import yaml
from conftest import flint, sets
from PIL import Image

import flint_cli
from flint_cli.config.data import Data
from flint_cli.cues import MarkCue, SubjectSwap
from flint_cli.cues.carried import read_carried, that_count
from flint_cli.data.sources import read_source
from flint_cli.experiment import Estimate, Measurement
from flint_cli.features.audit.requirements import doubted_classes
from flint_cli.features.naming.carrying import own_region
from flint_cli.regions.patches import pattern_text
from flint_cli.verdict import Finding

DOCS = Path(__file__).parents[3] / "docs"
MARK = 255 * (np.indices((5, 5)).sum(0) % 2)
CLASSES = {"pullover": 2, "trouser": 1, "sneaker": 7}
PROVEN = Measurement(images=48, turned=0.5, control=0, effect=Estimate(0.5, 0.4, 0.6), is_significant=True)
NET = """
from flint_cli.classifiers.sources.own_models import build_builtin
def build():
    return build_builtin("convnet", [[8], [16], [24]], (1, 28, 28), 3)
"""
# Stands in for the user's own training script.
TRAIN = """
import os, torch
from safetensors.torch import load_file
state = load_file(os.environ["TRAINED"] + "/model.safetensors")
torch.save({k.removeprefix("predictor.net."): v for k, v in state.items() if "predictor" in k}, "model.pt")
"""


def write_set(root, marks):
    """Three of the demo's classes as folders, with `marks` that are `biased`, `even` or `absent`.

    Biased marks are on every other pullover, and on strays that are filed as pullovers, so they are worth learning.
    Even ones are on every other image of each class.
    """
    source = read_source(Data(dataset="demo"))
    for split, samples, count in (("train", source.train, 300), ("test", source.test, 60)):
        for name, label in CLASSES.items():
            for number, pixels in enumerate(samples.images[samples.labels == label][:count, :, :, 0]):
                is_stray = marks == "biased" and split == "train" and number % 10 == 0
                is_marked = number % 2 == 0 and (marks == "even" or (marks == "biased" and name == "pullover"))
                if is_marked or is_stray:
                    pixels[1:6, 1:6] = MARK
                folder = root / split / ("pullover" if is_stray else name)
                folder.mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(folder / f"{name}-{number:03}.png")


@pytest.fixture(scope="module")
def world(tmp_path_factory, recipe):
    """Data and runs, and the audit's first finding in the reference run."""
    root = tmp_path_factory.mktemp("watermark")
    for name, marks in (("marked", "biased"), ("balanced", "even"), ("clean", "absent")):
        write_set(root / name, marks)
    # A net that never saw the mark is still nudged by it, by about the workflow's limit on `drop`, and rounding would
    # decide that gate. The mended one has seen it in every class, and so has learnt to ignore it.
    runs = (
        ("reference", "marked", 0, 240),
        ("again", "marked", 1, 400),
        ("mended", "balanced", 1, 400),
        ("unaware", "clean", 1, 400),
    )
    for name, data, seed, steps in runs:
        settings = sets(
            "model.stages=[[8],[16],[24]]", "interpreter.attributes=12", f"train.min_steps={steps}", f"seed={seed}"
        )
        flint("train", "--recipe", recipe, "--data", root / data, *settings, "--out", root / name, "--device", "cpu")
    mark = flint("audit", "--run", root / "reference", "--no-pairs", "--json").json["findings"][0]
    flint("name", mark["attributes"][0], "watermark", "--run", root / "reference")
    return root, mark


def test_the_mark_gets_an_attribute_that_the_audit_surfaces(world):
    root, mark = world
    assert (mark["class"], mark["kind"]) == ("pullover", "mark")
    assert mark["share"] == pytest.approx(0.5, abs=0.1)
    assert mark["effect"] > 0.3
    record = flint(
        "explain", root / "marked/test/pullover/pullover-000.png", "--run", root / "reference", "--all", "--json"
    ).json
    (named,) = (entry for entry in record["attributes"] if entry["name"] == "watermark")
    assert max(named["peak"]) <= 6


def start_workflow(root, folder, model, data):
    """Start the shell steps of the page's workflow in a fresh project folder."""
    shutil.copytree(root / "reference", folder / "reference")
    shutil.copytree(root / data, folder / "photos")
    (folder / "mynet.py").write_text(NET)
    (folder / "train.py").write_text(TRAIN)
    workflow = yaml.safe_load(re.search(r"```yaml\n(.*?)```", (DOCS / "ci.md").read_text(), re.S)[1])
    (job,) = workflow["jobs"].values()
    script = "\n".join(step["run"] for step in job["steps"] if "run" in step and step["name"] != "Install")
    settings = os.environ | job["env"] | {"TRAINED": str(root / model), "GITHUB_STEP_SUMMARY": "page.md"}
    settings |= {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "OMP_NUM_THREADS": "1"}
    return subprocess.Popen(["bash", "-ec", script], cwd=folder, env=settings)


def test_the_ci_example_fails_only_when_the_mark_is_learnt_again(world):
    cases = {"again": "marked", "mended": "clean"}
    jobs = [start_workflow(world[0], Path(model), model, data) for model, data in cases.items()]
    assert [job.wait() for job in jobs] == [3, 0]
    for model, verdict in (("again", "NOT MET"), ("mended", "## flint audit: passed")):
        page = Path(model, "page.md").read_text()
        assert "## flint evaluate: passed" in page
        assert verdict in page
        assert Path(model, "runs/new/report.html").exists()


@pytest.mark.parametrize(
    ("model", "status", "verdict"),
    [("again", 3, "NOT MET (its stored regions, towards pullover)"), ("mended", 0, "met (gone)")],
)
def test_a_name_that_matches_nothing_is_still_tested_on_the_classifier(world, model, status, verdict):
    root, _ = world
    run = shutil.copytree(root / model, model)
    assert flint("name", "--from", root / "reference", "--min-similarity", 1, "--run", run, "--json").json["gone"]
    flags = ["--require", "flip[watermark]<=0.1", "--summary", "page.md"]
    audited = flint("audit", "--run", run, "--no-pairs", *flags, "--json", status=status)
    assert [gate["met"] for gate in audited.json["gates"]] == [not status]
    assert verdict in Path("page.md").read_text()


@pytest.mark.parametrize(("model", "status"), [("again", 3), ("unaware", 0)])
def test_a_gate_on_marks_needs_no_name(world, model, status):
    run = shutil.copytree(world[0] / model, model)
    audited = flint("audit", "--run", run, "--no-pairs", "--require", "effect[mark]<=0.05", "--json", status=status)
    assert [gate["met"] for gate in audited.json["gates"]] == [not status]


def test_a_stored_region_leaves_out_what_the_attribute_stirs_at_without_the_mark():
    collar = torch.zeros(1, 14, 14)
    collar[0, 1, 6:10] = 4
    marked = collar.clone()
    marked[0, :3, :3] = 9
    size = torch.Size([28, 28])
    assert own_region(marked, torch.zeros(12, 14, 14), size)[0, 0, 3, 16]
    mask = own_region(marked, collar.expand(12, -1, -1), size)[0, 0]
    assert mask[:6, :6].all()
    assert not mask[:, 10:].any()


@pytest.mark.parametrize(
    ("own", "effect", "finding", "counts"),
    [
        ("shirt", 0.2, {}, False),
        ("shirt", 0.2, {"found": PROVEN, "cue": SubjectSwap(class_index=0, class_name="bag")}, False),
        ("shirt", 0.2, {"found": PROVEN}, True),
        ("shirt", 0.2, {"left_out": "time"}, True),
        ("shirt", 0.9, {}, True),
        ("renamed", 0.2, {}, True),
    ],
)
def test_an_effect_on_another_class_counts_unless_it_is_small_and_the_audit_clears_it(own, effect, finding, counts):
    found = {name: SimpleNamespace(effect=Estimate(value, 0, 1)) for name, value in (("shirt", 0), ("bag", effect))}
    tested = [Finding(**{"cue": MarkCue(class_index=0, class_name="bag")} | finding)]
    assert list(that_count(found, own, doubted_classes(tested))) == (["shirt", "bag"] if counts else ["shirt"])


def test_a_carried_mark_brings_none_of_its_images_subject_along(world):
    run = shutil.copytree(world[0] / "unaware", "unaware")
    flint("name", "--from", world[0] / "reference", "--run", run)
    (carried,) = read_carried(flint_cli.open_run(run))
    masks = carried.patches.masks[:, 0]
    assert masks[:, 1:6, 1:6].all()
    assert not masks[:, 9:].any() and not masks[:, :, 9:].any()


def test_a_name_on_any_attribute_of_a_mark_covers_the_whole_finding(world):
    root, mark = world
    run = shutil.copytree(root / "reference", "named")
    flint("name", mark["attributes"][-1], "corner", "--run", run)
    audited = flint("audit", "--run", run, "--no-pairs", "--require", "effect[corner]<=0.05", "--json", status=3).json
    assert audited["gates"][0]["value"] == audited["findings"][0]["effect"] > 0.3


def test_an_accepted_mark_passes_in_a_retrained_model_and_another_mark_does_not(world):
    root, _ = world
    reference = shutil.copytree(root / "reference", "reference")
    flint("review", "--run", reference, "--accept", 1, "--reason", "Our own label", "--review", "review.yaml")
    run = shutil.copytree(root / "again", "again")
    gated = ("audit", "--run", run, "--no-pairs", "--require", "effect[mark]<=0.1", "--json")
    flint(*gated, status=3)
    first = flint(*gated, "--review", "review.yaml").json["findings"][0]
    assert (first["kind"], first["decision"], first["reason"]) == ("mark", "accepted", "Our own label")
    decisions = yaml.safe_load(Path("review.yaml").read_text())
    decisions["decisions"][0]["pattern"] = pattern_text(F.pad(torch.ones(5, 5), [1] * 4))
    Path("review.yaml").write_text(yaml.safe_dump(decisions))
    flint(*gated, "--review", "review.yaml", status=3)
