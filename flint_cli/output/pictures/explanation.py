"""The picture of one explained image."""

from dataclasses import dataclass
from typing import Any

from PIL import Image, ImageDraw
from torch import Tensor

from flint_cli.output.pictures.attributes import AMPI, WHERE, Sample, ampi_tile, attribute_heading, example_strip
from flint_cli.output.pictures.drawing import ALERT, FOR, INK, MUTED, captioned, column, framed, paragraph, row, text
from flint_cli.output.pictures.tiles import map_tile

PHOTO = 220
WIDTH = 780


@dataclass(frozen=True)
class Evidence:
    """One attribute's part in an explanation. `sample` is None where the attribute does not fire."""

    label: str
    relevance: float
    sample: Sample | None
    examples: list[tuple[Tensor, Tensor | None]]
    dead: bool


def disagreement(record: dict[str, Any]) -> str:
    return (
        f"The interpreter disagrees with the classifier ({record['interpreter_predicted']}, not "
        f"{record['predicted']}). The attributes explain only the interpreter; treat the prediction as doubtful."
    )


def explanation_picture(
    record: dict[str, Any],
    original: Image.Image,
    box: tuple[float, float, float, float],
    evidence: list[Evidence],
    threshold: float,
) -> Image.Image:
    """`record` is the image's JSON result; `box` is the part of `original` that the model saw."""
    alerts = ([] if record["agree"] else [disagreement(record)]) + record["warnings"]
    width = WIDTH - PHOTO - 20
    reading = "Below are the attributes that count most towards the interpreter's answer."
    reading += f" {WHERE}" * any(e.sample is not None and e.sample.attribute_map is not None for e in evidence)
    verdict = [
        text(f"Classifier: {record['predicted']} ({record['probability']:.0%})", 22, INK, True, width),
        text(
            f"Interpreter: {record['interpreter_predicted']} ({record['interpreter_probability']:.0%}), "
            + ("agrees" if record["agree"] else "disagrees"),
            16,
            MUTED if record["agree"] else ALERT,
            width=width,
        ),
        paragraph(f"{reading} {AMPI}", width, 13),
    ]
    parts = [paragraph(alert, WIDTH, 16, ALERT, bold=True) for alert in alerts]
    parts.append(row([_photo(original, box, record["image"]), column(verdict, 8)], 20))
    return framed(column(parts + [_evidence(item, threshold) for item in evidence], 16))


def _photo(original: Image.Image, box: tuple[float, float, float, float], name: str) -> Image.Image:
    scale = PHOTO / max(original.size)
    size = (max(round(original.width * scale), 1), max(round(original.height * scale), 1))
    photo = original.resize(size, Image.Resampling.BICUBIC).convert("RGB")
    if box == (0, 0, *original.size):
        return captioned(photo, name.replace("\\", "/").rpartition("/")[2])
    ImageDraw.Draw(photo).rectangle([edge * scale for edge in box], outline=FOR, width=2)
    return captioned(photo, "the model sees the boxed part")


def _evidence(item: Evidence, threshold: float) -> Image.Image:
    heading = attribute_heading(item.label, item.relevance)
    if item.sample is None:
        return column([heading, text("Dead: it never fires." if item.dead else "It does not fire here.", 14, MUTED)], 4)
    if item.relevance <= threshold:
        heading = row([heading, text("(a minor part)", 13, MUTED)], 8, middle=True)
    here = [ampi_tile(item.sample.amplified)] if item.sample.amplified else []
    if item.sample.attribute_map is not None:
        here.insert(0, captioned(map_tile(item.sample.pixels, item.sample.attribute_map), "where it fires"))
    groups = [row(here, 3)]
    if item.examples:
        groups.append(captioned(example_strip(item.examples), "the training images that activate it most"))
    return column([heading, row(groups, 30)], 6)
