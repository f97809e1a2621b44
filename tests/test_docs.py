"""The reference pages list what the code has. To rewrite the recipe table: python tests/test_docs.py"""

import json
import re
from pathlib import Path

import pytest
import typer

from flint_cli.cli.app import app
from flint_cli.config.recipe_files import settings_of

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SETTINGS = "| Key | Default | Meaning |\n|---|---|---|\n"


def settings_table():
    rows = []
    for key, field in settings_of():
        default = "" if field.default in (None, "", [], {}) else f"`{json.dumps(field.default)}`"
        if not re.fullmatch(r"loss\.\w+\.(start|ramp)", key):
            rows.append(f"| `{key}` | {default} | {field.description} |\n")
    return SETTINGS + "".join(rows).replace('`"', "`").replace('"`', "`")


def test_the_recipe_reference_is_current():
    assert (ROOT / "docs/recipes.md").read_text(encoding="utf-8").endswith(settings_table())


def test_the_command_reference_has_every_command_and_flag():
    page, root = (ROOT / "docs/commands.md").read_text(encoding="utf-8"), typer.main.get_command(app)
    for name, command in (root.commands | root.commands["survey"].commands).items():
        assert name in page
        for parameter in command.params:
            assert all(flag in page for flag in parameter.opts if flag.startswith("--")), parameter.opts


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


if __name__ == "__main__":
    reference = ROOT / "docs/recipes.md"
    reference.write_text(
        reference.read_text(encoding="utf-8").partition(SETTINGS)[0] + settings_table(), encoding="utf-8"
    )
