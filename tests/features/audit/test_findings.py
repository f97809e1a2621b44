"""A classifier that reads the ground under its subject, from audit to slices."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from conftest import flint, sets
from PIL import Image

import flint_cli
from flint_cli.features.audit.result import stored_audit
from flint_cli.features.evaluate.data_shift import shift_behind
from flint_cli.features.slices.search import confirmed, search
from flint_cli.run.images import DataChoice, open_images
from flint_cli.run.predictions import Predictions
from flint_cli.run.scan import Scan
from flint_cli.support.tensor_files import read_tensors, write_tensors

# Each cell votes with the direction of its stripes, and a coloured subject adds less than the ground does.
NET = """
import torch
import yaml
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.cells = nn.Sequential(nn.Conv2d(3, 4, 4, stride=4, bias=False), nn.ReLU())
        self.out = nn.Linear(4, 2, bias=False)

    def forward(self, x):
        scores = self.out(self.cells(x).mean((2, 3)))
        return scores.where(x.flatten(1).amax(1, keepdim=True) > 0, torch.nan)

def build():
    return Net()
"""
STRIPES = np.array([1, 1, -1, -1])


def weights():
    filters = torch.zeros(4, 3, 4, 4)
    filters[0] = torch.tensor(STRIPES)[:, None] / 8
    filters[1] = torch.tensor(STRIPES) / 8
    filters[2] = torch.tensor([1.0, 0, -1]).view(3, 1, 1) / 8
    filters[3] = -filters[2]
    return {"cells.0.weight": filters, "out.weight": torch.tensor([[4.0, 0, 4, 0], [0, 4, 0, 4]])}


def write_scenes(root, count, usual, random):
    """A red or blue blob anywhere, on lying or upright stripes. The share `usual` are on their own class's ground."""
    y, x = np.mgrid[:32, :32]
    for label, name in enumerate(("red", "blue")):
        (root / name).mkdir(parents=True)
        for number in range(count):
            at_home = number < usual * count
            ground = STRIPES[(y, x)[label if at_home else 1 - label] % 4]
            pixels = (128 + 30 * ground + random.randint(-40, 40, (32, 32)))[..., None].repeat(3, 2)
            centre = random.uniform(5, 27, 2)
            blob = np.hypot(y - centre[0], x - centre[1]) < random.uniform(4, 6)
            pixels[blob] = random.randint(-40, 40, (blob.sum(), 1)) + [(200, 120, 50), (50, 120, 200)][label]
            file = f"{'home' if at_home else 'away'}-{root.name}-{name}-{number}.png"
            Image.fromarray(pixels.astype(np.uint8)).save(root / name / file)
            Image.fromarray(blob).save(root.parent.parent / "masks" / file)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    root = tmp_path_factory.mktemp("ground")
    random = np.random.RandomState(0)
    (root / "masks").mkdir()
    write_scenes(root / "data/train", 100, 0.95, random)
    write_scenes(root / "data/test", 80, 0.5, random)
    (root / "net.py").write_text(NET)
    torch.save(weights(), root / "net.pt")
    model = ["--model", f"{root / 'net.py'}:build", "--weights", root / "net.pt", "--classes", "red,blue"]
    settings = sets("interpreter.kind=maps", "interpreter.attributes=6", "train.min_steps=200", "train.min_images=0")
    settings += sets("data.mean=[0,0,0]", "data.std=[1,1,1]", f"data.subject={root / 'masks'}")
    flint("posthoc", *model, "--data", root / "data", *settings, "--out", root / "run", "--device", "cpu")
    return root


@pytest.fixture
def ground(fitted, monkeypatch):
    monkeypatch.setenv("FLINT_TRUST_CODE", "1")
    return shutil.copytree(fitted / "run", Path("runs/ground"))


def test_the_ground_is_the_first_finding_and_fails_its_gate(ground):
    gates = ["--require", "effect[context]<=0.1", "--require", "effect[mark]<=0.05"]
    result = flint("audit", "--run", ground, *gates, "--json", status=3).json
    assert {(finding["class"], finding["kind"]) for finding in result["findings"][:2]} == {
        ("red", "context"),
        ("blue", "context"),
    }
    first = result["findings"][0]
    assert first["effect"] > 0.7 and first["shift"] > 0.5 and first["control"] < 0.2
    assert first["interval"][0] < first["effect"] <= first["interval"][1]
    assert (first["split"], first["share"], first["train_share"]) == (
        "train",
        pytest.approx(0.5, abs=0.1),
        pytest.approx(0.95, abs=0.1),
    )
    assert [gate["met"] for gate in result["gates"]] == [False, True]
    assert all(row["context"] > 0.5 and row["mark"] == 0 for row in result["evidence"])
    assert all(pair["trials"] >= 10 for pair in result["pairs"])
    assert "object" in result["kinds"]
    assert first["parts"][0]["share"] > 0.5 > first["unexplained"]
    assert result["gates"][0]["value"] == first["effect"] == pytest.approx(first["turned"] - first["control"])


