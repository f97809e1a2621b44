"""Decisions on findings, at the terminal and on the page."""

import shutil
from pathlib import Path

import pytest
import yaml
from conftest import flint
from pages import command_in, glasses, repair_record
from playwright.sync_api import expect

import flint_cli
from flint_cli.features.report import contents
from flint_cli.run.remembered import read_page_state

pytest_plugins = ["pages"]

ACCEPT = "Accept: it is fair evidence"
CONFIRM = "Confirm: it is a shortcut"


def decisions(path):
    return [(entry["decision"], entry["reason"]) for entry in yaml.safe_load(Path(path).read_text())["decisions"]]


def apply(page):
    return flint(*command_in(page, "#tray"))


@pytest.fixture
def report(stamped, register):
    """The page of a run with one shortcut."""
    register(glasses(0.5))
    return flint("report", "--json").json["report"]


@pytest.mark.parametrize(
    ("effect", "doubts", "helped", "labels"),
    [
        (0.5, [], None, ["Shortcut found", "1 shortcut, accepted", "Shortcut confirmed"]),
        (None, [], None, ["Inconclusive", "1 cue, accepted", "Shortcut confirmed"]),
        (0.5, ["leaks"], None, ["Shortcut found", "Inconclusive; 1 shortcut, accepted", "Shortcut confirmed"]),
        (None, ["weak"], None, ["Low accuracy", "Low accuracy; 1 cue, accepted", "Shortcut confirmed"]),
        (None, ["not_checked"], None, ["Not checked", "Not checked; 1 cue, accepted", "Shortcut confirmed"]),
        (0.5, [], True, ["Repaired; shortcut found", "; 1 shortcut, accepted", "Repaired; shortcut confirmed"]),
        (0.5, [], False, ["Not repaired"] * 3),
    ],
)
def test_each_decision_shows_and_can_be_withdrawn(
    stamped, register, visit, monkeypatch, effect, doubts, helped, labels
):
    register(glasses(effect, doubts))
    monkeypatch.setattr(contents, "read_repair", lambda _: None if helped is None else repair_record(helped))
    page = visit(flint("report", "--json").json["report"])
    card = page.locator("#finding-1")
    for choice, label, tag in zip((ACCEPT, CONFIRM), labels[1:], ("Accepted", "Confirmed shortcut"), strict=True):
        card.get_by_label(choice).check()
        card.get_by_label("Reason").fill(f"Why: {tag}")
        apply(page)
        page.reload()
        expect(page.locator(".status b")).to_contain_text(label)
        expect(card.locator("h2 .tag")).to_have_text(tag)
        expect(card.locator(".reason")).to_contain_text(f"Why: {tag}")
        expect(card.get_by_label(choice)).to_be_checked()
        expect(page.locator("#tray")).to_be_hidden()
        expect(page.locator("h1")).not_to_contain_text("No shortcut was proven" if effect else "relies on")
    card.get_by_text("Withdraw").click()
    apply(page)
    page.reload()
    expect(page.locator(".status b")).to_have_text(labels[0])
    assert decisions(stamped / "review.yaml") == []


@pytest.mark.parametrize(
    ("flags", "left"), [(["--reject", 1, "--reason", "Bad"], [("rejected", "Bad")]), (["--withdraw", 1], [])]
)
def test_an_applied_decision_never_comes_back_from_the_browser(stamped, report, visit, flags, left):
    page = visit(report)
    page.get_by_label(ACCEPT).check()
    apply(page)
    flint("review", *flags)
    for name in ("before a reload", "after it"):
        page.get_by_label("Name of attribute 0").fill(name)
        apply(page)
        page.reload()
        assert (decisions(stamped / "review.yaml"), flint_cli.open_run().names.get(0)) == (left, name)
        expect(page.get_by_label(ACCEPT)).not_to_be_checked()


def test_of_two_profiles_the_later_one_is_told_of_the_conflict_and_overwrites_nothing(stamped, report, profile):
    first, second = (profile()(report) for _ in range(2))
    for page, choice, name, attribute in ((first, CONFIRM, "first", 1), (second, ACCEPT, "second", 2)):
        page.get_by_label(choice).check()
        page.get_by_label("Name of attribute 0").fill(name)
        page.get_by_label(f"Attribute {attribute} is unwanted").check()
    stale = command_in(second, "#tray")
    apply(first)
    second.reload()
    expect(second.locator("#conflicts p")).to_contain_text(["The decision on “Glasses", "Attribute #0 first"])
    expect(second.get_by_label(CONFIRM)).to_be_checked()
    expect(second.locator("#edit-count")).to_have_text("1 edit not yet applied.")
    assert flint(*stale).err.count("was changed after your page was made") == 2
    run = flint_cli.open_run()
    assert decisions(stamped / "review.yaml") == [("rejected", "No reason was given.")]
    assert (run.names.get(0), read_page_state(run).unwanted) == ("first", [1, 2])
    second.get_by_text("Dismiss").click()
    expect(second.locator("#conflicts")).to_be_hidden()
    second.get_by_label(ACCEPT).check()
    apply(second)
    assert decisions(stamped / "review.yaml")[0][0] == "accepted"


def test_a_change_of_mind_needs_no_reload(stamped, report, visit):
    page = visit(report)
    for choice, decision in ((ACCEPT, "accepted"), (CONFIRM, "rejected")):
        page.get_by_label(choice).check()
        assert "changed after" not in apply(page).err
        assert decisions(stamped / "review.yaml")[0][0] == decision


def test_confirm_and_withdraw_at_the_terminal_and_in_python(stamped):
    assert "no decision on finding 1" in flint("review", "--withdraw", 1, status=2).err
    assert "more than one" in flint("review", "--accept", 1, "--withdraw", 1, "--reason", "x", status=2).err
    assert "confirmed shortcut" in flint("review", "--confirm", 1, "--reason", "A stamp").out
    assert decisions(stamped / "review.yaml") == [("rejected", "A stamp")]
    run = flint_cli.open_run(stamped)
    assert flint_cli.review(run, withdraw=1).rows()[0]["decision"] is None
    assert flint_cli.review(run, reject=1, reason="A stamp").rows()[0]["decision"] == "rejected"


def test_deciding_and_withdrawing_keep_the_comments_in_the_file(stamped, register):
    register(glasses(0.5))
    entry = "- class: bar\n  kind: context\n  decision: accepted  # Look again in May.\n  reason: Bars are dark\n"
    Path("team.yaml").write_text(f"# Ask before accepting.\ndecisions:\n{entry}")
    shutil.copy("team.yaml", "before.yaml")
    flint("review", "--confirm", 1, "--reason", "Not the dot", "--review", "team.yaml")
    assert Path("team.yaml").read_text().startswith(Path("before.yaml").read_text())
    assert decisions("team.yaml") == [("accepted", "Bars are dark"), ("rejected", "Not the dot")]
    flint("review", "--withdraw", 1)
    assert Path("team.yaml").read_text() == Path("before.yaml").read_text()
