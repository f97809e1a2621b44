"""ONNX files, with the metadata that Ultralytics writes."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml

from flint_cli.classifiers.source import Classifier, Expected, Request, Source
from flint_cli.support.errors import InputError

SUFFIX = ".onnx"
# Protobuf's limit, which a run's copy of the graph and its weights must fit in.
MOST_BYTES = 2**31 - 2**20
# Ultralytics' instance segmenters give a box for each mask.
TASKS = {"detect": "detection", "segment": "detection", "classify": None}
GREY = (114,)


def _load(request: Request) -> Classifier:
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise InputError(f"{request.name} needs onnx and onnxruntime. Run: pip install 'flint-interpret[onnx]'")
    from flint_cli.classifiers.onnx_net import OnnxNet

    if request.settings.weights:
        raise InputError("An ONNX file holds its own weights. Drop --weights.")
    content = request.state["file"].numpy().tobytes() if request.state else _read(Path(request.name))
    net = OnnxNet(content)
    kind = net.metadata.get("task")
    if kind and kind not in TASKS and "Ultralytics" in net.metadata.get("author", ""):
        raise InputError(f"{request.name} is a {kind} model. flint takes classifiers, detectors and segmenters.")
    size = net.size or _entry(net.metadata, "imgsz")
    task = TASKS.get(kind or "")
    names = _entry(net.metadata, "names")
    expects = Expected(
        size=(size[0], size[1]) if isinstance(size, list | tuple) else None,
        channels=net.channels,
        resize="letterbox" if task else "crop" if kind == "classify" else None,
        padding=GREY if task else None,
        std=(1 / 255,) if net.input_type.__name__ == "uint8" else None,
    )
    advice = "If it was trained otherwise, set data.mean and data.std."
    return Classifier(
        request.name,
        net,
        expects,
        classes=[str(name) for _, name in sorted(names.items())] if isinstance(names, dict) else None,
        task=task,
        mean_warning=None if kind or expects.std else f"An ONNX file does not say how its input is scaled. {advice}",
    )


def _read(path: Path) -> bytes:
    """The graph, with any weights that lie in files beside it."""
    import onnx

    try:
        model = onnx.load(path, load_external_data=False)
        entries = [entry for tensor in model.graph.initializer for entry in tensor.external_data]
        files = {entry.value for entry in entries if entry.key == "location"}
        if sum((path.parent / name).stat().st_size for name in files) > MOST_BYTES:
            raise InputError(f"{path} has over 2 GB of weights, which is flint's limit for ONNX. Use the original.")
        onnx.load_external_data_for_model(model, str(path.parent))
    except InputError:
        raise
    except Exception as error:  # Protobuf, onnx and the file system each have their own.
        raise InputError(f"Cannot read {path} as ONNX ({error}). Check the file, and any weights beside it.") from None
    return model.SerializeToString()


def _entry(metadata: dict[str, str], key: str) -> Any:
    """Ultralytics writes Python's dictionaries and lists, which are YAML too."""
    try:
        return yaml.safe_load(metadata.get(key, ""))
    except yaml.YAMLError:
        return None


SOURCE = Source(f"FILE{SUFFIX}", lambda name: name.lower().endswith(SUFFIX), _load)
