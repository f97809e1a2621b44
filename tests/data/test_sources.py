import functools
import gzip
import hashlib
import http.server
import logging
import os
import pickle
import shutil
import tarfile
import threading

import numpy as np
import pytest
import torch
from conftest import write_idx, write_shapes
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from flint_cli.config.data import Data
from flint_cli.data import arrays, images
from flint_cli.data.arrays import read_idx
from flint_cli.data.images import Preprocessing
from flint_cli.data.imageset import ImageSet, warn_of_leaks
from flint_cli.data.sources import read_source, split_source
from flint_cli.support.errors import InputError

seeded = settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])


def read(path):
    return read_source(Data(path=str(path)))


def listed(samples):
    return [
        (samples.images[row].name, samples.classes[label])
        for row, label in zip(samples.rows, samples.labels, strict=True)
    ]


@pytest.mark.parametrize("name", ["test", "val", "valid", "validation", "Test"])
def test_splits_are_matched_by_class_name(tmp_path, name):
    write_shapes(tmp_path / "train", 1, [str(number) for number in range(11)])
    write_shapes(tmp_path / name, 1, ["2", "10"])
    source = read(tmp_path)
    assert source.train.classes == source.test.classes == ["0", "1", "10", *"23456789"]
    assert source.test.labels.tolist() == [2, 3]


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("training_set", "test_set"),
        ("Training Data", "Validation Data"),
        ("TrainImages", "TestImages"),
        ("train2017", "val2017"),
        ("train", "dev"),
        ("train", "holdout"),
        ("trainset", "evalset"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("train/images", "valid/images"),
    ],
)
def test_split_folders_under_their_usual_names(tmp_path, caplog, train, test):
    caplog.set_level(logging.INFO)
    write_shapes(tmp_path / train, 2)
    write_shapes(tmp_path / test, 1)
    source = read(tmp_path)
    assert (source.train.classes, len(source.train), len(source.test)) == (["bar", "dot", "ring"], 6, 3)
    assert f"testing on {test.partition('/')[0]}/" in caplog.text


def test_classes_that_sound_like_splits_are_classes(tmp_path):
    classes = ["freight_train", "test_tube", "train_station"]
    assert read(write_shapes(tmp_path, 1, classes)).train.classes == classes


def test_splits_under_unknown_names_are_warned_of(tmp_path, caplog):
    for split in ("apprentissage", "essai"):
        write_shapes(tmp_path / split, 1)
    read(tmp_path)
    assert "for classes, though each holds bar, dot, ring" in caplog.text


def test_a_test_folder_may_spell_a_class_otherwise(tmp_path):
    write_shapes(tmp_path / "train", 1, ["cat", "dog"])
    write_shapes(tmp_path / "test", 1, ["Dog"])
    assert listed(read(tmp_path).test) == [("000.png", "dog")]


@pytest.mark.parametrize("memory_mb", [0, 8])
def test_test_images_that_are_also_training_images_are_counted(tmp_path, caplog, memory_mb):
    def check():
        source, steps = read(tmp_path), Preprocessing((200, 200), 3)
        sets = [
            ImageSet(part, steps, Data(memory_mb=memory_mb), torch.device("cpu"))
            for part in (source.train, source.test)
        ]
        warn_of_leaks(*(images.checked("") for images in sets))

    # Uncompressed scans whose first 64 kB are the same black.
    for number, name in enumerate(["train/a", "train/b", "test/c", "test/d"]):
        scan = Image.new("RGB", (200, 200))
        scan.paste("white", (0, 0, 30 + 40 * number, 60))
        (tmp_path / name).parent.mkdir(exist_ok=True)
        scan.save(tmp_path / f"{name}.bmp")
    check()
    assert not caplog.text
    shutil.copy(tmp_path / "train/a.bmp", tmp_path / "test/copy.bmp")
    check()
    assert "1 of the 3 test images are also training images" in caplog.text
    assert "copy.bmp" in caplog.text


def test_the_inference_batch_can_be_lowered(shapes, monkeypatch):
    def largest(**settings):
        images = ImageSet(read(shapes).test, Preprocessing((8, 8), 1), Data(**settings), torch.device("cpu"))
        return max(len(pixels) for _, pixels in images.batches(""))

    assert (largest(), largest(inference_batch=5)) == (36, 5)
    monkeypatch.setenv("FLINT_INFERENCE_BATCH", "2")
    assert largest(inference_batch=5) == 2
    monkeypatch.setenv("FLINT_INFERENCE_BATCH", "0")
    with pytest.raises(InputError, match="FLINT_INFERENCE_BATCH is '0'"):
        largest()


