import json

import pytest

from flint_cli.config.class_files import class_list
from flint_cli.support.errors import InputError


def classes(tmp_path, name, text, encoding="utf-8"):
    (tmp_path / name).write_text(text, encoding)
    return class_list(str(tmp_path / name))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '["dog", "cat"]'),
        ("a.json", '{\n  "1": "cat",\n  "0": "dog"\n}'),
        ("a.json", '[" dog", "cat "]'),
        ("a.json", '{"cat": 1, "dog": 0}'),
        ("a.json", '{"0": ["dog", "a word"], "1": ["cat", "another"]}'),
        ("a.json", '{"categories": [{"id": 1, "name": "cat"}, {"id": 0, "name": "dog"}]}'),
        ("config.json", '{"hidden_size": 8, "id2label": {"0": "dog", "1": "cat"}}'),
        ("a,b.txt", '["dog", "cat"]'),
        ("a.txt", "{0: 'dog',\n 1: 'cat'}"),
        ("data.yaml", "nc: 2\nnames:\n  0: dog\n  1: cat"),
        ("a.txt", "dog\r\ncat\r\n\r\n"),
        ("a.txt", "dog, cat\n"),
        ("a.csv", "index,name\n1,cat\n0,dog\n"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_class_files_give_the_names_in_output_order(tmp_path, name, text, encoding):
    assert classes(tmp_path, name, text, encoding) == ["dog", "cat"]


@pytest.mark.parametrize("write", [json.dumps, repr])
def test_names_that_are_numbers_are_told_from_outputs(tmp_path, write):
    folders = sorted(map(str, range(12)))
    assert classes(tmp_path, "a.txt", write(dict(enumerate(folders)))) == folders
    assert classes(tmp_path, "a.txt", write({name: output for output, name in enumerate(folders)})) == folders


def test_typed_names_may_be_many_or_quoted():
    assert class_list('dog, "tench, Tinca tinca"') == ["dog", "tench, Tinca tinca"]
    assert len(class_list(",".join(f"class {number}" for number in range(999)))) == 999


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"1": "dog", "2": "cat"}', "numbers its classes 1, 2, but outputs run from 0 to 1"),
        ('{"n01": "dog", "n02": "cat"}', "does not list classes"),
        ('["dog",\n"cat"', "line 2"),
        ("[]", "does not list classes"),
        ("", "is empty"),
    ],
)
def test_a_file_that_gives_no_order_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        classes(tmp_path, "a.json", text)
