import csv
import io
import logging

import pytest

from flint_cli.config.data import Data
from flint_cli.data.sources import read_source, with_classes
from flint_cli.support.errors import InputError

PETS = ["cat", "dog", "cat", "dog"]


@pytest.fixture
def read(tmp_path):
    """Reads a table that lies beside 0.png to 11.png, or beside `images`."""

    def read(text, images=None, name="list.csv", encoding="utf-8", **settings):
        for image in images or [f"{number}.png" for number in range(12)]:
            (tmp_path / image).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / image).touch()
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding)
        return read_source(Data(path=str(tmp_path / name), **settings))

    return read


def table(heading, *columns):
    rows = [",".join(map(str, [f"{number}.png", *cells])) for number, cells in enumerate(zip(*columns, strict=True))]
    return "\n".join([heading, *rows])


def labels(samples):
    return [samples.classes[label] for label in samples.labels]


def files(samples, folder):
    return [path.relative_to(folder).as_posix() for path in samples.images]


@pytest.mark.parametrize(
    "heading",
    [
        "image_id,labels",
        "id,target",
        "image_name,level",
        "img_path,target",
        "id_code,diagnosis",
        "Image Index,Finding Labels",
        "fname,y",
        "Bild,Klasse",
    ],
)
@pytest.mark.parametrize("suffix", [".png", ""])
def test_columns_are_found_under_other_headings(read, tmp_path, heading, suffix):
    source = read(table(heading, PETS).replace(".png", suffix))
    assert labels(source.train) == PETS
    assert files(source.train, tmp_path) == ["0.png", "1.png", "2.png", "3.png"]


@pytest.mark.parametrize(
    ("heading", "train", "test"),
    [
        ("split", "train", "dev"),
        ("subset", "train", "test"),
        ("set", "train", "val"),
        ("data set", "Training", "Validation"),
        ("Usage", "Training", "PublicTest"),
        ("fold", "train", "holdout"),
        ("is_valid", False, True),
        ("is_test", 0, 1),
        ("is_train", "TRUE", "FALSE"),
        ("is_training_image", 1, 0),
    ],
)
def test_split_columns_under_their_usual_names(read, caplog, heading, train, test):
    caplog.set_level(logging.INFO)
    source = read(table(f"path,label,{heading}", PETS, [train, train, train, test]))
    assert (labels(source.train), labels(source.test)) == (PETS[:3], ["dog"])
    assert (
        f"images in the column 'path', labels in 'label' and splits in '{heading}' (testing on {test})" in caplog.text
    )


def test_splits_numbered_as_in_celeba(read):
    source = read(table("img_filename,y,split,place", [0, 1, 0, 1], [0, 0, 1, 2], [1, 1, 0, 0]))
    assert (labels(source.train), labels(source.test)) == (["0", "1"], ["0", "1"])


@pytest.mark.parametrize(
    "text",
    [
        table("path,label,set", PETS, ["hearts", "clubs", "hearts", "clubs"]),
        table("path,label", ["train", "test", "train", "test"]),
        table("path,bus,train", [1, 0, 1, 0], [0, 1, 0, 1]),
        table("path,label,vehicle", PETS, ["train", "bus", "car", "train"]),
        table("", ["train", "bus", "train", "bus"]),
    ],
)
def test_what_only_looks_like_a_split_is_none(read, text):
    source = read(text)
    assert (len(source.train), len(source.train.classes), source.test) == (4, 2, None)


@pytest.mark.parametrize(
    ("spelt", "classes"),
    [
        (["0", "1", "0.0", "1.0"], ["0", "1"]),
        (["2", "10", "2.00", "1.0e+01"], ["2", "10"]),
        (["0.0", "1.000000000000000000e+01", "0E+00", "10.0"], ["0", "10"]),
        (["cat", "Dog", "cat", "Dog"], ["cat", "Dog"]),
        (["a", "A", "a", "A"], ["a", "A"]),
        (["red fox", "éland", "red  fox", "e\u0301land"], ["red fox", "éland"]),
    ],
)
def test_spellings_of_a_label_are_one_class(read, spelt, classes):
    assert labels(read(table("path,label", spelt)).train) == classes * 2


def test_stray_capitals_neither_add_a_class_nor_change_the_order(read, caplog):
    train = read(table("path,label", ["cat", "cat", "Cat", "Dog", "Dog", "dog"])).train
    assert (train.classes, train.labels.tolist()) == (["cat", "Dog"], [0, 0, 0, 1, 1, 1])
    assert "'Cat' as 'cat'" in caplog.text


