"""A new analysis is one folder, which the check, its gates and the page pick up unedited."""

import sys
from pathlib import Path

import pytest
from conftest import flint

import flint_cli.features

ANALYSIS = """
from flint_cli.cues import Cue
from flint_cli.experiment import Estimate, Measurement
from flint_cli.gates import Measure
from flint_cli.output.cards import Card
from flint_cli.verdict import Analysis, Fact, Finding, Result, PageSection


class Glare(Cue):
    region: str = "glare"
    noun = "some glare"


def analyse(context, gates):
    found = Measurement(images=99, turned=0.6, control=0, effect=Estimate(0.6, 0.5, 0.7), is_significant=True)
    return Result(
        findings=[Finding(cue=Glare(class_index=0, class_name=context.run.classes[0]), found=found)],
        gates=[gate.result(0.25, images=99) for gate in gates],
        facts=[Fact("Is there glare?", "A lot", "The lamp is too near.")],
        keys={"glare": 0.25},
        section=PageSection("Glare", "Where the lamp shines", lambda pictures: [Card("On the left", [])]),
    )


ANALYSIS = Analysis("glare", analyse, [Measure("glare", is_share=True)])
"""


@pytest.fixture
def glare(tmp_path, monkeypatch):
    folder = tmp_path / "more" / "glare"
    folder.mkdir(parents=True)
    (folder / "__init__.py").touch()
    (folder / "analysis.py").write_text(ANALYSIS)
    monkeypatch.setattr(flint_cli.features, "__path__", [*flint_cli.features.__path__, str(folder.parent)])
    yield
    for name in [name for name in sys.modules if name.startswith("flint_cli.features.glare")]:
        del sys.modules[name]


def test_its_findings_measures_and_section_reach_the_verdict_the_gates_and_the_page(run, glare):
    gates = [word for gate in ("glare<=0.3", "glare<=0.2", "effect[mark]<=0.5") for word in ("--require", gate)]
    result = flint("check", "--run", run, "--no-names", *gates, "--json", status=3).json
    assert (result["status"], result["glare"]) == ("shortcut", 0.25)
    assert "some glare" in result["verdict"]
    assert [gate["met"] for gate in result["gates"]] == [True, False, False]
    page = Path(result["report"]).read_text(encoding="utf-8")
    assert all(
        words in page for words in ("Where the lamp shines", "On the left", "The lamp is too near", "some glare")
    )
    assert "never over 1" in flint("check", "--run", run, "--require", "glare<=30", status=2).err


def test_without_it_the_measure_is_unknown(run):
    assert "no measure 'glare'" in flint("check", "--run", run, "--require", "glare<=0.3", status=2).err
