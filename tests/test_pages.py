"""The report and the survey, in headless Chromium."""

import csv
import json
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import flint, sets, write_shapes
from pages import HOSTILE, UNMARKED
from playwright.sync_api import expect

import flint_cli
from flint_cli.run.repair import Change, ChangedImage, EffectChange, Figure, RepairRecord, Standing
from flint_cli.run.suggestions import Suggestion, Suggestions, store_suggestions

pytest_plugins = ["pages"]

PHONE = 375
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


def test_the_first_screen_gives_the_verdict_its_proof_and_the_command(checked, page):
    finding = shortcut_of(checked)
    card = page.locator("#finding-1")
    expect(page.locator("h1")).to_have_text("The classifier relies on a mark to answer “stamped”")
    expect(page.locator(".fact")).to_contain_text(["210 of 240", "stamped without the mark", "own answer"])
    expect(card).to_contain_text(
        f"call {finding['effect']:.0%} of them “stamped” (between {finding['interval'][0]:.0%}"
    )
    expect(card.locator("figcaption b")).to_contain_text(["The cue", "Before: called", "After: called “stamped”"])
    for part in (*page.locator(".fact").all(), *card.locator("img").all(), card.locator(".command")):
        expect(part).to_be_in_viewport(ratio=1)
    assert not re.search("fidelity|relevance|interpreter|conciseness", page.inner_text("#verdict h1 ~ .facts"))
    card.locator("button").click()
    expect(card.locator("button")).to_have_text("Copied")
    copied = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    assert copied == ["flint", "repair", "--run", str(checked), "--out", f"{checked}-repaired", "--auto"]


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
    expect(page.locator("#mistakes .empty:visible")).to_have_text([re.compile("No slice"), re.compile("No mistake")])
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


def test_edits_survive_a_reload_and_leave_as_a_file_that_name_imports(stamped, visit):
    suggestions = [Suggestion(0, "grid", 0.9, ["checks"]), Suggestion(1, None, 0.5, ["fog"], "mixed")]
    store_suggestions(stamped, Suggestions("a model", suggestions))
    flint("name", 2, HOSTILE)
    report = flint("report", "--json").json["report"]
    page = visit(report)
    expect(page.locator("#attribute-2 h3")).to_contain_text(HOSTILE)
    expect(page.locator("#attribute-1 button")).to_have_count(0)
    page.get_by_label("Name it checks").click()
    page.get_by_label("Name of attribute 1", exact=True).fill(HOSTILE)
    page.get_by_label("Name of attribute 2").fill("")
    page.get_by_label("Attribute 0 is unwanted").check()
    page.reload()
    expect(page.locator("#attribute-0 h3")).to_contain_text("Attribute #0 checks")
    expect(page.get_by_label("Attribute 0 is unwanted")).to_be_checked()
    page.fill("#text-filter", "ONERROR")
    expect(page.locator(".attribute:visible")).to_have_id("attribute-1")
    page.click("#tray a")
    with page.expect_download() as download:
        page.click("#save-edits")
    download.value.save_as(download.value.suggested_filename)
    importing, repairing = map(shlex.split, page.locator("#edits code").all_text_contents())
    imported = flint(*importing[1:], "--json").json
    assert flint_cli.open_run().names.by_attribute == {0: "checks", 1: HOSTILE}
    assert imported["unwanted"] == [0]
    assert repairing[-2:] == ["--attribute", "0"]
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
    page = visit(checked / "report.html", PHONE)
    expect(page.locator("#finding-1 img").last).to_be_in_viewport(ratio=1)
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE
    assert page.evaluate(BROKEN_WORDS) == []
    assert page.evaluate(SMALLEST_TARGET) >= 32
    page.select_option("#class-filter", label="dot")
    strongest = page.locator("#heat td a.relied").first.bounding_box()
    assert strongest["x"] + strongest["width"] < PHONE / 2


def test_a_repaired_run_shows_before_and_after_side_by_side(checked, visit):
    report = flint_cli.report(flint_cli.open_run(checked))
    high, low = (Figure(value=value, interval=[value - 0.05, value + 0.05], images=100) for value in (0.9, 0.1))
    standing = Standing(accuracy=high, worst_slice=None, effect=None)
    repair = RepairRecord(
        helped=True,
        verdict="It helped.",
        original="before",
        removed=[],
        before=standing,
        after=standing,
        accuracy=Change(before=high, after=high, change=0, interval=[-0.01, 0.01]),
        mended=1,
        broken=1,
        slices=[],
        effects=[EffectChange(name="stamp", kind="mark", attributes=[0], class_name="stamped", before=high, after=low)],
        remaining=[],
        notes=[],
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


def test_a_report_without_its_data_shows_the_stored_audit_or_says_that_it_has_none(stamped, visit):
    recipe = stamped / "recipe.yaml"
    recipe.write_text(recipe.read_text().replace("stamped/data", "gone"))
    page = visit(flint("report", "--json").json["report"])
    expect(page.locator("#finding-1 img")).to_have_count(3)
    shutil.rmtree(stamped / "audit")
    flint("report")
    page.reload()
    expect(page.locator("#verdict .status")).to_contain_text("Not checked")
    expect(page.locator("#verdict")).to_contain_text("no audit")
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
