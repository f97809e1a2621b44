import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from colours import contents, fit, on_run, photo, save, write_model, write_photos
from conftest import flint, sets

import flint_cli
from flint_cli.features.labels.scoring import background_scores, score_labels
from flint_cli.run.remembered import stored_suspects

MISFILED = {"train/apple/0.png": "lime", "train/plum/5.png": "apple", "test/lime/61.png": "plum"}


def clusters(sizes, apart=4.0):
    labels = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    return torch.randn(len(labels), 16) + apart * F.one_hot(labels, 16), labels


def test_wrong_labels_come_first_and_a_rare_class_is_not_doubted():
    features, truth = clusters([300, 300, 12])
    labels = truth.clone()
    labels[:600:20] = 1 - labels[:600:20]
    found = score_labels(features, labels, torch.arange(len(labels)))
    first = found.wrong.topk(30).indices
    assert (labels[first] != truth[first]).sum() >= 28
    assert found.suggested[:600:20].equal(truth[:600:20])
    assert found.wrong[600:].max() < 0.5


def test_copies_do_not_vouch_for_their_shared_label():
    features, labels = clusters([30, 30])
    odd = features[0] + 6 * F.one_hot(torch.tensor(9), 16)
    features, labels = torch.cat([features, odd.expand(6, -1)]), torch.cat([labels, torch.ones(6, dtype=torch.long)])
    assert (score_labels(features, labels, torch.arange(66).clamp_max(60)).suggested[60:] == 0).all()


def test_an_image_on_a_rare_background_is_not_a_wrong_label():
    features, labels = clusters([300, 300], apart=3.0)
    rare = torch.arange(600) % 50 == 0
    background = (labels ^ rare).float()[:, None]
    features[:, 8:] = 0.3 * features[:, 8:] + 3 * background
    units = torch.arange(600)
    assert (score_labels(features, labels, units).wrong[rare] > 0.05).sum() >= 6
    assert (score_labels(features, labels, units, background).wrong[rare] > 0.05).sum() <= 1


def test_classes_that_are_backgrounds_keep_them():
    features, labels = clusters([100, 100], apart=6.0)
    assert score_labels(features, labels, torch.arange(200), features[:, :2]).accuracy > 0.98


def test_the_places_ship_with_flint():
    assert background_scores(torch.randn(3, 768)).isfinite().all()


@pytest.fixture
def misfiled():
    write_model()
    write_photos()
    for name, label in MISFILED.items():
        split, _, file = name.split("/")
        shutil.move(f"data/{name}", f"data/{split}/{label}/{file}")
    fit(*sets("data.search=false"))


def test_it_lists_both_splits_wrong_labels_and_reads_the_corrections_back(misfiled):
    before = contents("data")
    found = on_run("labels").json
    listed = {(one["split"], one["suggested"], Path(one["image"]).name, one["label"]) for one in found["suspects"]}
    assert listed == {(*name.split("/"), label) for name, label in MISFILED.items()}
    assert [one["score"] for one in found["suspects"]] == sorted(
        (one["score"] for one in found["suspects"]), reverse=True
    )
    assert not any(one["probable"] for one in found["suspects"])
    assert [one.to_dict() for one in stored_suspects(flint_cli.open_run("run"))] == found["suspects"]
    assert Path(found["picture"]).exists()

    table = Path(found["csv"])
    rows = list(csv.reader(table.read_text().splitlines()))
    table.write_text(
        "\n".join(",".join([*row[:2], "Label" if row is rows[0] else row[3].upper(), *row[3:]]) for row in rows)
    )
    corrections = table.read_text()
    again = on_run("labels", "--labels", table, "--force").json
    assert (again["suspects"], table.read_text(), contents("data")) == ([], corrections, before)
    assert on_run("evaluate", "--data", again["corrected"]).json["accuracy"] == 1
    assert on_run("drift", "--data", "data/test", "--labels", table).json["accuracy"][0]["field"]["value"] == 1

    table.write_text(corrections.replace("APPLE", "aple"))
    assert "Did you mean 'apple'" in on_run("labels", "--labels", table, status=2).err


def test_a_check_lists_them_too_and_its_gates_still_count_them(misfiled):
    checked = on_run("check", "--require", "accuracy>=0.9").json
    assert {Path(one["image"]).name for one in checked["suspects"]} == {Path(name).name for name in MISFILED}
    assert checked["gates"][0]["value"] == pytest.approx(35 / 36)
    assert "Labels that may be wrong" in Path(checked["report"]).read_text()
    assert on_run("labels").json["csv"] == "run/labels/suspects.csv"


def test_labels_that_no_head_can_predict_are_not_called_right(misfiled):
    for path in Path("data").glob("*/*/*"):
        save(Path("noise", *path.parts[1:]), np.roll(photo(0, int(path.stem)), int(path.stem) // 3, 2))
    out = flint("labels", "--run", "run", "--data", "noise").out
    assert "The labels were not checked" in out
