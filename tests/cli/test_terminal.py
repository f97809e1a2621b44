import os
import subprocess
import sys
from pathlib import Path

import pytest

from flint_cli.output.html import render_page


def test_control_characters_never_reach_a_page(monkeypatch):
    from jinja2 import DictLoader

    monkeypatch.setattr("flint_cli.output.html.PackageLoader", lambda _: DictLoader({"page": "<p>\n{{ name }}</p>"}))
    page = render_page("page", name="<b>猫\x00\x1b[31m\x85\u202e\udce9")
    assert page == "<p>\n&lt;b&gt;猫\\x00\\x1b[31m\\x85\\u202e\\udce9</p>"


@pytest.mark.parametrize(
    ("words", "status"),
    [(["--help"], 0), (["recipes"], 0), (["explain", "--run", "RUN", "IMAGES"], 0), (["tree", "--run", "absent"], 2)],
)
def test_a_command_keeps_its_status_when_the_reader_of_both_streams_leaves(run, shapes, words, status):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "flint_cli", *({"RUN": run, "IMAGES": shapes}.get(word, word) for word in words)]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    finished = subprocess.run(command, stdout=writer, stderr=writer, env=environment, check=False)
    os.close(writer)
    assert finished.returncode == status