def test_clutter_is_ignored_at_any_depth(tmp_path):
    root = write_shapes(tmp_path / "photos", 2)
    for junk in (
        ".ipynb_checkpoints/a.png",
        "__MACOSX/bar/a.png",
        "bar/._a.jpg",
        "dot/Thumbs.db",
        "dot/x/.cache/a.png",
    ):
        (root / junk).parent.mkdir(parents=True, exist_ok=True)
        (root / junk).write_bytes(b"junk")
    (root / "ring" / "loop").symlink_to(root / "ring")
    assert read(root).train.labels.tolist() == [0, 0, 1, 1, 2, 2]
    assert read(tmp_path).train.classes == ["bar", "dot", "ring"]


def test_a_class_may_be_called_train(tmp_path):
    assert read(write_shapes(tmp_path, 1, ["bus", "train"])).train.classes == ["bus", "train"]


def test_an_unknown_split_is_not_taken_for_a_class(tmp_path):
    for split in ("train", "extra"):
        write_shapes(tmp_path / split, 1)
    with pytest.raises(InputError, match="extra beside train"):
        read(tmp_path)


def test_the_hold_out_is_seeded_stratified_and_leaves_a_lone_image_to_training(tmp_path):
    write_shapes(tmp_path, 10, ["a", "b"])
    source = read(write_shapes(tmp_path, 1, ["c"]))
    first, again, other = (split_source(source, Data(), seed) for seed in (0, 0, 1))
    assert first.test.labels.tolist() == [0, 0, 1, 1]
    assert sorted([*first.train.rows, *first.test.rows]) == list(range(21))
    assert first.test.rows.tolist() == again.test.rows.tolist() != other.test.rows.tolist()


def test_a_fingerprint_survives_a_move_but_not_an_edit(tmp_path):
    def fingerprint(folder):
        return ImageSet(read(folder).train, Preprocessing((16, 16), 1), Data(), torch.device("cpu")).fingerprint

    before = fingerprint(write_shapes(tmp_path / "a", 2))
    moved = shutil.move(tmp_path / "a", tmp_path / "b")
    assert fingerprint(moved) == before
    shutil.copy(moved / "bar/000.png", moved / "bar/001.png")
    assert fingerprint(moved) != before


def test_streamed_and_held_pixels_are_the_same(shapes):
    samples, steps, cpu = read(shapes).test, Preprocessing((10, 12), 3), torch.device("cpu")
    held, streamed = (ImageSet(samples, steps, Data(memory_mb=mb), cpu).checked("") for mb in (8, 0))
    assert held.held is not None
    assert streamed.held is None
    assert torch.equal(held.pixels(torch.tensor([30, 2])), streamed.pixels(torch.tensor([30, 2])))


@seeded
@given(st.tuples(*[st.integers(1, 6)] * 3), st.booleans(), st.data())
def test_idx_round_trips_and_any_cut_is_refused(tmp_path, shape, zipped, data):
    array = np.random.RandomState(0).randint(256, size=shape)
    path = write_idx(tmp_path / "file", array)
    content = gzip.compress(path.read_bytes()) if zipped else path.read_bytes()
    path.write_bytes(content)
    assert np.array_equal(read_idx(path), array)
    path.write_bytes(content[: data.draw(st.integers(0, len(content) - 1))])
    with pytest.raises(InputError, match="file"):
        read_idx(path)


@seeded
@given(st.sampled_from([b"", b"\0\0\x08\x01", b"\0\0\x08\x03", b"\x1f\x8b"]), st.binary(max_size=30))
def test_any_bytes_are_an_idx_array_or_an_input_error(tmp_path, start, rest):
    (tmp_path / "file").write_bytes(start + rest)
    try:
        assert read_idx(tmp_path / "file").size < len(start + rest)
    except InputError as error:
        assert "file" in str(error)


