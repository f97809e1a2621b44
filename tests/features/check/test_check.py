"""`flint check`, the verdict, and what a report takes from the run instead of computing it."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from conftest import flint, sets, write_shapes
from pages import UNMARKED

import flint_cli
from flint_cli.experiment import Estimate
from flint_cli.features.audit import stored_audit
from flint_cli.features.audit.auditor import Auditor
from flint_cli.features.check import steps as check_engine
from flint_cli.features.evaluate import evaluation
from flint_cli.features.explain import samples
from flint_cli.features.naming.suggestions import Suggested
from flint_cli.features.report import mistakes, relevance
from flint_cli.output.plain_words import rounded
from flint_cli.run.names import Suggestion
from flint_cli.verdict import Doubt, Result, verdict

pytest_plugins = ["pages"]

QUICK = sets("train.min_steps=10", "train.epochs=1", "interpreter.attributes=4", "ampi.steps=1")


def forbid(monkeypatch, *names):
    modules = {"audit": Auditor, "all_measures": evaluation, "redrawn_examples": samples}
    for name in names:
        monkeypatch.setattr(modules[name], name, lambda *_, name=name, **__: pytest.fail(f"{name} was run again"))


def test_it_ends_with_the_verdict_and_the_page_and_computes_nothing_twice(stamped, monkeypatch):
    forbid(monkeypatch, "audit", "all_measures", "redrawn_examples")
    out = flint("check", "--run", stamped).out
    assert "Shortcut found. The classifier relies on a mark to answer “stamped”." in out
    assert f"flint repair --run {stamped} --out {stamped}-repaired --auto" in out
    assert out.endswith(f"Report: {stamped / 'report.html'}\n")


def test_gates_of_both_kinds_set_the_status_the_summary_and_the_page(stamped):
    gates = ("--require", "effect[mark]<=0.05", "--require", "accuracy>=0.8")
    result = flint("check", "--run", stamped, *gates, "--json", "--summary", "page.md", status=3).json
    assert [gate["met"] for gate in result["gates"]] == [False, True]
    assert (result["status"], result["mistakes"], result["findings"][0]["kind"]) == ("shortcut", UNMARKED, "mark")
    assert "## flint check: FAILED" in Path("page.md").read_text()
    assert "1 requirement not met" in Path(result["report"]).read_text()


def test_the_verdict_is_printed_before_anything_is_drawn(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    verdict = flint("check", "--run", run, "--no-names", "--json").json["verdict"]
    monkeypatch.setattr(check_engine, "completed", interrupt)
    assert verdict in flint("check", "--run", run, "--no-names", status=130).err


def test_a_shortcut_is_printed_as_soon_as_it_is_proven(stamped):
    assert "Proven: stamped relies on a mark." in flint("audit", "--run", stamped, "--no-pairs", "--trials", 40).err


def test_the_same_command_resumes_and_new_weights_start_afresh(own_model, shapes, monkeypatch):
    model, trained, net = own_model
    weights = shutil.copy(trained, "weights.pt")
    command = ("check", "--model", model, "--weights", weights, "--data", shapes, *QUICK, "--json")

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(check_engine, "completed", interrupt)
        assert "same command" in flint(*command, status=130).err
    with monkeypatch.context() as patch:
        forbid(patch, "audit", "all_measures")
        resumed = flint(*command)
    assert "already finished" in resumed.err
    torch.save({key: value * 1.01 for key, value in net.state_dict().items()}, weights)
    assert "weights have changed" in flint(*command, "--out", resumed.json["run"], status=2).err
    assert flint(*command).json["run"] != resumed.json["run"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "Give --model"),
        (("--model", "convnet", "--require", "acuracy>=0.9"), "accuracy"),
        (("--model", "convnet", "--vocabulary", "missing.txt"), "missing.txt"),
        (("--run", "old", "--weights", "new.pt"), "fitted already"),
    ],
)
def test_a_slip_is_refused_before_any_work(flags, message):
    assert message in flint("check", *flags, status=2).err
    assert not Path("runs").exists()


def test_without_the_naming_model_it_says_so_and_goes_on(stamped, tmp_path):
    (tmp_path / "empty").mkdir()
    outcome = flint("check", "--run", stamped, "--namer", tmp_path / "empty", "--json")
    assert "attributes go by number" in outcome.err
    assert (outcome.json["unnamed"], outcome.json["status"]) == ("the naming model is not available", "shortcut")


def test_the_function_puts_a_suggested_name_in_the_verdict(stamped, monkeypatch):
    def suggest(run, images, options):
        return Suggested(run, options.namer, [Suggestion(j, "grid", 0.9, []) for j in range(run.attribute_count)])

    monkeypatch.setattr(check_engine, "suggest", suggest)
    result = flint_cli.check(flint_cli.open_run(stamped), require="accuracy>=0.99")
    assert result["verdict"] == "The classifier relies on a mark (perhaps grid) to answer “stamped”."
    assert not result["gates"][0]["met"]
    assert json.loads(json.dumps(result))["report"] == str(stamped / "report.html")


def test_the_function_takes_a_module(own_model, shapes):
    settings = {"train.min_steps": 10, "train.epochs": 1, "interpreter.attributes": 4, "ampi.steps": 1}
    result = flint_cli.check(own_model[2], shapes, settings=settings, namer=None)
    assert result["images"] == 36
    assert Path(result["report"]).exists()


def test_other_images_are_measured_once_and_never_stand_in_for_the_runs_own(stamped, tmp_path, monkeypatch):
    other = write_shapes(tmp_path / "other", 12, ["bar", "dot"])
    run = flint_cli.open_run(stamped)
    first = flint_cli.report(run, other)
    assert (first.measures.images, first.audit.images) == (24, 24)
    with monkeypatch.context() as patch:
        forbid(patch, "audit", "all_measures", "redrawn_examples")
        assert flint_cli.report(flint_cli.open_run(stamped), other).measures == first.measures
    assert stored_audit(run).images == run.manifest.data.images["test"]


def test_only_a_check_that_proved_it_is_called_clear(checked):
    report = flint_cli.report(flint_cli.open_run(checked))
    mark = report.audit.shortcuts[0]
    nothing = Estimate(0, -0.04, 0.04)
    idle = mark.found.model_copy(update={"turned": 0, "control": 0, "effect": nothing, "shift": nothing})
    cleared = mark.model_copy(update={"found": idle})
    untried = mark.model_copy(update={"found": None})
    wide = mark.model_copy(update={"found": cleared.found.model_copy(update={"effect": Estimate(0, -0.3, 0.3)})})
    band = report.audit.subject.model_copy(update={"source": "band"})

    def status(tested, cause=None, **changes):
        coverage = report.audit.coverage.model_copy(update={"fidelity": 0.99} | changes)
        audit = replace(report.audit, tested=tested, coverage=coverage)
        other = Result(doubts=[Doubt(cause=cause, problem="", step="")] if cause else [])
        return verdict(report.run, [other, Result(tested, audit.doubts)]).outcome.status

    assert status([cleared]) == "clear"
    assert status([], searched_traits=False) == status([untried], searched_traits=False) == "not_checked"
    assert status([cleared], searched_traits=False) == status([untried]) == "inconclusive"
    assert status([cleared, untried]) == status([wide]) == "inconclusive"
    assert status([cleared], fidelity=0.7) == status([cleared], subject=band) == "inconclusive"
    assert status([cleared], is_constant=True) == "inconclusive"
    assert status([cleared], "weak") == status([wide], "weak") == "weak"
    assert status([cleared], "leaks") == status([cleared], "field") == "inconclusive"
    assert status([cleared, mark], subject=band) == "shortcut"


def test_a_card_keeps_a_rare_strong_test(checked):
    pair = flint_cli.report(flint_cli.open_run(checked)).audit.pairs[0]
    common = pair.model_copy(update={"share": 0.9, "drop": 0.0, "drop_random": 0.0, "flip": 0.0})
    rare = pair.model_copy(update={"share": 0.04, "flip": 0.9, "flip_control": 0.0})
    assert relevance.strongest_tests([common] * 8 + [rare])[0] == rare


def test_past_its_allowance_of_pictures_a_page_still_lists_every_mistake(checked, monkeypatch):
    monkeypatch.setattr(mistakes, "MEGABYTES", 0.005)
    section = mistakes.mistake_lists(flint_cli.report(flint_cli.open_run(checked)))
    assert 0 < len(section["pictures"]) < len(section["mistakes"]) == UNMARKED
    assert f"only {len(section['pictures'])} have a picture" in section["summary"]


def test_a_share_is_never_rounded_to_all_or_none():
    shares = (0, 0.00001, 0.004, 0.73, 0.996, 0.99999, 1)
    assert list(map(rounded, shares)) == ["0%", "0.1%", "0.4%", "73%", "99.6%", "99.9%", "100%"]
