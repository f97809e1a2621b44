"""The report and the survey, in headless Chromium."""

import os
import shutil
from pathlib import Path

import pytest
from conftest import flint, sets, write_shapes
from playwright.sync_api import expect, sync_playwright

HOSTILE = "</script><img src=x onerror=alert(1)> {{7*7}} 猫"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a file, and fails the test if the page logs an error or asks for anything but itself."""
    page, faults = browser.new_page(), []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))

    def opened(path, width=1280):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(Path(path).resolve().as_uri())
        return page

    yield opened
    page.close()
    assert faults == []


@pytest.mark.parametrize("width", [1280, 375])
def test_the_report_opens_on_the_verdict_and_its_links_and_filters_work(run, visit, width):
    pair = flint("relevance", "--json").json["pairs"][-1]
    flint("name", pair["attribute"], HOSTILE)
    page = visit(flint("report", "--json").json["report"], width)
    expect(page.locator("h1")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    card, cards = page.locator(f"#attribute-{pair['attribute']}"), page.locator("#attributes article:visible")
    page.click(f".heat .cell.relevant[href='#attribute-{pair['attribute']}'] >> nth=0")
    expect(card.locator("h3")).to_be_in_viewport()
    expect(card.locator("h3")).to_contain_text(HOSTILE)
    expect(card.locator("img")).to_have_count(9)
    expect(card.locator("table")).to_contain_text("flip")
    page.fill("#text-filter", "ONERROR")
    expect(cards).to_have_count(1)
    page.fill("#text-filter", "")
    page.select_option("#class-filter", label="bar")
    expect(page.locator("#classes article:visible h3")).to_have_text(["bar"])
    page.click(f".heat .top[href='#attribute-{pair['attribute']}']")
    expect(card).to_be_visible()


def test_a_report_is_still_made_when_the_data_are_gone(run, visit):
    (run / "recipe.yaml").write_text((run / "recipe.yaml").read_text().replace("shapes", "gone"))
    page = visit(flint("report", "--json").json["report"])
    expect(page.locator("#verdict")).to_contain_text("no audit")
    assert page.locator("#attributes img").count() > 9


def test_the_report_at_200_classes_and_400_attributes(recipe, tmp_path, visit):
    data = write_shapes(tmp_path / "data", 3, [f"class {number:03}" for number in range(200)])
    settings = sets(
        "interpreter.attributes=null", "train.epochs=1", "train.min_steps=0", "ampi.steps=1", "data.limit=120"
    )
    flint("train", "--recipe", recipe, "--data", data, *settings)
    shutil.rmtree(data)
    result = flint("report", "--json").json
    assert result["bytes"] < 10e6
    page = visit(result["report"])
    expect(page.locator("#attributes article")).to_have_count(400)
    page.fill("#text-filter", "#399")
    expect(page.locator("#attributes article:visible")).to_have_count(1)


def test_a_reader_answers_the_survey_and_the_saved_file_is_scored(run, visit):
    for attribute, name in enumerate([HOSTILE, "b", "c"]):
        flint("name", attribute, name)
    made = flint("survey", "make", "--json").json
    page = visit(made["survey"], 375)
    for question in page.locator("fieldset").all():
        question.get_by_label("Not sure").check()
    with page.expect_download() as download:
        page.click("button")
    result = flint("survey", "score", download.value.path(), "--json").json
    assert (result["right"]["not_sure"], result["right"]["answers"], result["wrong"]["answers"]) == (1, 2, 1)
