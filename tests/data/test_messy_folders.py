"""Masks, tables and flint's own files among the images."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from colours import NAMES, QUICK, every_image, fit, on_run, photo, save, write_model, write_photos
from conftest import flint

from flint_cli.config.data import Data
from flint_cli.data.image_table import read_groups
from flint_cli.data.sources import read_source
from flint_cli.support.errors import InputError

MASK = np.pad(np.full((8, 8), 255, np.uint8), 6)


def listed(path="data", **settings):
    """Each split's labels, by the images' numbers."""
    source = read_source(Data(path=str(Path(path).absolute()), **settings))
    return [
        {int(image.stem): part.classes[label] for image, label in zip(part.images, part.labels, strict=True)}
        for part in (source.train, source.test)
        if part
    ]


def truth():
    return [
        {number: NAMES[label] for split, label, number in every_image() if split == one} for one in ("train", "test")
    ]


@pytest.mark.parametrize(
    "place",
    ["{name}/{number}_mask.png", "{name}/mask_{number}.png", "{name}/masks/{number}.png", "masks/{name}/{number}.png"],
)
def test_masks_are_set_aside(place):
    write_photos()
    for split, label, number in every_image():
        save(f"data/{split}/" + place.format(name=NAMES[label], number=number), MASK)
    assert listed() == truth()


def test_masks_beside_the_photos_are_the_subject():
    write_model()
    write_photos()
    for split, label, number in every_image():
        save(f"data/{split}/{NAMES[label]}/{number}_mask.png", MASK)
    result = fit(command="check").json
    assert (result["images"], result["subject"]["source"]) == (36, "annotations")


def test_photos_of_masks_stay_photos():
    for number in range(6):
        save(f"data/mask/{number}.png", photo(0, number))
        save(f"data/face/{number}.png", photo(1, number))
        save(f"data/face/{number}_mask.png", photo(1, number + 9))
    assert len(read_source(Data(path="data")).train) == 18


TABLES = {
    "{split}/_classes.csv": lambda rows: (
        "filename, apple, lime, plum\n"
        + "".join(f"{n}.png, " + ", ".join(str(int(c == label)) for c in range(3)) + "\n" for label, n in rows)
    ),
    "{split}/metadata.csv": lambda rows: "file_name,label\n" + "".join(f"{n}.png,{NAMES[c]}\n" for c, n in rows),
    "{split}/metadata.jsonl": lambda rows: "".join(
        json.dumps({"file_name": f"{n}.png", "label": NAMES[c]}) + "\n" for c, n in rows
    ),
    "{split}.csv": lambda rows: "id,diagnosis\n" + "".join(f"{n},{NAMES[c]}\n" for c, n in rows),
}


@pytest.mark.parametrize("table", TABLES)
def test_a_splits_own_table_gives_its_labels(table):
    for split, label, number in every_image():
        save(f"data/{split}/{number}.png", photo(label, number))
    for one in ("train", "test"):
        rows = [(label, number) for split, label, number in every_image() if split == one]
        Path("data", table.format(split=one)).write_text(TABLES[table](rows))
    Path("data/history.csv").write_text("epoch,loss\n1,0.5\n")
    assert listed() == truth()


def test_flints_own_files_are_no_class():
    write_model()
    for _, label, number in every_image():
        save(f"{NAMES[label]}/{number}.png", photo(label, number))
    command = ["check", "--model", "net.py:build", "--data", ".", "--no-names", "--json", *QUICK]
    first = flint(*command).json
    flint("slices", "--trust-code", "--out", "public")
    assert flint(*command).json["run"] == first["run"]
    assert read_source(Data(path=".")).train.classes == list(NAMES)


def test_links_in_a_circle_are_passed_over_or_named():
    write_photos()
    Path("data/train/lime/again").symlink_to("..")
    Path("data/train/self").symlink_to("self")
    assert listed() == truth()
    Path("empty").mkdir()
    Path("empty/again").symlink_to(".")
    Path("loop").symlink_to("loop")
    write_model()
    for command in ("posthoc", "check"):
        assert "holds no images" in fit(data="empty", command=command, status=2).err
        assert "no data at" in fit(data="loop", command=command, status=2).err


def test_classes_nested_too_deeply_are_refused():
    for name in ("deep.json", "deep.txt"):
        Path(name).write_text(("[" if name.endswith("json") else "['a', ") * 100_000)
        assert name in flint("posthoc", "--model", "convnet", "--classes", name, status=2).err


def test_a_table_of_missing_files_is_refused_from_its_first_rows():
    Path("lost.csv").write_text("path,label\n" + "".join(f"gone/{n}.png,a\n" for n in range(5000)) + '"unclosed')
    with pytest.raises(InputError, match=r"do not exist, such as gone/0\.png"):
        listed("lost.csv")


def test_skipping_bad_files_lets_no_class_vanish():
    write_model()
    write_photos()
    for path in Path("data/test/plum").iterdir():
        path.write_text("broken")
    assert "no image of plum" in fit("--skip-bad", status=2).err


@pytest.mark.parametrize("mistyped", [range(60, 96, 2), [62]])
def test_a_group_loses_no_image_to_a_mistyped_path(mistyped):
    write_photos()
    samples = read_source(Data(path=str(Path("data").absolute()))).test

    def write(wrong):
        rows = [f"{'x' * (n in wrong)}{n}.png,{('night', 'day')[n % 2]}\n" for _, _, n in every_image()]
        Path("groups.csv").write_text("image,group\n" + "".join(rows))

    write([])
    assert read_groups(Path("groups.csv"), samples).count("night") == 18
    write(mistyped)
    with pytest.raises(InputError, match=r"do not exist.*'night'"):
        read_groups(Path("groups.csv"), samples)


def test_images_that_were_trained_on_pass_no_gate():
    write_model()
    write_photos()
    fit()
    gate = ["--require", "accuracy>=0.5"]
    for command in ("evaluate", "check"):
        assert "were trained on" in on_run(command, "--data", "data/train", *gate, status=2).err
    assert on_run("evaluate", "--split", "train", *gate).json["gates"][0]["met"]
    shutil.copytree("data/train", "mixed")
    for number in range(200, 212):
        save(f"mixed/{NAMES[number % 3]}/{number}.png", photo((number + 1) % 3, number))
    result = on_run("evaluate", "--data", "mixed", *gate, status=3).json
    assert (result["accuracy"], result["gates"][0]["value"], result["gates"][0]["images"]) == (60 / 72, 0, 12)
