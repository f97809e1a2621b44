import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from conftest import flint

from flint_cli.cues import Background, MarkCue, SubjectSwap
from flint_cli.experiment import Estimate, Measurement
from flint_cli.features.audit.doubts import Coverage
from flint_cli.features.audit.pairs import Pair, RarePair
from flint_cli.features.audit.requirements import MEASURES as AUDIT_MEASURES
from flint_cli.features.audit.requirements import Requirement, on_carried, on_pairs
from flint_cli.features.audit.result import Audit
from flint_cli.features.evaluate.requirements import MEASURES as EVALUATE_MEASURES
from flint_cli.features.evaluate.requirements import check_measures
from flint_cli.gates import Gate
from flint_cli.output.summary import gate_rows, junit_text
from flint_cli.regions.masks import SubjectSource
from flint_cli.run.measures import ClassMeasures, Measures
from flint_cli.run.names import Names, read_names
from flint_cli.support.errors import InputError
from flint_cli.verdict import Finding

PER_CLASS = {
    "a[1]>=b": ClassMeasures.model_construct(images=98, fidelity=0.5),
    "rare": ClassMeasures.model_construct(images=2, fidelity=1.0),
}
for row in PER_CLASS.values():
    vars(row)["labelled_images"] = None
MEASURES = Measures.model_construct(
    images=100,
    fidelity=0.98,
    fidelity_baseline=0.5,
    overlap=None,
    disagreements=2,
    worst_class="a[1]>=b",
    per_class=PER_CLASS,
)


def pair(name, attribute, drop, trials=100):
    interval = [drop - 0.01, drop + 0.01]
    return Pair.model_construct(class_name=name, attribute=attribute, drop=drop, trials=trials, drop_interval=interval)


def finding(kind, effect, high=None, shift=0.0, unexplained=None, decision=None, **figures):
    """Whatever is above 0.1 is beyond chance, and its shift is small unless one is given."""
    cue = {"mark": MarkCue, "object": SubjectSwap}.get(kind, Background)
    found = effect is not None and Measurement(
        images=50,
        turned=effect,
        control=0,
        effect=Estimate(effect, effect - 0.02, effect + 0.02 if high is None else high),
        shift=None if shift is None else Estimate(shift, shift - 0.05, shift + 0.05),
        is_significant=effect > 0.1,
        is_shifted=(shift or 0) > 0.1,
        **{"area": 0.5} | figures,
    )
    own = cue(class_index=0, class_name="cat", attributes=[1], kind=kind, unexplained=unexplained)
    return Finding(cue=own, found=found or None, available=50, decision=decision)


def stand_in_run(names=None):
    return SimpleNamespace(names=Names(names or {}), suggestions={}, attribute_count=5)


def audit_of(tested, source="model", **coverage):
    subject = SubjectSource(source=source, description="")
    return Audit(
        stand_in_run(),
        None,
        Coverage(images=500, subject=subject, searched_traits=any(one.found for one in tested), **coverage),
        None,
        tested,
        [],
    )


def decided(text, audit):
    return Requirement(Gate.parse(text, AUDIT_MEASURES)).decide(audit, None)


@pytest.mark.parametrize(
    ("text", "met"),
    [
        ("fidelity>=0.98", True),
        (" fidelity > .98 ", False),
        ("fidelity>=97.5%", True),
        ("overlap<=0.5", False),
        ("overlap>=0", False),
        ("fidelity[a[1]>=b]<0.6", True),
        ("fidelity[rare]>=0.9", False),
        ("images[rare]>=2", True),
    ],
)
def test_gates_on_measures(text, met):
    assert check_measures(Gate.parse(text, EVALUATE_MEASURES), MEASURES).met is met


def test_a_gate_gives_its_interval_and_count_and_says_what_it_needs():
    result = check_measures(Gate.parse("fidelity>=0.9", EVALUATE_MEASURES), MEASURES)
    assert (result.images, result.interval) == (100, pytest.approx([0.930, 0.994], abs=1e-3))
    result = check_measures(Gate.parse("fidelity[rare]>=0.95", EVALUATE_MEASURES), MEASURES)
    assert (result.value, result.images, result.needs) == (1, 2, 20)
    assert "needs 20" in result.note


@pytest.mark.parametrize(
    "text",
    ["fidelity", "fidelity=>1", "fidelity>=0,98", "fidelty>=1", "fidelity[cow]>=1", "fidelity>=98", "flip<=10"],
)
def test_a_bad_gate_is_an_input_error(text):
    with pytest.raises(InputError, match=re.escape(text)):
        check_measures(Gate.parse(text, [*EVALUATE_MEASURES, *AUDIT_MEASURES]), MEASURES)


