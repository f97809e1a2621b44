"""The flags that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option


class SplitName(StrEnum):
    train = "train"
    test = "test"


RunDir = Annotated[
    Path | None, Option("--run", help="The run folder. Default: FLINT_RUN, else the newest under ./runs.")
]
Out = Annotated[Path | None, Option("--out", help="Folder for the files. Default: inside the run.")]
NewRun = Annotated[Path | None, Option("--out", help="The new run folder. Default: a new one under ./runs.")]
Data = Annotated[Path | None, Option("--data", help="Images to use: a folder, or a CSV of paths and labels.")]
Split = Annotated[SplitName | None, Option("--split", help="Which split of the data to use.")]
SkipBad = Annotated[bool, Option("--skip-bad", help="Skip unreadable images instead of stopping.")]
Device = Annotated[str, Option("--device", help="auto, cpu, cuda, cuda:N or mps. auto prefers a GPU.")]
Json = Annotated[bool, Option("--json", help="Print strict JSON and nothing else.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress or notes; warnings still show.")]
Trust = Annotated[
    bool, Option("--trust-code", envvar="FLINT_TRUST_CODE", help="Run Python code that a run or recipe names.")
]
ModelSpec = Annotated[
    str | None,
    Option("--model", help="torchvision:NAME, timm:NAME, hf:OWNER/NAME, FILE.py:FUNCTION, a saved folder or a run."),
]
ModelCode = Annotated[str | None, Option("--model", help="FILE.py:FUNCTION that builds the run's model.")]
Weights = Annotated[Path | None, Option("--weights", help="The model's .pt, .pth, .ckpt or .safetensors file.")]
Layers = Annotated[str | None, Option("--layers", help="Layers to tap, as A,B. Default: automatic.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a recipe setting.")]
Resume = Annotated[bool, Option("--resume", help="Go on from the last checkpoint, if there is one.")]
Classes = Annotated[list[str] | None, Option("--class", help="Only this class; may be repeated.")]
Attributes = Annotated[list[int] | None, Option("--attribute", help="Only this attribute; may be repeated.")]
Top = Annotated[int, Option("--top", min=1, max=100, help="Images per class and attribute.")]
Require = Annotated[list[str] | None, Option("--require", help="A gate: status 3 unless it is met; may be repeated.")]
Summary = Annotated[Path | None, Option("--summary", help="Append a Markdown summary to this file.")]
Subject = Annotated[
    str | None,
    Option("--subject", metavar="PATH", help="Masks or boxes of the subject, or one box such as 0.15,0.1,0.85,0.9."),
]
Review = Annotated[Path | None, Option("--review", help="A file of accepted and rejected findings, from flint review.")]