@pytest.mark.parametrize("missing", ["nan", "NaN", "NA", "#N/A", "null", "<NA>", ""])
def test_a_missing_label_is_refused_or_skipped_by_line(read, caplog, missing):
    text = table("path,label", ["cat", missing, "dog", missing])
    with pytest.raises(InputError, match=r"line 3: .* lines: 5\..*--skip-bad"):
        read(text)
    assert labels(read(text, skip_bad=True).train) == ["cat", "dog"]
    assert "Rows skipped: 2" in caplog.text


def test_a_class_that_is_named_is_never_missing(read):
    assert labels(read(table("path,label", ["NA", "EU"]), classes=["EU", "NA"]).train) == ["NA", "EU"]


def test_an_image_may_be_listed_in_both_splits(read, tmp_path):
    source = read("path,label,split\n0.png,cat,train\n0.png,cat,test")
    assert files(source.train, tmp_path) == files(source.test, tmp_path) == ["0.png"]


def test_a_test_split_may_lack_labels(read):
    source = read(table("path,label,split", ["cat", "dog", ""], ["train", "train", "test"]))
    assert (labels(source.train), source.test.labelled) == (["cat", "dog"], False)


def test_numbers_are_in_numeric_order(read):
    assert read(table("path,label", range(12))).train.labels.tolist() == list(range(12))
    assert read(table("path,label", [10, -1, 2.5])).train.classes == ["-1", "2.5", "10"]


def test_numbers_are_the_outputs_of_named_classes(read):
    source = read(table("path,label", [2, 0]))
    assert labels(with_classes(source, ["fox", "dog", "cat"]).train) == ["cat", "fox"]
    with pytest.raises(InputError, match="classes that the model lacks"):
        with_classes(source, ["fox", "dog"])


@pytest.mark.parametrize(("yes", "no"), [(1, 0), (1.0, 0.0), ("1.00e+00", "0.00e+00"), (True, False), (1, "")])
def test_one_hot_columns_are_classes_in_their_own_order(read, yes, no):
    train = read(table("image,fox,cat,age,dog", [yes, no, no], [no, no, yes], [7, 3, 4], [no, yes, no])).train
    assert (train.classes, train.labels.tolist()) == (["fox", "cat", "dog"], [0, 2, 1])


@pytest.mark.parametrize(
    ("text", "images", "classes"),
    [
        ("0.png 1\n1.png 0\n", ["0.png", "1.png"], ["1", "0"]),
        ("a b/c d.png  red fox\ne.png\tcat\n", ["a b/c d.png", "e.png"], ["red fox", "cat"]),
        ("path label\n0.png 1\n1.png 0\n", ["0.png", "1.png"], ["1", "0"]),
        ("a_1 cat\nb_2 dog\n", ["a_1.jpg", "b_2.jpg"], ["cat", "dog"]),
    ],
)
def test_lists_of_path_and_label(read, tmp_path, text, images, classes):
    train = read(text, images, "list.txt").train
    assert (files(train, tmp_path), labels(train)) == (images, classes)


AWKWARD = ["tench, Tinca", "a;b", 'the "big" one', "0,5", "it's"]


def saved(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("suffix", [".png", ""])
@pytest.mark.parametrize("step", [1, -1])
def test_cells_may_hold_any_other_delimiter(read, delimiter, quoting, suffix, step):
    rows = [["image", "note", "label"], *([f"{n}{suffix}", "x; y,\nz", name] for n, name in enumerate(AWKWARD))]
    train = read(saved([row[::step] for row in rows], delimiter=delimiter, quoting=quoting)).train
    assert labels(train) == AWKWARD
    assert [path.name for path in train.images] == [f"{n}.png" for n in range(5)]


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("first", range(len(AWKWARD)))
def test_without_headings_a_label_does_not_pass_for_the_delimiter(read, delimiter, first):
    names = [AWKWARD[first], "cat"]
    assert labels(read(saved([["0.png", names[0]], ["1.png", "cat"]], delimiter=delimiter)).train) == names


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("line_end", ["\n", "\r\r\n"])
def test_a_title_does_not_give_the_delimiter(read, delimiter, line_end):
    rows = saved([["id", "label"], *enumerate(PETS)], delimiter=delimiter, lineterminator=line_end)
    assert labels(read(f"My photos, May\n\n{rows}").train) == PETS


@pytest.mark.parametrize("text", ["a.png\nb, c.png", 'path\na.png\n"b, c.png"', '"path"\r\n"a.png"\r\n"b, c.png"\r\n'])
def test_one_column_is_a_list_of_images(read, tmp_path, text):
    train = read(text, ["a.png", "b, c.png"]).train
    assert (files(train, tmp_path), train.classes) == (["a.png", "b, c.png"], [])


def test_ids_in_one_column_may_hold_spaces(read, tmp_path):
    train = read("red fox/1\nred fox/2\ncat/3", ["red fox/1.png", "red fox/2.png", "cat/3.png"]).train
    assert (files(train, tmp_path), train.classes) == (["red fox/1.png", "red fox/2.png", "cat/3.png"], [])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('path,label\n0.png,cat\n1.png,"dog\n2.png,cat\n3.png,dog\n', "unclosed quote"),
        ('path,label\n0.png,"cat\n1.png,dog\n2.png,"cat\n3.png,dog\n', "line 4.*unclosed quote"),
        ("path,label\n0.png,cat\n1.png;dog\n", "line 3 .* ';' after its path.* parted by ','"),
        ('path,label\n"0.png,cat"\n"1.png,dog"\n', "line 2 .*whole row in quotes"),
    ],
)
@pytest.mark.parametrize("skip_bad", [False, True])
def test_no_row_is_lost_to_a_stray_quote_or_delimiter(read, text, cause, skip_bad):
    with pytest.raises(InputError, match=cause):
        read(text, skip_bad=skip_bad)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-8"])
