"""The report and the survey, in headless Chromium."""

import csv
import json
import re
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from conftest import flint, sets, write_shapes
from pages import HOSTILE, PHONE, UNMARKED, command_in, glasses, repair_record
from playwright.sync_api import expect

import flint_cli
from flint_cli.run.names import Suggestion, Suggestions, store_suggestions
from flint_cli.run.remembered import Suspect, Suspects, remember_suspects
from flint_cli.run.repair import ChangedImage

pytest_plugins = ["pages"]

# Words of letters alone that a line's end cuts in two.
BROKEN_WORDS = """() => {
  const broken = [];
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    for (const word of walker.currentNode.data.matchAll(/[A-Za-z_]{2,}/g)) {
      const range = new Range();
      range.setStart(walker.currentNode, word.index);
      range.setEnd(walker.currentNode, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""
SMALLEST_TARGET = """() => Math.min(...[...document.querySelectorAll("a, button, summary, select, label")]
  .map((element) => element.getBoundingClientRect().height).filter(Boolean))"""


@pytest.fixture
def page(checked, visit):
    return visit(checked / "report.html")


def shortcut_of(run):
    return json.loads((run / "check.json").read_text())["findings"][0]


def test_every_mistake_is_shown_by_slice_and_by_class(checked, page):
    rows = list(csv.DictReader((checked / "slices/errors.csv").read_text().splitlines()))
    assert len(rows) == UNMARKED
    expect(page.locator("#confusions h4")).to_have_text([f"stamped taken for dot {UNMARKED} images"])
    for holder in ("#slice-0", "#confusions"):
        page.click(f"{holder} .more")
        files = page.locator(f"{holder} .file").all_text_contents()
        assert files == [f"stamped/{Path(row['image']).name}" for row in rows]
    expect(page.locator("#confusions .chip").first).to_have_text(rows[0]["attributes"].split("; ")[0])
    expect(page.locator("#class-cards > :first-child")).to_contain_text("Right on 50 of the 80 images labelled so")
    expect(page.locator("#class-1")).to_contain_text("It calls 110 images dot")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_a_class_filter_keeps_true_and_predicted_images_and_explains_empty_lists(page):
    for name in ("stamped", "dot"):
        page.select_option("#class-filter", label=name)
        expect(page.locator("#count")).to_contain_text(f"{UNMARKED} mistakes")
        expect(page.locator("#class-cards h3:visible")).to_have_text([name])
    page.select_option("#class-filter", label="bar")
    empty = [re.compile(words) for words in ("No class's summary", "No slice", "No mistake")]
    expect(page.locator("#mistakes .empty:visible")).to_have_text(empty)
    page.click("#clear")
    expect(page.locator("#class-cards h3:visible")).to_have_count(3)


def test_back_and_reload_keep_the_filter_the_place_and_the_focus(page):
    page.select_option("#class-filter", label="stamped")
    page.click("#confusions .more")
    link = page.locator("#confusions .chip").last
    link.focus()
    place = page.evaluate("scrollY")
    page.keyboard.press("Enter")
    expect(page.locator(".attribute.pointed")).to_be_focused()
    expect(page.locator(".attribute.pointed h3")).to_be_in_viewport()
    for leave in (page.go_back, page.reload):
        leave()
        expect(link).to_be_focused()
        assert page.evaluate("scrollY") == place
        expect(page.locator("#confusions figure")).to_have_count(UNMARKED)
        expect(page.locator("#class-filter option:checked")).to_have_text("stamped")
        expect(page.locator("#class-cards h3:visible")).to_have_text(["stamped"])
    address = page.url
    page.go_back()
    expect(page.locator("#class-filter option:checked")).to_have_text("All classes")
    expect(page.locator("#class-cards h3:visible")).to_have_count(3)
    page.goto("about:blank")
    page.goto(address)
    expect(page.locator("#class-cards h3:visible")).to_have_text(["stamped"])


@pytest.mark.parametrize("width", [1280, PHONE])
def test_back_from_an_attribute_or_a_picture_returns_to_the_search_and_the_place(checked, visit, width):
    """No attribute matches a search for files."""
    page = visit(checked / "report.html", width)
    page.fill("#text-filter", "stamped/01")
    tile = page.locator("#confusions figure").last
    tile.evaluate("tile => tile.scrollIntoView({block: 'center'})")
    place = page.evaluate("scrollY")
    for steps in ([tile.locator(".chip")], [tile.locator("img")], [tile.locator("img"), page.locator("dialog .chip")]):
        for step in steps:
            step.first.click()
        expect(page.locator("dialog[open], .attribute.pointed h3")).to_be_in_viewport()
        expect(page.locator("#text-filter")).to_have_value("stamped/01")
        page.go_back()
        expect(page.locator("dialog[open], .attribute.pointed")).to_have_count(0)
        expect(page.locator("#text-filter")).to_have_value("stamped/01")
        assert page.evaluate("scrollY") == place


def test_a_class_filter_puts_its_own_attributes_first(checked, page):
    relevance = flint_cli.open_run(checked).scan.relevance
    unfiltered = page.locator(".attribute:visible h3").all_text_contents()
    for c in (0, 1):
        page.select_option("#class-filter", str(c))
        expect(page.locator(".attribute:visible").first).to_have_id(f"attribute-{int(relevance[c].argmax())}")
    page.click("#clear")
    expect(page.locator(".attribute:visible h3")).to_have_text(unfiltered)


def test_an_attribute_of_a_proven_cue_is_relied_on_however_low_its_relevance(stamped, register, visit):
    register(glasses(0.5))
    run = flint_cli.open_run(stamped)
    run.scan.relevance[:, 11] = 0
    run.scan.dead[11] = False
    page = visit(flint_cli.report(run).save("out")["report"])
    page.click("#finding-1 .chip")
    card = page.locator(".attribute").first
    expect(card).to_be_focused()
    expect(card.locator(".tag").first).to_have_text("Shortcut: part of the cue for “dot”")
    expect(card.locator("dd").first).to_have_text("dot (tested)")
    expect(page.locator("#class-1")).to_contain_text("Shortcut Glasses can make it answer “dot”")


def test_a_few_keys_lead_to_any_section_and_to_the_commands(page):
    def tab_to(target):
        for _ in range(8):
            if target.evaluate("element => element === document.activeElement"):
                return
            page.keyboard.press("Tab")
        pytest.fail(f"{target} is too far")

    for link in page.locator("nav a").all()[::-1]:
        page.keyboard.press("Escape")
        tab_to(link)
        page.keyboard.press("Enter")
        expect(page.locator(link.get_attribute("href"))).to_be_focused()
    tab_to(page.locator("#next button"))
    expect(page.locator("#keys")).to_be_visible()
    page.keyboard.press("/")
    page.keyboard.type("#3\n")
    tab_to(page.get_by_label("Name of attribute 3"))
    page.keyboard.type("a/b\n")
    expect(page.locator("#attribute-3 h3")).to_contain_text("#3 a/b")
    expect(page.locator("#tray button")).to_be_focused()
    tab_to(page.locator("nav a").first)


def test_mistakes_that_are_probably_wrong_labels_stand_apart(stamped, visit):
    """The stamped images begin at 160, and the classifier takes the first of them for dots."""
    cases = [("test", "dot", True), ("test", "bar", True), ("test", "dot", False), ("train", "dot", True)]
    suspects = [
        Suspect(image="", split=split, index=index, label="stamped", suggested=name, score=0.9, probable=probable)
        for index, (split, name, probable) in enumerate(cases, 160)
    ]
    run = flint_cli.open_run(stamped)
    report = flint_cli.report(run)
    remember_suspects(run, Suspects(suspects=suspects, images=1000, features="some"), "labels")
    page = visit(report.save("out")["report"])
    expect(page.locator("#mislabelled figcaption")).to_have_text(["labelled stampedprobably dotstamped/000.png"])
    expect(page.locator("#confusions h4")).to_have_text([f"stamped taken for dot {UNMARKED - 1} images"])


def test_search_counts_finds_titles_and_brings_its_match_into_view(page):
    for words in ("Attribute #1", "attribute 1", "#1"):
        page.fill("#text-filter", words)
        expect(page.locator("#count")).to_contain_text(re.compile(r"1 attribute$"))
        expect(page.locator("#attribute-1 h3")).to_be_in_viewport()
    page.fill("#text-filter", "stamped/007")
    expect(page.locator("#count")).to_contain_text("1 mistake")
    expect(page.locator("#confusions img")).to_be_in_viewport()
    page.fill("#text-filter", "(no such")
    expect(page.locator("#count")).to_have_text("Nothing matches.")
    page.go_back()
    expect(page.locator("#text-filter")).to_have_value("")


def test_search_finds_a_part_of_a_file_name_a_kind_and_a_second_suggestion(stamped, visit):
    store_suggestions(stamped, Suggestions("a model", [Suggestion(7, "grid", 0.9, ["tartan"])]))
    page = visit(flint("report", "--json").json["report"])
    page.fill("#text-filter", "02")
    expected = [f"stamped/{number:03}.png" for number in (2, *range(20, 30))]
    expect(page.locator("#count")).to_contain_text("11 mistakes")
    page.click("#confusions .more")
    assert sorted(page.locator("#confusions .file").all_text_contents()) == expected
    marks = len(shortcut_of(stamped)["attributes"])
    objects = json.loads((stamped / "audit/audit.json").read_text())["kinds"].count("object")
    assert marks and objects
    for words, count in (("mark", marks), ("shortcut", marks), ("object", objects)):
        page.fill("#text-filter", words)
        expect(page.locator(".attribute:visible")).to_have_count(count)
    page.fill("#text-filter", "tartan")
    expect(page.locator(".attribute:visible")).to_have_id("attribute-7")


@pytest.mark.parametrize("width", [1280, PHONE])
def test_a_mistake_is_enlarged_by_mouse_or_keyboard(checked, visit, width):
    page = visit(checked / "report.html", width)
    tile = page.locator("#confusions figure").first
    dialog = page.get_by_role("dialog")
    tile.locator("img").click()
    expect(dialog).to_contain_text("stamped taken for dot")
    expect(dialog).to_contain_text(tile.locator(".file").inner_text())
    expect(dialog.get_by_role("button", name="Close")).to_be_in_viewport(ratio=1)
    assert dialog.locator("img").get_attribute("src") == tile.locator("img").get_attribute("src")
    assert dialog.locator("img").bounding_box()["width"] > 3 * tile.locator("img").bounding_box()["width"]
    page.keyboard.press("Escape")
    expect(tile.get_by_role("button")).to_be_focused()
    page.keyboard.press("Enter")
    expect(dialog).to_be_visible()
    page.mouse.click(2, 2)
    expect(dialog).to_be_hidden()
    tile.locator("img").click()
    dialog.locator(".chip").first.click()
    expect(dialog).to_be_hidden()
    expect(page.locator(".attribute.pointed h3")).to_be_in_viewport()


def test_a_slice_has_the_same_figures_on_the_page_in_json_and_in_the_terminal(stamped, visit):
    terminal = flint("slices").out
    (found,) = flint("slices", "--json").json["slices"]
    with (stamped / "slices/members.csv").open() as file:
        numbers = [int(Path(row["image"]).stem) for row in csv.DictReader(file)]
    wrong = sum(number < UNMARKED for number in numbers)
    right = f"{1 - wrong / len(numbers):.0%} of {len(numbers)}"
    assert (found["images"], found["measured"], found["mistakes"]) == (len(numbers), len(numbers), wrong)
    assert found["accuracy"] == pytest.approx(1 - wrong / len(numbers))
    assert right in found["sentence"]
    assert right in terminal
    page = visit(stamped / "report.html")
    for place in ("#slice-0", ".facts"):
        expect(page.locator(place)).to_contain_text(f"{right} such images ({wrong} mistakes)")


def test_an_attribute_is_on_one_share_of_a_class_in_every_section(checked, visit, tmp_path):
    """In the field, only 20 of the 50 stamped images have the mark that all had in training."""
    field = shutil.copytree(checked.with_name("data") / "test", tmp_path / "field")
    for number in range(50, 80):
        (field / f"stamped/{number:03}.png").unlink()
    report = flint_cli.report(flint_cli.open_run(shutil.copytree(checked, "run")), field)
    shift = report.slices.shifts[0]
    page = visit(report.save("out")["report"], fragment=f"#attribute-{shift.attribute}")
    assert (shift.class_name, shift.data) == ("stamped", pytest.approx(0.4))
    expect(page.locator("#mistakes")).to_contain_text("but on 40% and")
    expect(page.locator(f"#attribute-{shift.attribute} dd").last).to_contain_text("stamped 40%")
    expect(page.locator("#verdict .status b")).to_contain_text("fails on “stamped” (40% right)")
    expect(page.locator("#verdict")).to_have_class("bad")
    expect(page.locator(".facts")).to_contain_text(re.compile(r"Worse still are stamped images without .*: 0% of 30\."))
    expect(page.locator(".lede")).to_contain_text("The classifier is right on only 40% of “stamped” (20 of 50).")


def test_a_summary_says_what_the_mistakes_on_a_class_share(checked, page):
    card = page.locator("#shared .card")
    expect(card.locator("h4")).to_have_text(f"stamped: {UNMARKED} mistakes in 80 images")
    expect(card).to_contain_text(f"Most often taken for dot: {UNMARKED} of {UNMARKED}.")
    marks = "|".join(map(str, shortcut_of(checked)["attributes"]))
    expect(card).to_contain_text(re.compile(rf"{UNMARKED} of them lack #({marks}) .*\(against 0 of 50 right answers"))


def test_a_class_card_counts_and_opens_the_attributes_after_its_fourth(checked, visit):
    run = flint_cli.open_run(checked)
    report = flint_cli.report(run)
    run.scan.relevance[0] = torch.tensor([0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3] + [0.1] * 5)
    card = visit(report.save("out")["report"]).locator("#class-0")
    expect(card.locator(".use:visible")).to_have_count(4)
    card.get_by_text("It relies on 3 more").click()
    expect(card.locator(".use:visible > :last-child")).to_have_text([f"0.{tenth}0" for tenth in range(9, 2, -1)])
    expect(card).not_to_contain_text("Drop:")


def test_with_many_classes_the_failing_and_the_small_are_counted_and_can_be_reached(recipe, tmp_path, visit):
    """Forty classes share three shapes, so that most must fail."""
    names = [*(f"class {number:03}" for number in range(39)), "<b>& 猫"]
    write_shapes(tmp_path / "data/train", 3, names)
    write_shapes(tmp_path / "data/test", 4, names, seed=1)
    settings = sets("interpreter.attributes=40", "train.epochs=1", "train.min_steps=0", "ampi.steps=1")
    flint("train", "--recipe", recipe, "--data", tmp_path / "data", *settings, "--out", "run")
    page = visit(flint("report", "--run", "run", "--json").json["report"], PHONE)
    with Path(flint("slices", "--run", "run", "--json").json["errors"]).open(encoding="utf-8") as file:
        wrong = Counter(row["label"] for row in csv.DictReader(file))
    failing = sum(count >= 2 for count in wrong.values())
    expect(page.locator("#verdict .status b")).to_contain_text(f"(0% right) and {failing - 1} more")
    expect(page.locator("#shared .card:visible")).to_have_count(6)
    page.click("#shared-more")
    expect(page.locator("#shared .card:visible")).to_have_count(len(wrong))
    page.get_by_text(f"Too few images to judge: {len(wrong)}").click()
    expect(page.locator("#small-slices")).to_contain_text(
        f"<b>& 猫 images: the classifier is wrong on {wrong['<b>& 猫']} of 4"
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE
    page.select_option("#class-filter", label="<b>& 猫")
    expect(page.locator("#shared h4:visible")).to_contain_text("<b>& 猫: ")
    page.locator("#confusions img").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("<b>& 猫")


def test_edits_survive_a_reload_and_one_command_applies_them_from_anywhere(stamped, visit, monkeypatch):
    suggestions = [Suggestion(0, "grid", 0.9, ["checks"]), Suggestion(1, None, 0.5, ["fog"], "mixed")]
    store_suggestions(stamped, Suggestions("a model", suggestions))
    flint("name", 2, HOSTILE)
    gated = flint("check", "--run", "runs/stamped", "--require", "effect[mark]<=0.1", "--json", status=3)
    report = gated.json["report"]
    page = visit(report)
    expect(page.locator("#attribute-2 h3")).to_contain_text(HOSTILE)
    expect(page.locator("#attribute-1 button")).to_have_count(0)
    page.get_by_label("Name it checks").click()
    page.get_by_label("Name of attribute 1", exact=True).fill(HOSTILE)
    page.get_by_label("Name of attribute 2").fill("")
    page.get_by_label("Attribute 0 is unwanted").check()
    page.get_by_label("Accept: it is fair evidence").check()
    page.get_by_label("Reason for the decision").fill(HOSTILE)
    page.reload()
    expect(page.locator("#attribute-0 h3")).to_contain_text("Attribute #0 checks")
    expect(page.get_by_label("Attribute 0 is unwanted")).to_be_checked()
    page.fill("#text-filter", "ONERROR")
    expect(page.locator(".attribute:visible")).to_have_id("attribute-1")
    page.click("#tray a")
    with page.expect_download() as download:
        page.click("#save-edits")
    download.value.save_as(stamped / "edits.json")
    applying, repairing = (command_in(page, holder) for holder in ("#tray", "#edits"))
    assert repairing[-2:] == ["--attribute", "0"]
    monkeypatch.chdir(stamped)
    monkeypatch.setenv("FLINT_RUN", str(stamped))
    assert "--edits" in flint(*applying[:-1], applying[-1][:-9], status=2).err
    flint(*applying)
    assert flint_cli.open_run().names.by_attribute == {0: "checks", 1: HOSTILE}
    page.get_by_label("Name of attribute 1", exact=True).fill("after applying")
    page.reload()
    expect(page.locator("#attribute-1 h3")).to_contain_text("after applying")
    page.evaluate("localStorage.clear()")
    page.fill("#text-filter", "")
    page.reload()
    expect(page.locator("#tray")).to_be_hidden()
    expect(page.locator("#attribute-0 h3")).to_contain_text("Attribute #0 checks")
    expect(page.get_by_label("Attribute 0 is unwanted")).to_be_checked()
    expect(page.locator("#finding-1 .reason")).to_contain_text(HOSTILE)
    expect(page.locator(".gates p")).to_contain_text("Met effect[mark]<=0.1")
    assert flint("name", "--import", "edits.json", "--json").json["unwanted"] == [0]
    flint("name", 0, "newer")
    flint("report")
    page.reload()
    expect(page.locator("#attribute-0 h3")).to_contain_text("#0 newer")


def test_the_map_has_a_legend_and_is_one_tab_stop(page):
    expect(page.locator("#map .legend")).to_contain_text("counts against")
    page.locator("#class-cards a:visible").last.focus()
    page.keyboard.press("Tab")
    expect(page.locator("#heat tbody th a").first).to_be_focused()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#heat tbody tr").nth(1).locator("td a").first).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator("#heat a:focus")).to_have_count(0)


def test_on_a_phone_nothing_is_cut_or_too_small_to_tap(checked, visit):
    run = flint_cli.open_run(checked)
    for attribute in range(run.attribute_count):
        run.names.replace(attribute, "a rather long name for the little grid that lies in the corner")
    page = visit(flint_cli.report(run).save("out")["report"], PHONE)
    assert page.evaluate("[...document.querySelectorAll('.chip')].every(one => one.scrollWidth <= one.clientWidth)")
    page.get_by_label("Attribute 0 is unwanted").check()
    expect(page.locator("#tray button")).to_be_in_viewport(ratio=1)
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE
    assert page.evaluate(BROKEN_WORDS) == []
    assert page.evaluate(SMALLEST_TARGET) >= 32
    page.select_option("#class-filter", label="dot")
    strongest = page.locator("#heat td a.relied").first.bounding_box()
    assert strongest["x"] + strongest["width"] < PHONE / 2


def test_a_repaired_run_shows_before_and_after_side_by_side(checked, visit):
    report = flint_cli.report(flint_cli.open_run(checked))
    repair = repair_record(
        changed=[
            ChangedImage(image="bar/000.png", index=0, class_name="bar", before="dot", after="bar", mended=True),
            ChangedImage(image="dot/000.png", index=80, class_name="dot", before="dot", after="bar", mended=False),
        ],
    )
    repaired = replace(report, repair=repair)
    page = visit(repaired.save("after")["report"])
    expect(page.locator("#repair .meter b")).to_have_text(["90%", "10%", "90%", "90%"])
    expect(page.locator("#mended figcaption")).to_contain_text("barbefore: dotnow: bar")
    expect(page.locator("#broken .file")).to_have_text("dot/000.png")
    assert page.locator("#mended").bounding_box()["y"] == page.locator("#broken").bounding_box()["y"]


def test_a_report_without_its_data_shows_the_stored_audit_or_says_that_it_has_none(stamped, visit, request):
    data = Path(flint_cli.open_run(stamped).recipe.data.path)
    gone = data.rename(data.with_name("gone"))
    request.addfinalizer(lambda: gone.rename(data))
    page = visit(flint("report", "--json").json["report"])
    expect(page.locator("#finding-1 img")).to_have_count(4)
    shutil.rmtree(stamped / "audit")
    flint("report")
    page.reload()
    expect(page.locator("#verdict .status")).to_contain_text("Not checked")
    expect(page.locator("#verdict")).to_contain_text("the images were not at hand")
    assert page.locator("#attributes img").count() > 9


def test_a_long_list_opens_in_steps_and_reaches_any_card(recipe, tmp_path, visit):
    data = write_shapes(tmp_path / "data", 3, [f"class {number:03}" for number in range(40)])
    settings = sets("interpreter.attributes=140", "train.epochs=1", "train.min_steps=0", "ampi.steps=1")
    flint("train", "--recipe", recipe, "--data", data, *settings)
    shutil.rmtree(data)
    page = visit(flint("report", "--json").json["report"])
    expect(page.locator(".attribute:visible")).to_have_count(12)
    page.click("#attribute-cards-more")
    expect(page.locator(".attribute:visible")).to_have_count(132)
    page.fill("#text-filter", "class 039")
    expect(page.locator("#class-39 h3")).to_be_in_viewport()


@pytest.fixture
def survey(stamped, visit):
    alive = (~flint_cli.open_run().scan.dead).nonzero()[:, 0].tolist()
    for attribute, name in zip(alive, [HOSTILE, "b", "c"], strict=False):
        flint("name", attribute, name)
    return visit(flint("survey", "make", "--json").json["survey"], PHONE)


def save_answers(page, name):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(name)
    return json.loads(Path(name).read_text())


def test_a_reader_keeps_their_answers_and_stays_one_reader_after_a_reload(survey):
    for question in survey.locator("fieldset").all():
        question.get_by_label("Not sure").check()
    assert set(save_answers(survey, "first.json")) == {"survey", "reader", "answers"}
    expect(survey.locator("#status")).to_contain_text("Saved")
    survey.reload()
    expect(survey.locator("input[value=not_sure]:checked")).to_have_count(3)
    survey.get_by_label("Disagree").first.check()
    expect(survey.locator("#status")).not_to_contain_text("Saved")
    assert save_answers(survey, "second.json")["answers"] == ["disagree", "not_sure", "not_sure"]
    assert "same reader" in flint("survey", "score", "first.json", "second.json", status=2).err
    survey.click("#restart")
    survey.get_by_label("Not sure").first.check()
    save_answers(survey, "other.json")
    result = flint("survey", "score", "first.json", "other.json", "--json").json
    assert (result["readers"], result["unanswered"], result["right"]["not_sure"]) == (2, 2, 1)


@pytest.mark.parametrize("height", [420, 700])
def test_tabbing_to_a_question_shows_its_description_and_not_the_next(survey, height):
    survey.set_viewport_size({"width": 900, "height": height})
    headings = survey.locator("fieldset h2").all()
    for number, heading in enumerate(headings):
        survey.keyboard.press("Tab")
        expect(survey.locator(f"input[name=q{number + 1}]:focus")).to_be_in_viewport(ratio=1)
        expect(heading).to_be_in_viewport(ratio=1)
        for later in headings[number + 1 :]:
            assert later.bounding_box()["y"] >= survey.locator(".tray").bounding_box()["y"]


def test_starting_again_asks_before_it_erases_unsaved_answers(survey):
    survey.get_by_label("Not sure").first.check()
    save_answers(survey, "first.json")
    survey.get_by_label("Disagree").last.check()
    survey.evaluate("() => { window.confirm = () => false; }")
    survey.click("#restart")
    expect(survey.locator("input:checked")).to_have_count(2)
    survey.evaluate("() => { window.confirm = () => true; }")
    survey.click("#restart")
    expect(survey.locator("input:checked")).to_have_count(0)


def test_enter_saves_nothing_and_an_empty_survey_is_no_reader(survey):
    downloads = []
    survey.on("download", lambda download: downloads.append(download))
    survey.click("#save")
    expect(survey.locator("#status")).to_contain_text("nothing to save")
    survey.keyboard.press("Space")
    survey.keyboard.press("Enter")
    expect(survey.locator("#status")).to_have_text("1 of 3 answered.")
    expect(survey.locator("#status")).to_be_in_viewport()
    saved = save_answers(survey, "partial.json")
    assert len(downloads) == 1
    Path("empty.json").write_text(json.dumps(saved | {"reader": "other", "answers": [None] * 3}))
    scored = flint("survey", "score", "partial.json", "empty.json", "--json")
    assert (scored.json["readers"], scored.json["unanswered"]) == (1, 2)
    assert "empty.json answers no question" in scored.err