def test_without_masks_or_a_model_the_ground_is_a_doubt_that_a_person_can_settle(ground, fitted):
    recipe = yaml.safe_load((ground / "recipe.yaml").read_text())
    recipe["data"]["subject"] = None
    (ground / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    check = ("check", "--run", ground, "--no-names", "--json")
    result = flint(*check, "--require", "effect<=0.15", "--require", "effect[mark]<=0.05", status=3).json
    assert [gate["met"] for gate in result["gates"]] == [False, True]
    assert (result["status"], result["subject"]["source"]) == ("inconclusive", "band")
    assert "--subject" in result["advice"] and "--subject" in result["gates"][0]["note"]
    assert {finding["kind"] for finding in result["findings"]} == {"unknown"}
    assert "cannot tell where the subject is" in flint("repair", "--auto", "--out", "repaired", status=2).err
    compared = flint("compare", ground, ground, "--require", "new_findings==0", "--json", status=3).json
    assert (compared["new_findings"], compared["gates"][0]["met"]) == (0, False)
    flint("review", "--reject", 1, "--reason", "Stripes are not the subject")
    assert flint(*check).json["status"] == "shortcut"


def test_a_few_dozen_masks_will_do_and_are_remembered(ground, fitted):
    Path("few").mkdir()
    for path in sorted((fitted / "masks").glob("home-train-*"))[::5]:
        shutil.copy(path, "few")
    result = flint("check", "--run", ground, "--no-names", "--subject", "few", "--json").json
    assert (result["status"], result["findings"][0]["kind"]) == ("shortcut", "context")
    assert "few/ (38 images)" in Path(flint("report", "--json").json["report"]).read_text()


def test_a_failed_requirement_is_not_met_by_rebuilding_the_page_on_other_images(ground, fitted):
    gate = ("--require", "accuracy<=0.8")
    shutil.copytree(fitted / "data/test", "other", ignore=shutil.ignore_patterns("away*"))
    flint("check", "--run", ground, "--data", "other", "--no-names", *gate, status=3)
    assert "numbers may differ" in flint("review", "--accept", 1, "--reason", "x", status=2).err
    assert "required of other images" in Path(flint("report", "--json").json["report"]).read_text()


def test_surroundings_are_found_in_a_set_where_they_do_not_go_with_the_labels(fitted):
    model = ["--model", f"{fitted / 'net.py'}:build", "--weights", fitted / "net.pt", "--classes", "red,blue"]
    settings = sets("interpreter.attributes=6", "train.min_steps=200", "train.min_images=0", "ampi.steps=1")
    settings += sets("data.mean=[0,0,0]", "data.std=[1,1,1]")
    data = ["--data", fitted / "data/test", "--subject", fitted / "masks"]
    result = flint("check", *model, *data, *settings, "--no-names", "--json").json
    assert (result["status"], result["findings"][0]["kind"]) == ("shortcut", "context")


def test_accepted_backgrounds_are_shown_but_neither_gated_nor_repaired(ground):
    check = ("check", "--run", ground, "--no-names", "--require", "effect<=0.1", "--json")
    flint(*check, status=3)
    assert "--reason" in flint("review", "--accept", 1, status=2).err
    assert "no finding 4" in flint("review", "--accept", 4, "--reason", "x", status=2).err
    decide = ("review", "--reason", "Fair: it's #1", "--review", "team.yaml", "--json")
    listed = flint(*decide, "--accept", 1).json["findings"]
    assert [(row["number"], row["decision"]) for row in listed] == [(1, "accepted"), (2, None), (3, None)]
    # The subject is red or blue, and only a person can say that colour is fair evidence.
    assert listed[2]["cue"] == "colour"
    flint("review", "--reason", "It is the blob's own", "--review", "team.yaml", "--accept", 3)
    flint(*check, "--review", "team.yaml", status=3)
    page = Path(flint(*decide, "--accept", 2).json["report"]).read_text()
    assert page.count("The reason given: Fair") == 2 and "<b>Met</b>" in page
    result = flint(*check, "--review", "team.yaml").json
    assert [row["reason"] for row in result["findings"] if row["kind"] == "context"] == ["Fair: it's #1"] * 2
    assert flint("repair", "--auto", "--out", "repaired", "--json").json["removed"] == []
    flint(*check, status=3)
    Path("team.yaml").write_text("decisions:\n- {class: red, kind: context, decision: acepted, reason: x}\n")
    assert "entry 1, decision" in flint(*check, "--review", "team.yaml", status=2).err


def test_the_slices_are_the_images_away_from_home(ground):
    result = flint("slices", "--json").json
    with Path(result["members"]).open(encoding="utf-8-sig") as file:
        members = list(csv.DictReader(file))
    assert {found["class"] for found in result["slices"]} == {"red", "blue"}
    assert sum("away" in row["image"] for row in members) >= 0.95 * len(members) >= 70
    assert sum(found["images"] for found in result["slices"]) == len(members)
    assert result["slices"][0]["accuracy"] < 0.2 < 0.9 < result["slices"][0]["rest_accuracy"]
    assert len(Path(result["errors"]).read_text(encoding="utf-8").splitlines()) == 1 + result["mistakes"]
    assert result["shifts"][0]["train"] - result["shifts"][0]["data"] > 0.3


def test_an_image_that_gives_nan_is_named_and_no_figure_is_given(ground, fitted):
    shutil.copytree(fitted / "data/test", "spoilt")
    Image.new("RGB", (32, 32)).save("spoilt/red/black.png")
    done = flint("evaluate", "--data", "spoilt", status=2)
    assert "black.png" in done.err
    assert not done.out


def test_explain_gives_the_label_and_says_why_not(ground, fitted):
    record = flint(
        "explain", fitted / "data/test/red/away-test-red-70.png", "--against", "red", "--no-pictures", "--json"
    ).json
    kinds = flint("audit", "--no-pairs", "--json").json["kinds"]
    assert (record["label"], record["predicted"]) == ("red", "blue")
    assert [kinds[record["against"][key][0]["attribute"]] for key in ("present", "missing")] == ["context", "context"]
    assert "Did you mean" in flint("explain", fitted / "data/test/red", "--against", "reed", status=2).err


def test_a_stored_audit_is_stale_for_other_data_or_weights(ground):
    printed = flint("audit", "--no-pairs", "--json").json
    run = flint_cli.open_run(ground)
    assert [finding.effect for finding in stored_audit(run).findings] == [row["effect"] for row in printed["findings"]]
    assert stored_audit(run, open_images(run, DataChoice(), "train")) is None
    state = read_tensors(ground / "model.safetensors")
    state["predictor.net.out.weight"] *= -1
    write_tensors(ground / "model.safetensors", state)
    assert stored_audit(flint_cli.open_run(ground)) is None


def test_mistakes_that_fall_at_random_yield_no_slice():
    found = 0
    for _ in range(200):
        meets = torch.rand(300, 40) < 0.3
        right = torch.rand(300) < 0.8
        found += sum(
            confirmed(meets[120:, chosen].all(1), right[120:], 1)
            for chosen in search(meets[:120], right[:120], [[j] for j in range(40)])
        )
    assert found <= 3


def predictions(tied, fidelity):
    labels = torch.arange(200) % 2
    level = labels if tied else torch.arange(200) // 2 % 2
    interpreted = torch.where(torch.arange(200) < 200 * fidelity, labels, 1 - labels)
    nothing = torch.zeros(200, 0, 0)
    return Predictions(
        torch.arange(200), labels, labels, torch.ones(200), interpreted, level[:, None].float(), nothing, nothing
    )


def test_a_shift_is_blamed_for_low_fidelity_only_where_it_is_the_cause():
    assert "100% of b and 0% of the rest in training" in shift_behind(
        predictions(True, 1), predictions(False, 0.8), ["a", "b"]
    )
    assert shift_behind(predictions(True, 0.8), predictions(False, 0.8), ["a", "b"]) is None
    assert shift_behind(predictions(True, 1), predictions(True, 0.8), ["a", "b"]) is None


def test_an_attribute_that_votes_against_where_it_fires_is_a_counterweight():
    # Land and foliage both fire on landbirds, but foliage votes for the waterbird.
    means = torch.tensor([[4.0, 3, 0.2], [0.2, 0.1, 4]])
    head = torch.tensor([[2.0, 0], [0, 1], [0, 1]])
    assert Scan(None, None, None, None, means, head).counterweights(0.2) == [1]
