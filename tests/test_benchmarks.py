"""The one command that writes the benchmarks' tables into the docs."""

import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SCRIPT = """
import pathlib, sys
with pathlib.Path("calls").open("a") as file:
    file.write("x")
print("Reading images")
print(f"\\n| Folder |\\n| --- |\\n| {sys.argv[1]} |")
"""
PAGE = "Before.\n\n```sh\npython benchmarks/one.py DATA\n```\n{}\nAfter.\n\n| By hand |\n"


@pytest.fixture
def runner(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("all")


def test_tables_are_replaced_and_nothing_is_measured_twice(runner, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(runner, "ROOT", tmp_path)
    monkeypatch.setattr(runner, "OUTPUT", tmp_path / "kept")
    Path("benchmarks").mkdir()
    Path("benchmarks/one.py").write_text(SCRIPT)
    page = Path("page.md")
    page.write_text(PAGE.format("\n| Old |\n\n| Older |\n"))
    for _ in range(2):
        runner.run_all(page, Path("my photos"))
        assert page.read_text() == PAGE.format("\n| Folder |\n| --- |\n| my photos |\n")
    assert Path("calls").read_text() == "x"


def test_every_benchmark_has_a_table_in_the_results(runner):
    blocks = runner.BENCHMARK.findall(runner.PAGE.read_text(encoding="utf-8"))
    published = {Path(command.split()[0]).name for command, tables in blocks if tables}
    scripts = [path for path in (ROOT / "benchmarks").glob("*.py") if "    print_heading(" in path.read_text()]
    assert published == {path.name for path in scripts}
