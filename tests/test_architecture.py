import ast
from pathlib import Path

import pytest

import flint_cli

PACKAGE = Path(flint_cli.__file__).parent
# Top first. A module may import its own layer and those after it.
LAYERS = [
    "cli",
    "api",
    "output",
    "engine",
    "audit",
    "training",
    "run",
    "experiment",
    "interpreter",
    "classifiers",
    "data",
    "config",
    "support",
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    paths = list((PACKAGE / layer).rglob("*.py"))
    above = tuple(f"flint_cli.{name}." for name in [*LAYERS[: LAYERS.index(layer)], "runs"])
    assert paths
    assert [(path.name, name) for path in paths for name in imports(path) if f"{name}.".startswith(above)] == []


def test_every_module_has_a_layer():
    found = {path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py")}
    assert found == {*LAYERS, "__init__.py", "__main__.py", "runs.py"}
