"""names.yaml as people edit it, and the edits that the report page saves."""

import json
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import flint

import flint_cli
from flint_cli.run.names import read_names

COMMENTED = """\
# Checked on the March photos.
# The stock agency's mark:
3: logo #2  # the round one
1: "a # in quotes"   # quoted

# Not sure of this one.
4: sea # or lake
gone:
# Lost in the retraining.
- ruler
# The end.
"""


def names(run):
    return flint_cli.name(flint_cli.open_run(run, device="cpu")).names


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("3: logo #2", "logo #2"),
        ("3: #2", "#2"),
        ("3: logo #2 of 3 # seen twice", "logo #2 of 3"),
        ("3: logo#2", "logo#2"),
        ("3: 'logo #2'", "logo #2"),
        ("3: logo # 2 of them", "logo"),
        ("3: 'logo' #2nd try", "logo"),
        ("{3: logo} #2", "logo"),
    ],
)
def test_a_number_sign_belongs_to_the_name_or_to_a_comment(tmp_path, line, name):
    path = tmp_path / "names.yaml"
    path.write_text(line)
    for _ in range(2):
        found = read_names(path, 6)
        assert found.by_attribute == {3: name}
        found.write(path)
    assert line.rpartition("#")[2].strip("'") in path.read_text()


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_comments_outlive_edits(run, encoding, newline):
    path = run / "names.yaml"
    path.write_text(COMMENTED, encoding, newline=newline)
    flint("name", 0, "beak")
    assert "# Not sure of this one.\n4: sea # or lake\n" in path.read_text()
    flint("name", 4, "")
    assert names(run) == {0: "beak", 1: "a # in quotes", 3: "logo #2"}
    for words in ("March", "agency", "# the round one", "# quoted", "Not sure", "or lake", "Lost in", "The end"):
        assert path.read_text().count(words) == 1


def test_editors_at_once_lose_nothing(run):
    editors = [flint_cli.open_run(run, device="cpu") for _ in range(6)]
    assert not any(editor.names.by_attribute for editor in editors)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(flint_cli.name, editors, range(6), "abcdef"))
    assert names(run) == dict(enumerate("abcdef"))


def test_import_applies_names_and_prints_the_repair(run, tmp_path):
    flint("name", 0, "kept")
    flint("name", 1, "dropped")
    edits = tmp_path / "edits.json"
    edits.write_text(json.dumps({"names": {"3": " sea ", "1": ""}, "unwanted": [3, 2, 3]}), "utf-8-sig")
    result = flint("name", "--import", edits, "--json").json
    assert names(run) == {0: "kept", 3: "sea"}
    assert result["unwanted"] == [2, 3]
    assert shlex.split(result["repair"])[:2] == ["flint", "repair"]
    assert result["repair"].endswith("-repaired --attribute 2 --attribute 3")
    assert result["repair"] in flint("name", "--import", edits).out


def test_import_takes_either_key_alone(run, tmp_path):
    edits = tmp_path / "edits.json"
    edits.write_text('{"names": {"2": "sky"}}')
    assert "repair" not in flint("name", "--import", edits).out
    edits.write_text('{"unwanted": [2]}')
    result = flint_cli.name(flint_cli.open_run(run, device="cpu"), import_file=edits)
    assert (result.names, result.unwanted) == ({2: "sky"}, [2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"names": {"0": "sea", "6": "sky"}}', "attribute 6"),
        ('{"names": {"0": "sea"}, "unwanted": [-1]}', "attribute -1"),
        ('{"names": {"0": "sea", "one": "sky"}}', "names: one"),
        ('{"names": {"0": "sea", "1": 5}}', "names: 1"),
        ('{"names": {"0": "sea"}, "unwanted": [true]}', "unwanted: 0"),
        ('{"names": {"0": "sea"}, "unwnated": [1]}', "unwnated"),
        ('{"names": {"0": "sea"', "Invalid JSON"),
        ("{}", "neither"),
        ("[]", "object"),
    ],
)
def test_a_faulty_import_writes_nothing(run, tmp_path, text, message):
    before = (run / "names.yaml").read_bytes()
    (tmp_path / "edits.json").write_text(text)
    assert message in flint("name", "--import", "edits.json", status=2).err
    assert (run / "names.yaml").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([1, "sea", "--auto"], "not both"),
        (["--search", "sea", "--accept"], "not both"),
        (["--vocabulary", "words.txt"], "--auto"),
        (["--accept"], "flint name --auto"),
    ],
)
def test_flags_that_do_not_go_together(run, arguments, message):
    assert message in flint("name", *arguments, status=2).err
