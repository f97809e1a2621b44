from pathlib import Path
from xml.etree import ElementTree

import pytest

from flint_cli import InputError
from flint_cli.gates import GateResult
from flint_cli.output.summary import junit_text, write_junit


def test_each_gate_is_a_test_and_one_that_measured_nothing_fails():
    gates = [
        GateResult(require="accuracy[<é&\x07>]>=0.9", value=0.95, met=True, note="", images=1200),
        GateResult(require="effect<=0.1", value=None, met=False, note="no subject"),
    ]
    for _ in range(2):
        write_junit(Path("reports/flint.xml"), junit_text(gates))
    (suite,) = ElementTree.parse("reports/flint.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert [case.get("name") for case in suite] == ["accuracy[<é&\\x07>]>=0.9", "effect<=0.1"]
    assert [(case[0].tag, case[0].text) for case in suite] == [
        ("system-out", "0.95 on 1,200 images"),
        ("failure", "not measured; no subject"),
    ]


def test_a_file_of_another_kind_is_not_replaced():
    Path("labels.csv").write_text("mine")
    with pytest.raises(InputError, match="--junit"):
        write_junit(Path("labels.csv"), junit_text([]))
    assert Path("labels.csv").read_text() == "mine"
