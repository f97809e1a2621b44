"""Declaring a flag, and the flags that several commands share."""

from enum import StrEnum
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from flint_cli.config.naming import DEFAULT_NAMER

REQUIRED = Parameter.empty
REPEAT = "You can repeat this flag."


def flag(spellings: str, kind: Any, meaning: str, default: Any = None, name: str = "", **rules: Any) -> Parameter:
    """The value goes by `name`, or else by the first spelling. A `kind` that is a tuple lists the choices."""
    words = spellings.split()
    name = name or words[0].partition("/")[0].removeprefix("--").replace("-", "_")
    kind = StrEnum(name, {choice: choice for choice in kind}) if isinstance(kind, tuple) else kind
    annotation = Annotated[kind, Option(*words, help=meaning, **rules)]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def switch(spellings: str, meaning: str, **rules: Any) -> Parameter:
    return flag(spellings, bool, meaning, False, **rules)


def argument(name: str, kind: Any, meaning: str, default: Any = REQUIRED, **rules: Any) -> Parameter:
    annotation = Annotated[kind, Argument(help=meaning, **rules)]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def without(flags: tuple[Parameter, ...], *names: str) -> list[Parameter]:
    return [one for one in flags if one.name not in names]


JSON = switch("--json", "Print the result as JSON, and nothing else.", name="as_json")
PRINTING = (JSON, switch("--quiet -q", "Hide progress and notes. Warnings are still shown."))

FORCE = switch("--force", "Replace files that flint did not write, or wrote for another model or other images.")
NEW_RUN = flag("--out", Path, "Save the run here instead of a new folder in ./runs.")
SAVING = (flag("--out", Path, "Write the files in this folder instead of the run's."), FORCE, *PRINTING)

DATA = flag("--data", Path, "Use the images in this folder, or in this CSV of paths and labels.")
SKIP_BAD = switch("--skip-bad", "Skip unreadable images instead of stopping.")
IMAGES = (DATA, flag("--split", ("train", "test"), "Use the training images or the test images."), SKIP_BAD)

RUN = flag("--run", Path, "Read this run folder. The default is FLINT_RUN, or else the newest in ./runs.")
MODEL_CODE = flag("--model", str, "Build the run's model by calling this FILE.py:FUNCTION.")
TRUST = switch("--trust-code", "Allow the Python code that a run or recipe names to run.", envvar="FLINT_TRUST_CODE")
DEVICE = flag("--device", str, "Run on cpu, cuda, cuda:N or mps. With auto, a GPU is preferred.", "auto")
OPENING = (RUN, MODEL_CODE, TRUST, DEVICE)
ANALYSIS = (*OPENING, *IMAGES, *SAVING)
FITTING = (SKIP_BAD, TRUST, DEVICE, FORCE, *PRINTING)

MODEL = (
    flag("--model", str, "Load torchvision:NAME, timm:NAME, hf:OWNER/NAME, FILE.py:FUNCTION, a model folder or a run."),
    flag("--weights", Path, "Load weights from this .pt, .pth, .ckpt or .safetensors file."),
)
LAYERS = flag("--layers", str, "Make the interpreter read these layers, written as A,B. By default flint chooses.")
SET = flag("--set", list[str], f"Change a recipe setting. {REPEAT}", name="settings", metavar="KEY=VALUE")
RESUME = switch("--resume", "Continue from the last checkpoint, if there is one.")
POSTHOC_RECIPE = flag("--recipe", str, "Apply this recipe on top of the `posthoc` recipe.")
CLASSIFIER = (
    flag("--transform", str, "Prepare each Pillow image with your own preprocessing.", metavar="FILE.py:NAME"),
    flag("--expect", Path, "Stop unless flint's predictions match those of your own code in this file."),
    flag("--head", Path, "Put the linear head in this .safetensors or .npz file on a backbone."),
    flag("--prompt", str, "Describe each zero-shot class with this text. The default is 'a photo of a {}'."),
    flag("--classes", str, "Name the classes in the model's output order, as A,B or in a text or JSON file."),
    LAYERS,
)

GATES = (
    flag("--require", list[str], f"Exit with status 3 unless this condition holds. {REPEAT}", metavar="CONDITION"),
    flag("--summary", Path, "Append a Markdown summary to this file."),
    flag("--junit", Path, "Write the gates to this file as JUnit XML."),
)
STORED_WEIGHTS = switch("--stored-weights", "Judge the run's copy of the weights even if their file has changed since.")
JUDGING = (*GATES, STORED_WEIGHTS)
DOWNLOAD = switch("--download", "Fetch the helper models without asking.", envvar="FLINT_DOWNLOAD")
FINDINGS = (
    flag("--subject", str, "Locate subjects by these masks or boxes, or by one box: 0.1,0.1,0.9,0.9.", metavar="PATH"),
    flag("--review", Path, "Apply the decisions in this file from `flint review`."),
    DOWNLOAD,
)

FIELD = flag("--field", Path, "Use these images from where the classifier runs. They need no labels.")
LABELS = flag("--labels", Path, "Read the classes of some field images from this table of image and label.")
FACTORS = flag("--factors", Path, "Read what you know of each image, such as a ruler, from this table.")
NAMER = flag("--namer", str, f"Suggest names with this SigLIP or CLIP hub id or folder, not {DEFAULT_NAMER}.")
VOCABULARY = flag("--vocabulary", Path, "Also choose names from this file, which has a phrase on each line.")
PICTURES = (
    flag("--format", ("png", "svg", "pdf"), "Save pictures in this format. SVG and PDF keep text as text.", "png"),
    flag("--size", int, "Draw each image this large, from 64 to 1024, and the rest to match.", 144, metavar="PIXELS"),
)