def test_idx_folders(tmp_path):
    raw = tmp_path / "MNIST" / "raw"
    raw.mkdir(parents=True)
    write_idx(raw / "train-images.idx3-ubyte", np.zeros((12, 4, 4)))
    with pytest.raises(InputError, match="lacks the IDX file of train labels"):
        read(tmp_path)
    write_idx(raw / "train-labels.idx1-ubyte", np.arange(11))
    with pytest.raises(InputError, match="do not belong together"):
        read(tmp_path)
    write_idx(raw / "train-labels.idx1-ubyte", np.arange(12))
    assert read(tmp_path).train.classes == [str(number) for number in range(12)]
    assert read(tmp_path).train.labels.tolist() == list(range(12))


@pytest.mark.parametrize("version", ["python", "binary"])
def test_cifar_as_downloaded(tmp_path, version):
    folder, planes = tmp_path / "set" / "cifar-10-batches", np.repeat(np.array([[10, 20, 30]] * 2, np.uint8), 1024, 1)
    folder.mkdir(parents=True)
    for name in ("data_batch_1", "test_batch"):
        if version == "python":
            (folder / name).write_bytes(pickle.dumps({b"data": planes, b"labels": [3, 9]}, protocol=3))
        else:
            (folder / f"{name}.bin").write_bytes(np.hstack([np.array([[3], [9]], np.uint8), planes]).tobytes())
    with tarfile.open(tmp_path / f"cifar-10-{version}.tar.gz", "w:gz") as archive:
        archive.add(folder, folder.name)
    for source in (read(folder), read(folder.parent), read(tmp_path)):
        assert source.test.images[1, 5, 7].tolist() == [10, 20, 30]
        assert [source.train.classes[label] for label in source.train.labels] == ["cat", "truck"]


def test_a_batch_pickled_in_column_order_keeps_its_pixels(tmp_path):
    planes = np.random.RandomState(0).randint(256, size=(2, 3072), dtype=np.uint8)
    for name in ("data_batch_1", "test_batch"):
        (tmp_path / name).write_bytes(pickle.dumps({b"data": np.asfortranarray(planes), b"labels": [3, 9]}, protocol=3))
    assert np.array_equal(read(tmp_path).test.images, planes.reshape(2, 3, 32, 32).transpose(0, 2, 3, 1))


