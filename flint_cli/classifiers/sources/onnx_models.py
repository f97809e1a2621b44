"""ONNX files, with the metadata that Ultralytics writes. onnxruntime does all the computing."""

import re
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
import yaml
from onnx import TensorProto
from onnx.external_data_helper import ExternalDataInfo, _get_all_tensors, uses_external_data
from torch import Tensor, nn

from flint_cli.classifiers.source import MEAN_ADVICE, Classifier, ModelRequest
from flint_cli.support.errors import InputError, listing

INPUT_TYPES = {TensorProto.FLOAT: np.float32, TensorProto.FLOAT16: np.float16, TensorProto.UINT8: np.uint8}
# Their outputs describe a tensor, and hold none of its values.
SHAPE_OPERATORS = ("Shape", "Size")
# Their outputs repeat their inputs.
REPEATING = ("Identity", "Dropout", "Cast", "QuantizeLinear", "DynamicQuantizeLinear")
# Sizes at which to try a graph that leaves its own open.
TRIAL_SIZES = ((224, 224), (32, 32))
# Protobuf's limit, which a run's copy of the graph and its weights must fit in.
MOST_BYTES = 2**31 - 2**20
# Ultralytics' instance segmenters give a box for each mask.
TASKS = {"detect": "detection", "segment": "detection", "classify": None}
GREY = (114,)


def load(request: ModelRequest) -> Classifier:
    if request.settings.weights:
        raise InputError("An ONNX file holds its own weights. Drop --weights.")
    content = request.state["file"].numpy().tobytes() if request.state else _read(Path(request.name))
    net = OnnxNet(content, request.size)
    # Early YOLOv5 exports name no task.
    kind = str(net.metadata.get("task", "detect" if "stride" in net.metadata and net.gives_table else ""))
    if kind and kind not in TASKS and "Ultralytics" in str(net.metadata.get("author")):
        raise InputError(f"{request.name} is a {kind} model. flint takes classifiers, detectors and segmenters.")
    size = net.size or net.metadata.get("imgsz")
    task = TASKS.get(kind)
    names = net.metadata.get("names")
    if isinstance(names, dict):
        names = [names[key] for key in sorted(names, key=lambda key: str(key).zfill(9))]
    expects = {
        "size": (size[0], size[1]) if isinstance(size, list | tuple) else None,
        "channels": net.channels,
        "resize": "letterbox" if task else "crop" if kind == "classify" else None,
        "padding": GREY if task else None,
        "std": (1 / 255,) if net.input_type == np.uint8 else None,
    }
    doubt = f"An ONNX file does not say how its input is scaled. {MEAN_ADVICE}"
    return Classifier(
        request.name,
        net,
        expects,
        classes=[str(name) for name in names] if isinstance(names, list | tuple) else None,
        task=task,
        mean_warning=None if kind or expects["std"] else doubt,
    )


def _read(path: Path) -> bytes:
    """The graph, with any weights that lie in files beside it."""
    try:
        model = onnx.load(path, load_external_data=False)
        outside = [(one, ExternalDataInfo(one)) for one in _get_all_tensors(model) if uses_external_data(one)]
        files = {Path(place.location) for _, place in outside}
        if any(file.is_absolute() or ".." in file.parts for file in files):
            raise ValueError("it names weights outside its own folder")
        if sum((path.parent / file).stat().st_size for file in files) > MOST_BYTES:
            raise InputError(f"{path} has over 2 GB of weights, which is flint's limit for ONNX. Use the original.")
        # onnx's own loader refuses links, of which the hub's cache and DVC's are made.
        for tensor, place in outside:
            with (path.parent / place.location).open("rb") as file:
                file.seek(place.offset or 0)
                tensor.raw_data = file.read(place.length or -1)
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
    except InputError:
        raise
    except Exception as error:  # Protobuf, onnx and the file system each have their own.
        raise InputError(f"Cannot read {path} as ONNX ({error}). Check the file, and any weights beside it.") from None
    return model.SerializeToString()


