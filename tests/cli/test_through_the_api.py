"""What a command adds to its API function: advice after an interrupt, and the keys that only it prints."""

from pathlib import Path

import pytest
from conftest import flint

from flint_cli.features import fit, naming, repair
from flint_cli.features.naming.suggestions import Suggested, Suggestion


@pytest.mark.parametrize(
    ("feature", "command", "flags"), [(fit, "train", ["--recipe", "demo"]), (repair, "repair", ["--auto"])]
)
def test_an_interrupt_names_the_folder_that_was_chosen(run, monkeypatch, feature, command, flags):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(feature, command, interrupt)
    advice = flint(command, *flags, status=130).err
    (folder,) = set(Path("runs").iterdir()) - {Path("runs/tiny")}
    assert advice.endswith(f"--out {folder} --resume\n")


def test_accepted_suggestions_leave_out_attributes_that_had_a_name(run, monkeypatch):
    suggestions = [Suggestion(0, "line", 0.9, []), Suggestion(1, "spot", 0.9, []), Suggestion(2, None, 0.5, [])]
    monkeypatch.setattr(naming, "suggest", lambda run, *_: Suggested(run, "namer", suggestions))
    flint("name", 0, "edge")
    result = flint("name", "--auto", "--accept", "--json").json
    assert result["accepted"] == [1]
    assert [entry["name"] for entry in result["names"]] == ["edge", "spot"]


def test_an_export_refuses_a_bad_tuning_value(run):
    assert "--steps 0" in flint("repair", "--auto", "--export", "--steps", 0, status=2).err
