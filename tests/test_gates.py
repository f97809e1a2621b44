import json
import re
from pathlib import Path

import pytest
from conftest import flint

from flint_cli.engine.gates import Gate, check_audit, check_metrics
from flint_cli.run.names import Names, read_names
from flint_cli.support.errors import InputError

METRICS = {"fidelity": 0.98, "overlap": None, "per_class": {"a[1]>=b": {"fidelity": 0.5}}}
PAIRS = [
    {"class": "cat", "attribute": 1, "drop": 0.01},
    {"class": "dog", "attribute": 1, "drop": 0.3},
    {"class": "dog", "attribute": 2, "drop": 0.9},
]


@pytest.mark.parametrize(
    ("text", "met"),
    [
        ("fidelity>=0.98", True),
        (" fidelity > .98 ", False),
        ("fidelity>=97.5%", True),
        ("overlap<=0.5", False),
        ("overlap>=0", False),
        ("fidelity[a[1]>=b]<0.6", True),
    ],
)
def test_gates_on_measures(text, met):
    assert check_metrics(Gate.parse(text), METRICS)["met"] is met


@pytest.mark.parametrize("text", ["fidelity", "fidelity=>1", "fidelity>=0,98", "fidelty>=1", "fidelity[cow]>=1"])
def test_a_bad_gate_is_an_input_error(text):
    with pytest.raises(InputError, match=re.escape(text)):
        check_metrics(Gate.parse(text), METRICS)


@pytest.mark.parametrize(
    ("text", "value", "met"),
    [
        ("drop[mark]<=0.05", 0.3, False),
        ("drop[logo]>=0.005", 0.01, True),
        ("drop[2]<=1", 0.9, True),
        ("drop<=0.5", 0.9, False),
        ("drop[old]<=0.05", None, True),
        ("drop[unseen]<=0.05", None, False),
    ],
)
def test_an_audit_gate_takes_the_worst_class(text, value, met):
    result = check_audit(Gate.parse(text), PAIRS, Names({1: "mark + logo", 3: "unseen"}, ["old"]), 4)
    assert (result["value"], result["met"]) == (value, met)


def test_gates_set_the_exit_status_and_the_summary(run, monkeypatch):
    assert "--run" in flint("evaluate", "--require", "fidelity>=0", status=2).err
    monkeypatch.setenv("FLINT_RUN", str(run))
    flint("evaluate", "--require", "fidelity[dot]>=0.5", "--summary", "page.md")
    failed = flint("evaluate", "--require", "conciseness<=0", "--summary", "page.md", "--json", status=3)
    assert failed.json["gates"][0]["met"] is False
    assert re.findall("^## .*", Path("page.md").read_text(), re.M) == [
        "## flint evaluate: passed",
        "## flint evaluate: FAILED",
    ]
    assert "Did you mean 'fidelity'" in flint("evaluate", "--require", "fidelty>=0", status=2).err
    assert "watermark" in flint("audit", "--require", "drop[watermark]<=1", status=2).err


def test_names_as_people_type_them(tmp_path):
    path = tmp_path / "names.yaml"
    path.write_bytes("\ufeff# mine\r\n0: no\r\n'1': 010 \r\n02: 猫\r\n3:\r\n".encode())
    assert read_names(path, 4).by_attribute == {0: "no", 1: "010", 2: "猫"}
    for text, cause in [("4: a", "0 to 3"), ("1: [red]", "quotes"), ("1: a\n01: b", "twice"), ("a: b: c", "line 1")]:
        path.write_text(text)
        with pytest.raises(InputError, match=cause):
            read_names(path, 4)


def test_naming_keeps_the_other_names_and_never_overwrites_a_broken_file(run, shapes):
    (run / "names.yaml").write_text("0: by hand\n")
    flint("name", 1, "first")
    flint("name", 1, "second: try")
    record = flint("explain", shapes / "test/bar/000.png", "--all", "--json", "--no-pictures").json
    assert {entry["name"] for entry in record["attributes"]} == {"by hand", "second: try", None}
    assert flint("name", 0, "", "--json").json["names"] == [{"attribute": 1, "name": "second: try"}]
    (run / "names.yaml").write_text("0: [broken\n")
    flint("name", 2, "x", status=2)
    assert (run / "names.yaml").read_text() == "0: [broken\n"


def test_a_survey_swaps_two_in_five_by_seed_and_scores_answers(run):
    assert "two or more" in flint("survey", "make", status=2).err
    (run / "names.yaml").write_text("".join(f"{j}: part {j}\n" for j in range(5)))
    first, again, other = (flint("survey", "make", "--seed", seed, "--json").json for seed in (0, 0, 1))
    assert first["key"] == again["key"] != other["key"]
    key = json.loads(Path(first["key"]).read_text())
    assert [q["right"] for q in key["questions"]] == [
        q["description"] == f"part {q['attribute']}" for q in key["questions"]
    ]
    assert sum(not question["right"] for question in key["questions"]) == 2
    answers = {
        "sharp": ["agree" if question["right"] else "disagree" for question in key["questions"]],
        "unsure": ["not_sure" if question["right"] else None for question in key["questions"]],
    }
    for reader, given in answers.items():
        Path(reader).write_text(json.dumps({"survey": key["survey"], "reader": reader, "answers": given}))
    assert flint("survey", "score", *answers, "--json").json == {
        "readers": 2,
        "unanswered": 2,
        "right": {"answers": 6, "agree": 0.5, "not_sure": 0.5, "disagree": 0},
        "wrong": {"answers": 2, "agree": 0, "not_sure": 0, "disagree": 1},
    }
    assert "same reader" in flint("survey", "score", "sharp", "sharp", status=2).err
    assert "--key" in flint("survey", "score", "sharp", "--key", other["key"], status=2).err
