"""A finished run, opened. Each part is read when it is first needed."""

import copy
import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import nn

from flint_cli.engine.examples import Examples
from flint_cli.engine.scan import Scan
from flint_cli.engine.tree import Tree
from flint_cli.errors import InputError
from flint_cli.files import read_text
from flint_cli.manifest import read_manifest
from flint_cli.model_names import anchor_model_name, kind_of
from flint_cli.models.builtin import build_builtin
from flint_cli.models.checkpoints import State, load_strictly
from flint_cli.models.flint import Flint
from flint_cli.models.hubs import build_hub_model
from flint_cli.models.predictor import Predictor
from flint_cli.models.user_code import build_from_file
from flint_cli.names import Names, read_names
from flint_cli.recipe_files import validate
from flint_cli.run_folders import MANIFEST, METRICS, RECIPE, WEIGHTS
from flint_cli.tensor_files import read_tensors
from flint_cli.text import attribute_label
from flint_cli.yaml_text import read_mapping

SCAN, EXAMPLES, TREE, NAMES = "scan.safetensors", "examples.safetensors", "tree.json", "names.yaml"
T = TypeVar("T")


class Run:
    """`source` stands in for the code that the run names: `FILE.py:FUNCTION`, or a module to fill."""

    def __init__(self, path: Path, device: torch.device, source: str | nn.Module | None = None, trusted: bool = False):
        if not (path / MANIFEST).is_file():
            raise InputError(f"{path} is not a run folder: it has no {MANIFEST}. Check --run.")
        self.manifest = read_manifest(path / MANIFEST)
        if not (path / METRICS).exists():
            raise InputError(f"{path} is unfinished. Repeat its training command with --out {path} --resume.")
        if isinstance(source, str) and kind_of(source) != "file":
            raise InputError(f"--model {source}: here it takes FILE.py:FUNCTION, the code of the run's model.")
        self.path, self.device, self.source, self._trusted = path, device, source, trusted
        self.recipe = validate(read_mapping(path / RECIPE), f"The run is damaged: {path / RECIPE}")
        if not (self.recipe.interpreter.kind and self.recipe.interpreter.attributes):
            raise InputError(f"{path / RECIPE} is damaged. Restore it from a copy, or train again.")
        self.classes, self.preprocessing = self.manifest.classes, self.manifest.preprocessing
        self.attribute_count = self.recipe.interpreter.attributes
        self.threshold = self.recipe.interpreter.threshold

    @cached_property
    def model(self) -> Flint:
        state, record = read_tensors(self.path / WEIGHTS), self.manifest.model
        predictor = Predictor(self._net(state), self.preprocessing, record.channels_last)
        predictor.scores, predictor.taps = record.scores, self.manifest.taps
        predictor.freeze()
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

    def _net(self, state: State) -> nn.Module:
        record, kind = self.manifest.model, kind_of(self.manifest.model.name)
        if isinstance(self.source, nn.Module):
            return copy.deepcopy(self.source)
        if self.source:
            return build_from_file(anchor_model_name(self.source, Path.cwd()), trusted=True)
        if kind == "file":
            return build_from_file(record.name, self._trusted)
        if kind == "built-in":
            shape = (self.preprocessing.channels, *self.preprocessing.size)
            return build_builtin(record.name, record.stages, shape, record.outputs)
        if kind in ("torchvision", "timm"):
            prefix = "predictor.net."
            own = {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}
            return build_hub_model(record.name, own, str(self.path / WEIGHTS))[0]
        raise InputError(f"{self.path} was fitted to a module in memory. Say what builds it: --model FILE.py:FUNCTION.")
