import csv
from pathlib import Path

import numpy as np
import pytest
from badges import MODEL, badged, fit_badges, fit_on_badges, has_black, has_white
from colours import on_run, save
from sklearn.metrics import roc_auc_score

from flint_cli.features.probe.factors import stratified_auc


@pytest.fixture
def fitted():
    fit_badges()


def write_table(**columns):
    paths = sorted(Path("data").glob("*/*/*"))
    rows = [(path, *(value(int(path.stem)) for value in columns.values())) for path in paths]
    with Path("factors.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("file", *columns), *rows])


def is_white(number):
    return int(has_white(number) and number % 3 == 0)


def probe(*flags, status=0):
    result = on_run("probe", *flags, status=status).json
    return result, {factor["name"]: factor for factor in result["factors"]}


def test_the_auc_is_within_strata():
    random = np.random.RandomState(0)
    has, strata = random.rand(400) < 0.4, np.zeros(400, int)
    scores = random.randn(400) + has
    assert stratified_auc(scores, has, strata, np.arange(400), 0.05).value == pytest.approx(roc_auc_score(has, scores))
    strata = np.arange(400) % 2
    has = random.rand(400) < 0.2 + 0.6 * strata
    assert roc_auc_score(has, strata) > 0.7
    assert stratified_auc(strata * 1.0, has, strata, np.arange(400), 0.05).value == pytest.approx(0.5)


def test_intervals_cover_when_images_come_in_groups():
    random = np.random.RandomState(0)
    groups = np.arange(300) // 5
    covered = 0
    for _ in range(300):
        scores, has = random.randn(60)[groups] + 0.2 * random.randn(300), (random.rand(60) < 0.5)[groups]
        found = stratified_auc(scores, has, np.zeros(300), groups, 0.05)
        covered += found.low <= 0.5 <= found.high
    assert covered >= 273


def test_a_table_reports_the_factor_that_moves_the_score(fitted):
    write_table(white=is_white, odd=lambda number: ("no", "yes")[number // 24 % 2])
    result, factors = probe("--factors", "factors.csv", "--require", "auc[white]<=0.6", status=3)
    white = result["factors"][0]
    assert (white["name"], white["relied_on"], white["evidence"], white["class"]) == (
        "white",
        True,
        "association",
        "apple",
    )
    assert white["auc"] > 0.95
    assert [row["share"] for row in white["classes"]] == [0.25, 0, 0]
    assert white["attributes"]
    assert factors["odd"]["relied_on"] is False


def test_a_factor_that_is_the_class_is_not_cleared(fitted):
    write_table(scanner=lambda number: int(number % 3 == 0))
    _, factors = probe("--factors", "factors.csv", "--require", "relied_on==0", status=3)
    assert (factors["scanner"]["auc"], factors["scanner"]["relied_on"]) == (None, None)


@pytest.mark.parametrize(("colour", "has", "relied_on"), [("white", is_white, True), ("black", has_black, False)])
def test_examples_find_the_others_and_are_tried(fitted, colour, has, relied_on):
    for number in range(5):
        save(f"examples/{number}.png", badged(number % 3, 900 + number, **{colour: True}))
    result, factors = probe("--like", *sorted(Path("examples").iterdir()), "--name", colour)
    with Path(result["matches"]).open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    truth = [has(int(Path(row["image"]).stem)) for row in rows]
    assert roc_auc_score(truth, [float(row["score"]) for row in rows]) > 0.95
    assert (factors[colour]["evidence"], factors[colour]["relied_on"]) == ("experiment", relied_on)
    assert probe("--factors", result["csv"], "--out", "again")[1][colour]["images"] == factors[colour]["images"]


def test_a_patch_is_an_experiment(fitted):
    save("white.png", np.full((8, 8, 3), 255, np.uint8))
    save("black.png", np.zeros((8, 8, 3), np.uint8))
    _, factors = probe("--patch", "white.png", "--patch", "black.png", "--require", "effect[black]<=0.1")
    assert factors["white"]["relied_on"] is True
    assert factors["white"]["experiment"]["effect"] > 0.6
    assert factors["black"]["relied_on"] is False


def test_trials_on_which_the_classifier_fails_count_in_no_figure(fitted):
    # It fails on every image with pure cyan in it, and on the bluest images with pure white.
    failing = """cyan = ((x[:, 0] == 0) & (x[:, 1] == 1)).flatten(1).any(1)
        blue = (x.amin(1) == 1).flatten(1).any(1) & (x.mean((2, 3)).argmax(1) == 2)
        return torch.where(cyan | blue, torch.nan, 0)[:, None] + self.out"""
    Path("net.py").write_text(MODEL.replace("return self.out", failing))
    fit_on_badges("--force")
    save("white.png", np.full((8, 8, 3), 255, np.uint8))
    white = probe("--patch", "white.png")[1]["white"]
    assert (white["relied_on"], white["class"]) == (True, "apple")
    assert white["auc"] > 0.95
    assert 10 <= white["images"] == white["experiment"]["trials"] < 48
    save("cyan.png", np.full((8, 8, 3), (0, 255, 255), np.uint8))
    assert "too few images" in on_run("probe", "--patch", "cyan.png", status=2).err


def test_bad_input_is_refused_with_its_cause(fitted):
    assert "--factors" in on_run("probe", status=2).err
    Path("factors.csv").write_text("file,ruler\ndata/train/apple/0.png,1\nother.png,0\n")
    assert "too few" in on_run("probe", "--factors", "factors.csv", status=2).err
    save("clear.png", np.zeros((8, 8, 4), np.uint8))
    assert "transparent" in on_run("probe", "--patch", "clear.png", status=2).err
