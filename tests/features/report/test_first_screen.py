"""The first screen says one thing, proves it, and gives a command that works."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
from conftest import flint
from pages import PHONE, command_in, glasses
from playwright.sync_api import expect

import flint_cli
from flint_cli.gates import Gate
from flint_cli.verdict import Alert, Fact, Result

pytest_plugins = ["pages"]


def test_it_gives_one_sentence_its_proof_the_cost_and_the_command(checked, visit):
    finding = json.loads((checked / "check.json").read_text())["findings"][0]
    page = visit(checked / "report.html")
    card = page.locator("#finding-1")
    expect(page.locator("h1")).to_have_text("The classifier relies on a mark to answer “stamped”")
    expect(page.locator(".fact")).to_contain_text(["210 of 240", "stamped images without the mark"])
    expect(card).to_contain_text(f"an effect of {finding['effect']:.2f} ({finding['interval'][0]:.2f} to")
    expect(card.locator("figcaption")).to_contain_text(["The cue", "Before", "With the cue: “stamped”", "Control"])
    expect(page.locator("#subject img")).to_have_count(6)
    for part in (*card.locator("img").all(), page.locator("#cost"), page.locator("#next .command")):
        expect(part).to_be_in_viewport(ratio=1)
    page.click("#next button")
    expect(page.locator("#next button")).to_have_text("Copied")
    copied = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    assert copied == ["flint", "repair", "--run", str(checked), "--out", f"{checked}-repaired", "--auto"]
    visit(checked / "report.html", PHONE)
    for picture in card.locator("img").all():
        expect(picture).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("effect", [0.5, None])
def test_any_analysis_leads_with_its_rows_of_pictures_even_on_a_phone(checked, register, visit, effect):
    register(glasses(effect))
    path = flint_cli.report(flint_cli.open_run(checked)).save("out")["report"]
    page = visit(path)
    expect(page.locator("h1")).to_contain_text("relies on glasses" if effect else "dots alone wear glasses")
    expect(page.locator("#next")).to_contain_text("recall of about 20%" if effect else "Is that fair evidence?")
    for part in ("#next", "#finding-1"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    expect(page.locator("#finding-1 img:visible")).to_have_count(12)
    visit(path, PHONE)
    expect(page.locator("#finding-1 img:visible").last).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize(
    ("news", "headline"),
    [
        ({"alerts": [Alert("the field has drifted", "The field has drifted")]}, "The field has drifted"),
        ({"facts": [Fact("Is it well?", "No", "A cue has changed sides.", "bad")]}, "A cue has changed sides"),
        ({"gates": [Gate.parse("drift==0").unmet("no images")]}, "The requirement drift==0 is not met"),
    ],
)
def test_no_headline_reassures_above_bad_news(checked, register, visit, news, headline):
    register(Result(**news))
    page = visit(flint_cli.report(flint_cli.open_run(checked)).save("out")["report"])
    expect(page.locator("h1")).to_have_text(headline)
    expect(page.locator("#verdict")).to_have_class("bad")
    expect(page.locator(".status b")).to_contain_text("; no shortcut found")


def test_commands_name_the_run_the_decisions_and_the_page_from_any_folder(stamped, visit, monkeypatch):
    Path("team.yaml").write_text("decisions: []")
    page = visit(
        flint("report", "--run", "runs/stamped", "--review", "team.yaml", "--out", "x", "--json").json["report"]
    )
    paths = ["--run", str(stamped), "--review", str(Path("team.yaml").resolve()), "--out", f"{stamped}-repaired"]
    assert command_in(page, "#next") == ["repair", *paths, "--auto"]
    page.get_by_label("Accept: it is fair evidence").check()
    monkeypatch.chdir("runs")
    flint(*command_in(page, "#tray"))
    page.reload()
    expect(page.locator("#finding-1 .tag")).to_have_text("Accepted")
    assert "accepted" in Path("../team.yaml").read_text()


def test_commands_follow_a_run_that_has_moved_with_its_page(checked, visit):
    moved = shutil.copytree(checked, Path("it's here/run").resolve())
    page = visit(moved / "report.html")
    assert command_in(page, "#next") == ["repair", "--run", str(moved), "--out", f"{moved}-repaired", "--auto"]
    visit(shutil.copy(checked / "report.html", "sent.html"))
    page.get_by_label("Attribute 0 is unwanted").check()
    assert command_in(page, "#tray")[:3] == ["review", "--run", str(checked)]
    page.get_by_label("The run is with it").check()
    assert {command_in(page, holder)[2] for holder in ("#next", "#tray", "#edits")} == {str(Path.cwd())}


def test_a_private_page_names_no_whole_path_and_still_gives_a_whole_command(stamped, register, visit):
    register(glasses(0.5))
    run = flint_cli.open_run(stamped)
    run.recipe.thumbnails = False
    path = Path(flint_cli.report(run).save(stamped, force=True)["report"])
    assert str(stamped) not in path.read_text()
    page = visit(path)
    expect(page.locator("#finding-1 img")).to_have_count(0)
    assert command_in(page, "#next")[:3] == ["repair", "--run", str(stamped)]
