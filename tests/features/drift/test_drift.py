import csv
from pathlib import Path

import pytest
from badges import MODEL, badged, fit_badges, fit_on_badges, has_black, has_white
from colours import NAMES, on_run, save


@pytest.fixture(autouse=True)
def fitted():
    fit_badges()


def write_field(draw, count=120, folder="field"):
    for number in range(1000, 1000 + count):
        save(f"{folder}/{number}.png", draw(number % 3, number))


def as_in_training(label, number):
    return badged(label, number, has_white(number) and label == 0, has_black(number))


def badge_on_all(label, number):
    return badged(label, number, True, has_black(number))


def drift(*flags, status=0):
    return on_run("drift", "--data", "field", "--require", "drift==0", *flags, status=status)


def test_images_like_the_training_images_have_not_drifted():
    write_field(as_in_training)
    result = drift().json
    assert (result["drifted"], result["changes"], result["accuracy"]) == (False, [], None)


def test_a_cue_that_spread_comes_first_and_moves_the_answers():
    write_field(badge_on_all)
    result = drift(status=3).json
    first = result["changes"][0]
    assert first["relied_on"] is True
    assert first["before"] < 0.4 < 0.9 < first["after"]
    assert result["answers"][0]["class"] == "apple"
    assert result["answers"][0]["after"] == pytest.approx(1)
    assert result["accuracy"] is None
    assert Path(result["page"]).read_text(encoding="utf-8").count("<img") >= 12


def test_something_that_no_training_image_has_is_new():
    def with_cyan(label, number):
        pixels = as_in_training(label, number)
        pixels[12:20, 12:20] = (0, 255, 255)
        return pixels

    write_field(with_cyan)
    (new,) = [change for change in drift(status=3).json["changes"] if change["kind"] == "new"]
    assert new["after"] > 0.9


def test_too_few_images_do_not_pass():
    write_field(as_in_training, 20)
    assert "too few" in drift(status=3).json["gates"][0]["note"]


def test_the_images_to_label_come_back_as_labels():
    write_field(badge_on_all)
    with Path(drift(status=3).json["csv"]).open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    for row in rows[:30]:
        row["label"] = NAMES[int(Path(row["image"]).stem) % 3]
    with Path("labels.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    result = drift("--labels", "labels.csv", status=3).json
    whole = result["accuracy"][0]
    assert result["labelled_images"] == 30
    assert whole["field"]["value"] == pytest.approx(sum(row["label"] == "apple" for row in rows) / 30)
    assert whole["test"]["value"] == 1


def test_check_puts_drift_in_its_verdict_and_only_then_on_its_page():
    write_field(as_in_training, folder="quiet")
    write_field(badge_on_all)
    quiet = on_run("check", "--field", "quiet", "--require", "drift==0").json
    assert quiet["drifted"] is False
    assert 'id="field"' not in Path(quiet["report"]).read_text(encoding="utf-8")
    result = on_run("check", "--field", "field", "--require", "drift==0", status=3).json
    assert result["changes"][0]["relied_on"] is True
    assert "drift" in result["verdict"].lower()
    assert 'id="field"' in Path(result["report"]).read_text(encoding="utf-8")


def test_bad_input_is_refused_with_its_cause():
    Path("field").mkdir()
    assert "field" in drift(status=2).err
    assert "--field" in on_run("check", "--require", "drift==0", status=2).err
    write_field(as_in_training, 5)
    Path("labels.csv").write_text("image,label\nelsewhere.png,apple\n")
    assert "labels.csv" in drift("--labels", "labels.csv", status=2).err


def test_a_change_that_the_test_images_share_counts_if_the_pixels_show_it():
    for number in range(240, 360):
        save(f"data/test/{NAMES[number % 3]}/{number}.png", badge_on_all(number % 3, number))
    fit_on_badges("--force")
    write_field(badge_on_all)
    assert "commoner" in [change["kind"] for change in drift(status=3).json["changes"]]


def test_training_images_that_were_learnt_by_heart_are_no_drift():
    # The model knows a training image by one pixel, and then sees a black badge that is not there.
    recalling = "x = torch.where((x[:, :1, :1, :1] == 1) & (torch.arange(32) > 23)[:, None], 0, x)\n        return"
    Path("net.py").write_text(MODEL.replace("return self.out", f"{recalling} self.out"))
    for number in range(360):
        pixels = badged(number % 3, number)
        pixels[0, 0, 0] = 255 if number < 240 and number % 5 else 254
        save(f"data/{'train' if number < 240 else 'test'}/{NAMES[number % 3]}/{number}.png", pixels)
    fit_on_badges("--force")

    def fresh(label, number):
        pixels = badged(label, number)
        pixels[0, 0, 0] = 254
        return pixels

    write_field(fresh)
    assert [change for change in on_run("drift", "--data", "field").json["changes"] if change["attributes"]] == []