def test_a_byte_order_mark_gives_the_encoding(read, encoding):
    assert labels(read("\ufeff" + table("path,label", ["猫", "café"]), encoding=encoding).train) == ["猫", "café"]


def test_ids_find_their_images_in_a_competitions_folders(read, tmp_path):
    images = ["train_images/007.jpg", "train_images/a.1.jpg", "test_images/007.jpg"]
    train = read("id,label\n7,cat\na.1,dog", images, "train.csv").train
    assert files(train, tmp_path) == images[:2]


def test_a_table_in_a_folder_of_its_own_lists_paths_from_above(read, tmp_path):
    train = read("path,label\nimages/a.png,cat", ["images/a.png"], "meta/list.csv").train
    assert files(train, tmp_path) == ["images/a.png"]


def test_a_lost_image_is_not_taken_from_elsewhere(read, tmp_path):
    train = read("path,label\na.png,cat\nb.png,dog", ["a.png", "old/b.png"]).train
    assert files(train, tmp_path) == ["a.png", "b.png"]


def test_an_id_that_fits_two_images_is_refused(read):
    with pytest.raises(InputError, match=r"line 2: 'a' could be any of .*a\.jpg.*a\.png"):
        read("id,label\na,cat", ["a.png", "a.jpg"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table("path,label,class", PETS, PETS), r"could be the label: 'label', 'class'.*data\.columns\.label"),
        (table("path,site,kind", PETS, PETS), r"which column .* is the label.*data\.columns\.label"),
        (table("left,right,label", ["5.png", "6.png"], PETS[:2]), r"could be the path.*data\.columns\.path"),
        (table("path,label,set,phase", PETS[:2], ["train", "val"], ["val", "train"]), r"data\.columns\.split"),
        (table("path,label,subset", PETS[:2], ["train", "extra"]), r"line 3: split 'extra'.*data\.columns\.split"),
        (table("path,cat,dog", [1] * 9, [0] * 8 + [1]), "line 10 marks several classes: 'cat', 'dog'"),
        (table("path,a,b,c", [1] * 8 + [0], [0] * 9, [0] * 8 + ["1?"]), r"line 10: 'c' holds '1\?'"),
        (table("path,label", PETS) + "\nTotal,4", "line 6: 'Total' is not the path of an image"),
    ],
)
def test_an_ambiguous_table_says_what_to_set(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_columns_can_be_named_outright(read, tmp_path):
    text = table("left,right,label,Kind,split,part", ["5.png", "6.png"], "xy", PETS[:2], "ab", ["train", "test"])
    source = read(text, columns={"path": "right", "label": "kind", "split": "part"})
    assert (files(source.test, tmp_path), labels(source.test)) == (["6.png"], ["dog"])
    source = read(text, columns={"path": "left", "label": "none", "split": "none"})
    assert (len(source.train), source.train.labelled, source.test) == (2, False, None)
    with pytest.raises(InputError, match=r"no such column\. Did you mean 'right'"):
        read(text, columns={"path": "rigth"})


def test_labels_that_the_recipe_lists_stay_as_they_are_spelt(read):
    spelt = ["1", "1.0", "nan", "Cat", "cat"]
    source = read(table("path,label,subset", spelt, ["train"] * 4 + ["test"]), classes=spelt, columns={"split": "none"})
    assert (labels(source.train), source.test) == (spelt, None)
