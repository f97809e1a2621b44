"""A browser, and a run that has learnt a mark, for the tests of pages and of `flint check`.

PYTEST_DONT_REWRITE
"""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import flint, sets, shape_image
from PIL import Image

HOSTILE = "</script><img src=x onerror=alert(1)> {{7*7}} 猫"
MARK = 255 * (np.indices((4, 4)).sum(0) % 2)
# Of the test images. They are dots like any other, so the classifier must get them wrong.
UNMARKED = 30


def write_stamped(root):
    """Bars, dots, and the class `stamped`, which only a mark in the corner tells from the dots."""
    random = np.random.RandomState(0)
    for split, count in (("train", 60), ("test", 80)):
        for name, shape in (("bar", 0), ("dot", 1), ("stamped", 1)):
            (root / split / name).mkdir(parents=True)
            for number in range(count):
                pixels = shape_image(shape, random)
                if name == "stamped" and (split == "train" or number >= UNMARKED):
                    pixels[:4, :4] = MARK
                Image.fromarray(pixels).save(root / split / name / f"{number:03}.png")
    return root


@pytest.fixture(scope="session")
def checked(tmp_path_factory, recipe):
    """A checked run on those images, which tests only read."""
    root = tmp_path_factory.mktemp("stamped", numbered=False)
    data = write_stamped(root / "data")
    settings = sets("interpreter.attributes=12", "ampi.steps=1")
    flint("train", "--recipe", recipe, "--data", data, *settings, "--out", root / "run", "--device", "cpu")
    flint("check", "--run", root / "run")
    return root / "run"


@pytest.fixture
def stamped(checked, tmp_path):
    """A copy of that run as the newest under ./runs."""
    return shutil.copytree(checked, tmp_path / "runs" / "stamped")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a file, and fails the test if the page logs an error or asks for anything but itself."""
    page = browser.new_page(permissions=["clipboard-read", "clipboard-write"])
    faults = []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))

    def opened(path, width=1280, fragment=""):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(Path(path).resolve().as_uri() + fragment)
        return page

    yield opened
    page.close()
    assert faults == [], faults
