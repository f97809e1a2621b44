"""A finished run, opened. Each part is read when it is first needed."""

import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import nn

from flint_cli.classifiers.checkpoints import load_strictly
from flint_cli.config.model_names import kind_of
from flint_cli.config.recipe_files import validate
from flint_cli.interpreter.model import Flint
from flint_cli.run.examples import Examples
from flint_cli.run.format import EXAMPLES, MANIFEST, METRICS, NAMES, RECIPE, SCAN, TREE, WEIGHTS, read_documents
from flint_cli.run.manifest import Manifest
from flint_cli.run.names import Names, read_names
from flint_cli.run.predictor import rebuild_predictor
from flint_cli.run.scan import Scan
from flint_cli.run.tree import Tree
from flint_cli.support.errors import InputError
from flint_cli.support.files import read_text
from flint_cli.support.tensor_files import read_tensors
from flint_cli.support.text import attribute_label

T = TypeVar("T")


class Run:
    """`source` stands in for the code that the run names: `FILE.py:FUNCTION`, or a module to fill."""

    def __init__(self, path: Path, device: torch.device, source: str | nn.Module | None = None, trusted: bool = False):
        if not (path / MANIFEST).is_file():
            raise InputError(f"{path} is not a run folder: it has no {MANIFEST}. Check --run.")
        documents = read_documents(path)
        self.manifest = self._parse(path / MANIFEST, lambda: Manifest.model_validate(documents.manifest))
        if not (path / METRICS).exists():
            raise InputError(f"{path} is unfinished. Repeat its training command with --out {path} --resume.")
        if isinstance(source, str) and kind_of(source) != "file":
            raise InputError(f"--model {source}: here it takes FILE.py:FUNCTION, the code of the run's model.")
        self.path, self.device, self.source, self._trusted = path, device, source, trusted
        self.recipe = validate(documents.recipe, f"The run is damaged: {path / RECIPE}")
        if not (self.recipe.interpreter.kind and self.recipe.interpreter.attributes):
            raise InputError(f"{path / RECIPE} is damaged. Restore it from a copy, or train again.")
        self.classes, self.preprocessing = self.manifest.classes, self.manifest.preprocessing
        self.attribute_count = self.recipe.interpreter.attributes
        self.threshold = self.recipe.interpreter.threshold

    @cached_property
    def model(self) -> Flint:
        state = read_tensors(self.path / WEIGHTS)
        predictor = rebuild_predictor(self.path, self.manifest, state, self.source, self._trusted)
        model = Flint(predictor, self.recipe.interpreter, self.preprocessing, len(self.classes))
        load_strictly(model, state, str(self.path / WEIGHTS))
        return model.requires_grad_(False).eval().to(self.device)

    @cached_property
    def scan(self) -> Scan:
        """Relevance and MAS over the training images, as found when training ended."""
        return self._build(SCAN, lambda path: Scan(**read_tensors(path)))

    @cached_property
    def examples(self) -> Examples | None:
        return self._build(EXAMPLES, lambda path: Examples(**read_tensors(path))) if self.recipe.thumbnails else None

    @cached_property
    def tree(self) -> Tree:
        return self._build(TREE, lambda path: Tree(**json.loads(read_text(path))))

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return self._build(METRICS, lambda path: dict(json.loads(read_text(path))))

    @cached_property
    def names(self) -> Names:
        return read_names(self.path / NAMES, self.attribute_count)

    @cached_property
    def labels(self) -> list[str]:
        """Each attribute's number and name, as pictures show them."""
        return [attribute_label(j, self.names.get(j)) for j in range(self.attribute_count)]

    def class_name(self, label: int) -> str | None:
        return self.classes[label] if label >= 0 else None

    def check_attribute(self, attribute: int) -> None:
        if not 0 <= attribute < self.attribute_count:
            raise InputError(f"There is no attribute {attribute}. This run's are 0 to {self.attribute_count - 1}.")

    def _build(self, name: str, read: Callable[[Path], T]) -> T:
        try:
            return read(self.path / name)
        except (ValueError, TypeError):
            raise InputError(f"{self.path / name} is damaged. Restore it from a copy, or train again.") from None

    def _parse(self, path: Path, read: Callable[[], T]) -> T:
        try:
            return read()
        except (ValueError, TypeError):
            raise InputError(f"{path} is damaged. Restore it from a copy, or train again.") from None
