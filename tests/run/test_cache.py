"""A cached result is used only for the very inputs that it came from."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from conftest import flint as command
from conftest import sets

import flint_cli
from flint_cli.run.cache import Cache
from flint_cli.run.images import DataChoice, open_images
from flint_cli.run.scored import predictions_of
from flint_cli.support.records import Record


class Note(Record):
    text: str


@pytest.fixture
def cache(run):
    opened = flint_cli.open_run(run, device="cpu")
    cache = Cache(opened, "note", open_images(opened, DataChoice(), "test"), {"trials": 3})
    cache.write(Note(text="first"), {"pixels": torch.arange(3)})
    return cache


def reopened(cache):
    return replace(cache, run=flint_cli.open_run(cache.run.path, device="cpu"))


def test_a_record_and_its_tensors_come_back(cache):
    entry = reopened(cache).read(Note)
    assert (entry.record.text, entry.tensors["pixels"].tolist()) == ("first", [0, 1, 2])
    assert cache.record(Note, pytest.fail).text == "first"


def test_other_options_or_another_version_get_it_only_as_the_latest(cache, monkeypatch):
    assert replace(cache, options={"trials": 4}).read(Note) is None
    monkeypatch.setattr(flint_cli, "__version__", "9.0.0")
    assert reopened(cache).read(Note) is None
    assert reopened(cache).latest(Note).record.text == "first"


@pytest.mark.parametrize("file", ["model.safetensors", "recipe.yaml"])
def test_changed_weights_or_settings_do_not_get_it(cache, file):
    with (cache.run.path / file).open("ab") as changed:
        changed.write(b"# edited\n")
    assert reopened(cache).read(Note) is reopened(cache).latest(Note) is None


def test_other_images_or_other_names_for_them_do_not_get_it(cache, shapes):
    assert replace(cache, images=open_images(cache.run, DataChoice(), "train")).read(Note) is None
    moved = open_images(cache.run, DataChoice(shutil.copytree(shapes, Path("moved"))), "test")
    assert moved.fingerprint == cache.images.fingerprint
    assert replace(cache, images=moved).read(Note) is None


def test_a_damaged_file_is_computed_again(cache):
    for path in cache.run.path.glob("cache/*"):
        path.write_bytes(path.read_bytes()[:40])
    assert cache.record(Note, lambda: Note(text="second")).text == "second"


def test_it_does_not_grow_with_every_new_set_of_images(cache):
    for number in range(12):
        replace(cache, images=f"{number:08}").write(Note(text="field"))
    assert len(list(cache.run.path.glob("cache/note.*"))) == 5
    assert cache.read(Note)


def test_a_sample_is_the_same_whatever_was_read_before(cache, shapes):
    images = open_images(cache.run, DataChoice(), "train").subset(torch.arange(60).numpy())
    first = predictions_of(cache.run, images, 10)
    assert len(predictions_of(cache.run, images)) == 60
    for run in (cache.run, reopened(cache).run):
        assert predictions_of(run, images, 10).indices.equal(first.indices)


def test_a_private_run_stores_no_absolute_path_and_gives_it_back(recipe, shapes):
    data = shutil.copytree(shapes, Path("données").resolve())
    command("train", "--recipe", recipe, "--data", data, "--out", "run", *sets("thumbnails=false", "train.min_steps=1"))
    note = Note(text=f"{data}/a.png is a copy of {data}/b.png, of the class /m/01")
    cache = Cache(flint_cli.open_run("run"), "note")
    cache.write(note)
    assert str(Path.cwd()).encode() not in Path("run/cache/note.run.safetensors").read_bytes()
    assert cache.read(Note).record == note