class OnnxNet(nn.Module):
    """It keeps the `file`'s bytes as its one weight, so that a run holds the whole model.

    `batch` and `size` are None where the graph takes any. A child of `layers` passes on each tensor of the trunk.
    """

    file: Tensor
    batch: int | None

    def __init__(self, content: bytes, size: tuple[int, int] | None):
        super().__init__()
        self.register_buffer("file", torch.frombuffer(bytearray(content), dtype=torch.uint8))
        model = onnx.load_from_string(content)
        self.metadata = {entry.key: _literal(entry.value) for entry in model.metadata_props}
        self.outputs = [output.name for output in model.graph.output]
        self.gives_table = len(model.graph.output[0].type.tensor_type.shape.dim) == 3
        self.session = cache(lambda tapped: _session(content, tapped))
        self._read_input(model.graph, size)
        suppresses = any(node.op_type == "NonMaxSuppression" for node in model.graph.node)
        if self.batch is None and (suppresses or "'nms': True" in str(self.metadata.get("args"))):
            # Exports unroll the suppression for the batch that they were traced with, and lose any further images.
            self.batch = self.metadata.get("batch", 1)
        trunk = _trunk(model.graph, self.input)
        self.tensors = {f"{re.sub(r'[^A-Za-z0-9]+', '_', name).strip('_')}_{n}": name for n, name in enumerate(trunk)}
        self.layers = nn.ModuleDict({name: nn.Identity() for name in self.tensors})
        self.changes_answers: dict[tuple[str, ...], bool] = {}

    def _read_input(self, graph: Any, size: tuple[int, int] | None) -> None:
        stored = {tensor.name for tensor in graph.initializer}
        inputs = [one for one in graph.input if one.name not in stored]
        if len(inputs) != 1:
            names = listing(one.name for one in inputs)
            raise InputError(f"The graph takes {len(inputs)} inputs ({names}). Export it to take only the images.")
        kind = inputs[0].type.tensor_type
        shape = [axis.dim_value if axis.dim_value > 0 else None for axis in kind.shape.dim]
        if kind.elem_type not in INPUT_TYPES or len(shape) != 4 or not {shape[1], shape[3]} & {1, 3, None}:
            found = f"{TensorProto.DataType.Name(kind.elem_type).lower()} {[side or '?' for side in shape]}"
            raise InputError(
                f"The graph takes {found}. flint gives a batch of grey or RGB images, as float, float16 or uint8, "
                "with the channels first or last. Export it with such an input."
            )
        self.input = inputs[0].name
        self.input_type = INPUT_TYPES[kind.elem_type]
        ways = [(is_last, count) for count in (3, 1) for is_last in (False, True)]
        stated = [(is_last, count) for is_last, count in ways if shape[3 if is_last else 1] == count]
        self.channels_last, self.channels = min(stated) if stated else self._way_that_runs(ways, shape, size)
        self.batch, height, width = shape[:3] if self.channels_last else (shape[0], *shape[2:])
        self.size = (height, width) if height and width else None

    def _way_that_runs(self, ways: list[tuple[bool, int]], shape: list[Any], size: Any) -> tuple[bool, int]:
        """Whether the channels come last, and how many there are, for an input whose `shape` does not say."""
        for sides in filter(None, (size, *TRIAL_SIZES)):
            for is_last, count in ways:
                wanted = (1, *sides, count) if is_last else (1, count, *sides)
                pixels = np.zeros([own or side for own, side in zip(shape, wanted, strict=True)], self.input_type)
                with suppress(Exception):  # onnxruntime's errors have no common class.
                    self.session(()).run(None, {self.input: pixels})
                    return is_last, count
        raise InputError("The graph's input leaves its axes open, and it runs on no usual shape. Set data.size.")

    def forward(self, inputs: Tensor) -> Tensor | dict[str, Tensor]:
        """The graph's outputs for `inputs` (N, channels, H, W)."""
        heard = [name for name, layer in self.layers.items() if layer._forward_hooks]
        tapped = tuple(self.tensors[name] for name in heard)
        values = self._run(inputs, tapped)
        outputs, tensors = values[: len(self.outputs)], values[len(self.outputs) :]
        for name, tensor in zip(heard, tensors, strict=True):
            self.layers[name](tensor.float())
        # A tapped tensor keeps onnxruntime from fusing the operators around it, which a quantised graph can notice.
        if tapped and self.changes_answers.get(tapped, True):
            plain = self._run(inputs, ())
            is_same = all(torch.allclose(a.float(), b.float(), atol=1e-5) for a, b in zip(outputs, plain, strict=True))
            self.changes_answers.setdefault(tapped, not is_same)
            outputs = plain
        return outputs[0] if len(outputs) == 1 else dict(zip(self.outputs, outputs, strict=True))

    def _run(self, inputs: Tensor, tapped: tuple[str, ...]) -> list[Tensor]:
        pixels = inputs.detach().cpu().permute(0, 2, 3, 1) if self.channels_last else inputs.detach().cpu()
        pixels = pixels.round().clamp(0, 255) if self.input_type == np.uint8 else pixels
        size = self.batch or len(pixels)
        parts = []
        for batch in pixels.split(size):
            full = batch[torch.arange(size) % len(batch)].float().numpy().astype(self.input_type, order="C")
            found = self.session(tapped).run([*self.outputs, *tapped], {self.input: full})
            arrays = [np.atleast_1d(array) for array in found]
            parts.append([torch.from_numpy(array[: len(batch)] if len(array) == size else array) for array in arrays])
        return [torch.cat(column).to(inputs.device) for column in zip(*parts, strict=True)]


def _literal(text: str) -> Any:
    """Ultralytics writes Python's dictionaries, lists and numbers, which are YAML too."""
    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError):
        return text


def _session(content: bytes, tapped: tuple[str, ...]) -> Any:
    model = onnx.load_from_string(content)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in tapped)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 4
    # Its waiting threads would take the processor from torch's.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def _trunk(graph: Any, start: str) -> list[str]:
    """The tensors that follow from the input, and that branch, are convolved, or are all that is left of it."""
    known = {start}
    nodes = []
    for node in graph.node:
        if node.op_type not in SHAPE_OPERATORS and not known.isdisjoint(node.input):
            known.update(node.output)
            nodes.append(node)
    uses = Counter(name for node in nodes for name in node.input if name in known)
    convolved = {node.input[0] for node in nodes if "Conv" in node.op_type}
    ends = {output.name for output in graph.output}
    left = Counter(uses)
    alive = {start}
    trunk = []
    for node in nodes:
        left.subtract(name for name in node.input if name in known)
        alive = {name for name in alive | set(node.output) if left[name] > 0}
        first = node.output[0]
        is_central = alive == {first} or uses[first] > 1 or first in convolved
        if is_central and node.op_type not in REPEATING and first not in ends:
            trunk.append(first)
    return trunk