def test_a_pickled_batch_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "data_batch_1").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(InputError, match="not a CIFAR-10 batch"):
        read(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_quickdraw_classes_are_the_files_found(tmp_path):
    np.save(tmp_path / "full_numpy_bitmap_cat.npy", np.ones((3, 784), np.uint8))
    np.save(tmp_path / "alarm clock.npy", np.zeros((2, 784), np.uint8))
    train = read(tmp_path).train
    assert (train.classes, train.images[:, 0, 0, 0].tolist()) == (["alarm clock", "cat"], train.labels.tolist())
    np.save(tmp_path / "dog.npy", np.zeros((2, 5)))
    with pytest.raises(InputError, match=r"dog\.npy holds float64"):
        read(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "path,label\nx/a.png,cat\nb.JPG,010\n",
        "\ufeffPath ;Label;\r\nx\\a.png; cat;\r\n;;\r\nb.JPG;010;\r\n",
        'sep=,\nMy photos, 2024\n\n,class,File name\n0,"cat","x/a.png"\n1,010,b.JPG',
        "image\tnote\tlabel\nx/a.png\ta, b\tcat\nb.JPG\t\t010\n",
        "x/a.png,cat\nb.JPG,010\n",
    ],
)
def test_a_csv_as_spreadsheets_save_it(tmp_path, text):
    (tmp_path / "list.csv").write_bytes(text.encode())
    train = read(tmp_path / "list.csv").train
    assert listed(train) == [("a.png", "cat"), ("b.JPG", "010")]
    assert train.images[0] == tmp_path / "x" / "a.png"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"path,label\na.png,\n", "line 2: the label is empty"),
        (b"path,label\na.png,x\na.png,y\n", "lines 2 and 3"),
        (b"path,site,kind\na.png,x,y\n", "found 'path', 'site', 'kind'"),
        (b"path,label,class\na.png,x,y\n", "several columns"),
        (b"path,label,split\na.png,x,spare\n", "split 'spare'"),
        (b"path,label\na.png,caf\xe9\n", "not UTF-8"),
    ],
)
def test_an_ambiguous_csv_names_the_cause(tmp_path, content, cause):
    (tmp_path / "list.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "list.csv")


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback server of the folder that it yields, standing in for the QuickDraw and MNIST hosts."""
    from torchvision.datasets import MNIST

    (folder := tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(arrays, "QUICKDRAW_URL", f"http://127.0.0.1:{running.server_port}/")
        monkeypatch.setattr(MNIST, "mirrors", [arrays.QUICKDRAW_URL])
        yield folder
        running.shutdown()


def test_a_named_set_downloads_once(server):
    classes = ["ant", "apple", "banana", "carrot", "cat", "cow", "dog", "frog", "grapes", "lion"]
    for name in classes:
        np.save(server / f"{name}.npy", np.zeros((2, 784), np.uint8))
    assert read_source(Data(dataset="quickdraw")).train.classes == classes
    shutil.rmtree(server)
    assert len(read_source(Data(dataset="quickdraw")).train) == 20


def test_a_failed_or_damaged_download_names_data_and_leaves_nothing(server, tmp_path, monkeypatch):
    monkeypatch.setattr("torchvision.datasets.MNIST.resources", [("a.gz", hashlib.md5(b"right").hexdigest())])
    with pytest.raises(InputError, match=r"404.*--data"):
        arrays.dataset_folder("mnist")
    (server / "a.gz").write_bytes(b"wrong")
    with pytest.raises(InputError, match=r"damaged.*--data"):
        arrays.dataset_folder("mnist")
    assert not list((tmp_path / "cache").glob("mnist/*"))
    (server / "a.gz").write_bytes(b"right")
    assert (arrays.dataset_folder("mnist") / "a.gz").read_bytes() == b"right"


def test_renaming_keeps_the_order_of_the_folders(tmp_path):
    write_shapes(tmp_path / "set", 2, ["n01", "n02"])
    source = read_source(Data(path=str(tmp_path / "set"), rename={"n01": "zebra", "n02": "ant"}))
    assert (source.train.classes, source.train.labels.tolist()) == (["zebra", "ant"], [0, 0, 1, 1])


def test_loose_images_beside_one_folder_are_not_dropped_in_silence(tmp_path, caplog):
    write_shapes(tmp_path / "set/old", 1)
    (tmp_path / "set/loose.png").write_bytes((tmp_path / "set/old/bar/000.png").read_bytes())
    read_source(Data(path=str(tmp_path / "set")))
    assert "loose.png" in caplog.text


def test_a_csv_path_may_start_with_a_tilde(tmp_path):
    (tmp_path / "list.csv").write_text("path,label\n~scan1.png,a\n")
    assert read_source(Data(path=str(tmp_path / "list.csv"))).train.name(0) == str(tmp_path / "~scan1.png")


def test_validating_never_touches_the_images_held_out_for_testing(tmp_path):
    source = read_source(Data(path=str(write_shapes(tmp_path / "set", 25))))
    test = split_source(source, Data(), 0).test
    splits = split_source(source, Data(validate_only=True), 0)
    assert (len(splits.train), len(splits.test), len(test)) == (48, 12, 15)
    assert not set(test.rows) & {*splits.train.rows, *splits.test.rows}


def test_units_join_groups_and_near_copies(tmp_path):
    paths = sorted(write_shapes(tmp_path, 2).rglob("*.png"))
    ImageOps.mirror(Image.open(paths[1])).save(paths[2])
    rows = [
        f"{path},{path.parent.name},{group}" for path, group in zip(paths, ["a", "a", "b", "b", "", ""], strict=True)
    ]
    (tmp_path / "t.csv").write_text("\n".join(["path,label,who", *rows]))
    data = Data(path=str(tmp_path / "t.csv"), columns={"group": "who"})
    found = ImageSet(read_source(data).train, Preprocessing((16, 16), 1), data, torch.device("cpu"))
    assert found.units.tolist() == [0, 0, 0, 0, 4, 5]


def test_a_file_is_decoded_once_until_it_changes(tmp_path, monkeypatch):
    loaded = []
    plain_image = images.plain_image
    monkeypatch.setattr(images, "plain_image", lambda *given: loaded.append(1) or plain_image(*given))
    samples = read(write_shapes(tmp_path, 3, seed=731)).train

    def passed_over():
        found = ImageSet(samples, Preprocessing((13, 11), 1), Data(memory_mb=0), torch.device("cpu")).checked("")
        return found.pixels(found.units)

    assert torch.equal(passed_over(), passed_over())
    assert len(loaded) == 9
    Image.new("L", (20, 20), 255).save(samples.images[0])
    assert passed_over()[0].min() == 1
