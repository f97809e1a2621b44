"""The manual lists what the code has. To rewrite its generated parts: python tests/test_docs.py"""

import json
import re
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest
import typer

from flint_cli.cli.app import app
from flint_cli.config.recipe_files import settings_of
from flint_cli.experiment.judge import LIMITS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A flag that more commands take is listed without them.
MOST_NAMED = 5


def limits():
    lines = ["| Cue | Proven from | Cleared under |", "|---|---|---|"]
    for one in LIMITS:
        proven = f"{one.measure} {one.effect}" + (f", shift {one.shift}" if one.shift else "")
        cleared = f"{one.measure} {one.clear_effect}" + (f", shift {one.clear_shift}" if one.shift else "")
        lines.append(f"| {one.title} | {proven} | {cleared} |")
    return lines


def commands():
    """Each command with its own flags, and then each shared flag once for each meaning that it has."""
    found = dict(typer.main.get_command(app).commands)
    found |= {f"survey {name}": command for name, command in found.pop("survey").commands.items()}
    takers = {}
    for name, command in found.items():
        for parameter in command.params:
            if flags := [f"`{flag}`" for flag in parameter.opts if flag.startswith("--")]:
                takers.setdefault((", ".join(flags), parameter.help), []).append(name)

    lines = []
    for name, command in found.items():
        lines.append(f"- **`flint {name}`**: {command.help.splitlines()[0]}")
        lines += [f"  - {flags}: {meaning}" for (flags, meaning), names in takers.items() if names == [name]]
    lines += ["", "### Shared flags", ""]
    for (flags, meaning), names in sorted(takers.items()):
        if len(names) > 1:
            named = f" ({', '.join(names)})" if len(names) <= MOST_NAMED else ""
            lines.append(f"- {flags}{named}: {meaning}")
    return lines


def choices(annotation):
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in choices(part)]


def settings():
    """Each key with its default, and any choices that its description does not name."""
    lines = []
    for key, field in settings_of():
        if re.fullmatch(r"loss\.\w+\.(start|ramp)", key):
            continue
        default = json.dumps(field.default).strip('"')
        values = [] if field.default in (None, "", [], {}) else [f"**`{default}`**"]
        others = [f"`{choice}`" for choice in choices(field.annotation) if choice != default]
        # models.md has a table of the layouts.
        if key != "model.layout" and not all(other in field.description for other in others):
            values += others
        listed = f" ({', '.join(values)})" if values else ""
        lines.append(f"- `{key}`{listed}: {field.description}")
    return lines


GENERATED = {"reliance.md": [limits], "reference.md": [commands, settings]}


def regenerated(name):
    page = (ROOT / "docs" / name).read_text(encoding="utf-8")
    for part in GENERATED[name]:
        start = f"<!-- {part.__name__} -->"
        before, after = re.split(rf"(?s){start}.*?<!-- end -->", page)
        page = "\n".join([before + start, "", *part(), "", "<!-- end -->" + after])
    return page


@pytest.mark.parametrize("name", GENERATED)
def test_a_generated_table_is_current(name):
    assert (ROOT / "docs" / name).read_text(encoding="utf-8") == regenerated(name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


if __name__ == "__main__":
    for name in GENERATED:
        (ROOT / "docs" / name).write_text(regenerated(name), encoding="utf-8")
