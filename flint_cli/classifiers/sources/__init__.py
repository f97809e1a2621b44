"""The places that classifiers come from. Each `SOURCE_models.py` has a `load`, and is imported only for its models."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from flint_cli.classifiers.checkpoints import ADAPTER_FILE, refuse_other_format
from flint_cli.classifiers.fine_tuned import ACTIVATIONS, has_activations
from flint_cli.classifiers.linear_head import NOTE, read_head, with_head
from flint_cli.classifiers.source import Classifier, ModelRequest
from flint_cli.classifiers.weight_sets import under
from flint_cli.config.model import Model
from flint_cli.config.paths import BUILT_IN, kind_of
from flint_cli.support.errors import InputError
from flint_cli.support.files import read_text

HUBS = {"timm:": "timm", "torchvision:": "torchvision", "hf:": "transformers"}
FORMS = (
    f"a run folder; FILE.onnx; {', '.join(BUILT_IN)}; FILE.py:FUNCTION; timm:NAME; torchvision:NAME; "
    "hf:OWNER/NAME or a save_pretrained folder"
)


def load(request: ModelRequest, source: Callable[[ModelRequest], Classifier] | None = None) -> Classifier:
    """Ask the `source`, or the one that the request's name belongs to, and put on any linear head."""
    settings = request.settings
    source = source or _loader(request.name)
    if request.state and NOTE in request.notes:
        backbone = source(replace(request, state=under("backbone", request.state)))
        return with_head(backbone, Model(**request.notes[NOTE]), under("head", request.state))
    classifier = source(request)
    if settings.head:
        head, names = read_head(Path(settings.head))
        return replace(with_head(classifier, settings, head), classes=names)
    if classifier.zero_shot:
        return with_head(classifier, Model(embedding="pooled", unit_embedding=True), classifier.zero_shot)
    if settings.prompt:
        raise InputError("--prompt is for a model of images and text, such as SigLIP or CLIP, with --classes.")
    if request.frozen and (classifier.headless or settings.embedding):
        return with_head(classifier, settings, None)
    is_guessed = not request.notes and settings.weights and settings.head_activation is None
    if is_guessed and classifier.net and has_activations(classifier.net):
        classifier.guesses["head_activation"] = list(ACTIVATIONS)
    return classifier


def _loader(name: str) -> Callable[[ModelRequest], Classifier]:
    source = _source_of(name)
    try:
        return import_module(f"{__name__}.{source}_models").load
    except ModuleNotFoundError as error:
        raise InputError(f"{name} needs {error.name}. Run: pip install 'flint-interpret[{source}]'") from None


def _source_of(name: str) -> str:
    if not name:
        raise InputError(f"No model is named. Pass --model with one of: {FORMS}.")
    if name.lower().endswith(".onnx"):
        return "onnx"
    if kind_of(name) in ("built-in", "object", "file"):
        return "own"
    if hub := HUBS.get(name[: name.find(":") + 1]):
        return hub
    if Path(name, "config.json").is_file():
        text = read_text(Path(name, "config.json"))
        return "timm" if '"architecture"' in text and '"model_type"' not in text else "transformers"
    if Path(name, ADAPTER_FILE).is_file():
        return "transformers"
    refuse_other_format(name)
    raise InputError(
        f"The model '{name}' is not one of: {FORMS}. "
        "A weights file goes after --weights, with its architecture after --model."
    )