@pytest.mark.parametrize(
    ("text", "value", "met"),
    [
        ("drop[mark]<=0.05", 0.3, False),
        ("drop[logo]>=0.005", 0.01, True),
        ("drop[2]<=1", 0.9, True),
        ("drop<=0.5", 0.9, False),
        ("drop[unseen]<=0.05", None, False),
        ("drop[unseen]>=0", None, False),
        ("drop[4]<=0.05", 0.0, False),
        ("drop[4]<=0.1", 0.0, True),
    ],
)
def test_an_audit_gate_takes_the_worst_class(text, value, met, monkeypatch):
    pairs = [pair("cat", 1, 0.01), pair("dog", 1, 0.3), pair("dog", 2, 0.9), pair("dog", 4, 0.0, trials=12)]
    gate = Gate.parse(text, AUDIT_MEASURES)
    monkeypatch.setattr("flint_cli.features.audit.requirements.read_carried", lambda run, name: [])
    named = Requirement.of(stand_in_run({1: "mark + logo", 3: "unseen"}), gate).named
    result = on_pairs(gate, pairs, [RarePair(class_name="cat", attribute=3, images=2)], named)
    assert (result.value, result.met) == (value, met)


SUBJECT = finding("object", 0.9)


@pytest.mark.parametrize(
    ("text", "tested", "value", "met"),
    [
        ("effect[mark]<=0.05", [finding("mark", 0.4), SUBJECT], 0.4, False),
        ("effect[mark]<=0.05", [finding("context", 0.4, unexplained=0.2), SUBJECT], 0, True),
        ("effect[mark]<=0.05", [finding("context", 0.4, unexplained=0.9), SUBJECT], 0.4, False),
        ("effect[mark]<=0.05", [finding("context", 0.4), SUBJECT], 0.4, False),
        ("effect[mark]<=0.05", [finding("context", None), SUBJECT], 0, False),
        ("effect[mark]<=0.05", [finding("unknown", 0.4)], 0, True),
        ("effect<=0.15", [finding("unknown", 0.4)], 0.4, False),
        ("effect<=0.15", [finding("context", 0.0, lost=Estimate(0.9, 0.8, 1), is_lost=True)], 0.9, False),
        ("effect<=0.15", [finding("context", 0.0, damage=0.8)], 0, False),
        ("effect[mark]>=0", [SUBJECT], None, False),
        ("effect[mark]<=0.05", [finding("mark", 0.0)], 0, True),
        ("effect[mark]<=0.05", [finding("mark", 0.0, high=0.088)], 0, False),
        ("effect[mark]<=0.05", [finding("mark", None), SUBJECT], None, False),
        ("effect[mark]<=0.05", [finding("object", None)], 0, False),
        ("effect[mark]<=0.05", [], 0, False),
        ("effect<=0.1", [finding("context", 0.01, shift=0.39)], 0.01, False),
        ("effect<=0.1", [finding("context", 0.01, hidden_shift=0.8)], 0.01, False),
        ("effect<=0.1", [finding("context", 0.0, area=0.02)], 0, False),
        ("effect<=0.1", [finding("context", 0.0, shift=None)], 0, False),
        ("effect<=0.1", [finding("context", 0.4, decision="accepted"), SUBJECT], 0, True),
        ("shift<=0.1", [finding("context", 0.0)], 0, True),
        ("shift<=0.04", [finding("context", 0.0)], 0, False),
    ],
)
def test_a_gate_on_a_kind_passes_only_on_proof(text, tested, value, met):
    result = decided(text, audit_of(tested))
    assert (result.value, result.met) == (value, met)


@pytest.mark.parametrize("doubt", [{"source": "band"}, {"is_constant": True}, {"fidelity": 0.7}])
def test_a_doubt_fails_a_gate_whatever_the_figures(doubt):
    tested = [finding("context", 0.0)]
    assert decided("effect<=0.1", audit_of(tested)).met
    assert not decided("effect<=0.1", audit_of(tested, **doubt)).met


def test_a_gate_on_marks_does_not_need_the_subject():
    assert decided("effect[mark]<=0.05", audit_of([finding("unknown", 0.0)], "band")).met


def test_a_class_whose_bound_fails_is_not_hidden_by_one_that_passes():
    pairs = [Pair.model_construct(class_name="a", attribute=3, flip=flip, trials=80) for flip in (0.0, 0.0875)]
    assert on_pairs(Gate.parse("flip[3]<=0.1", AUDIT_MEASURES), pairs[:1], [], [3]).met
    assert not on_pairs(Gate.parse("flip[3]<=0.1", AUDIT_MEASURES), pairs, [], [3]).met


@pytest.mark.parametrize(("shift", "met"), [(0.02, True), (0.6, False)])
def test_a_carried_mark_that_only_shifts_the_score_fails_a_limit_on_its_effect(shift, met):
    none = Estimate(0, -0.01, 0.01)
    moved = Estimate(shift, shift - 0.01, shift + 0.01)
    found = Measurement(images=480, turned=0, control=0, effect=none, shift=moved, is_shifted=True)
    assert (
        on_carried(Gate.parse("effect[logo]<=0.05", AUDIT_MEASURES), {"cat": found}, MarkCue.limits, is_gone=True).met
        is met
    )


def test_a_plain_ground_of_which_nothing_was_swapped_is_a_doubt():
    assert [doubt.cause for doubt in audit_of([finding("context", 0.0, area=0.0)], "ground").doubts] == ["small_swap"]


def test_an_open_gate_says_how_many_more_images_would_decide():
    result = decided("effect<=0.05", audit_of([finding("context", 0.0, high=0.071)]))
    # With no answer turned, 72 images put the exact 95% bound under 0.05.
    assert 72 <= result.needs <= 90
    assert f"{result.needs - 50} more images" in result.note


def test_a_classifier_with_one_answer_meets_no_gate_on_its_measures():
    constant = MEASURES.model_copy(update={"fidelity": 1.0, "fidelity_baseline": 1.0, "accuracy": 0.9})
    assert not check_measures(Gate.parse("fidelity>=0.9", EVALUATE_MEASURES), constant).met


def test_a_gone_name_with_no_regions_is_not_met(run):
    (run / "names.yaml").write_text("gone: [logo]\n")
    gates = ["--require", "flip[logo]<=0.1", "--require", "drop[logo]>=0"]
    upper, lower = flint("audit", "--run", run, "--no-pairs", *gates, "--json", status=3).json["gates"]
    assert not upper["met"] and "carry it again" in upper["note"]
    assert not lower["met"]


def test_groups_add_measures_and_gates(run, shapes):
    paths = sorted(shapes.glob("test/*/*.png"))
    groups = ["few" if number < 3 else "many" for number in range(len(paths))]
    Path("groups.csv").write_text("image,group\n" + "".join(f"{p},{g}\n" for p, g in zip(paths, groups, strict=True)))
    command = ["evaluate", "--run", run, "--deletion-images", 0, "--json"]
    found = flint(*command, "--groups", "groups.csv", "--require", "accuracy[many]>=0.5").json
    records = flint("explain", shapes / "test", "--no-pictures", "--json").lines
    right = [record["predicted"] == record["label"] for record in records]
    assert found["per_group"]["many"]["accuracy"] == pytest.approx(sum(right[3:]) / 33)
    assert found["worst_group_accuracy"] == pytest.approx(min(sum(right[3:]) / 33, sum(right[:3]) / 3))
    failed = flint(*command, "--groups", "groups.csv", "--require", "worst_group_accuracy>=0.1", status=3)
    assert failed.json["gates"][0]["needs"] == 10
    assert "--groups" in flint(*command, "--require", "worst_group_accuracy>=0.1", status=2).err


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


@pytest.mark.parametrize(
    ("text", "value", "shown"),
    [
        ("fidelity>=0.9", 47 / 48, "0.979"),
        ("fidelity>=0.98", 0.97996, "0.97996"),
        ("fidelity>0.98", 0.9801, "0.9801"),
        ("fidelity>=0.98", 0.98 - 1e-16, "0.9799999999999999"),
        ("fidelity>=0.9", 0.9997, "0.9997"),
        ("effect<=0.05", 0.050004, "0.050004"),
        ("effect<=0.05", 0.012345, "0.0123"),
        ("effect<=0.05", -1e-9, "0"),
        ("drift==0", 1e-7, "1e-07"),
        ("duplicates==0", 12345, "12,345"),
    ],
)
def test_a_value_has_three_figures_unless_they_would_misplace_it(text, value, shown):
    result = Gate.parse(text).result(value, interval=[0, value])
    assert gate_rows([result])[0][1:3] == (shown, f"0 to {shown}")
    assert f">{shown}<" in junit_text([result])


def test_a_bound_just_over_the_limit_is_not_shown_as_the_limit():
    assert "as high as 0.05004" in decided("effect<=0.05", audit_of([finding("context", 0.0, high=0.05004)])).note
