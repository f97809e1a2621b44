"""The picture of one explained image."""

from __future__ import annotations

from pathlib import PureWindowsPath
from typing import TYPE_CHECKING

from PIL import Image, ImageDraw, ImageOps

from flint_cli.features.explain.samples import AMPI, WHERE, attribute_heading, example_strip
from flint_cli.features.explain.tracing import Neighbour
from flint_cli.features.explain.words import LIKENESS, alerts, details, label_sentence, marks, without
from flint_cli.output.pictures import drawing
from flint_cli.output.pictures.drawing import ALERT, FOR, INK, MUTED, captioned, column, paragraph, row, text
from flint_cli.output.pictures.rendering import Drawing, Rectangle
from flint_cli.output.pictures.tiles import TILE

if TYPE_CHECKING:
    from flint_cli.features.explain.explanation import Contribution, Explanation

MAX_DRAWN = 12
WIDTH = 780
PHOTO_SIDE = 220
OBJECTS_SIDE = 320
VERDICT_WIDTH = 620


def explanation_picture(result: Explanation, photo: Image.Image) -> Drawing:
    parts = [paragraph(alert, WIDTH, 16, ALERT, bold=True) for alert in [*alerts(result), *result.warnings]]
    parts.append(row([_photo(result, photo), _verdict(result)], 20))
    parts += [_evidence(result, entry) for entry in result.attributes[:MAX_DRAWN] if entry.weight]
    return drawing.framed(column(parts, 16))


def _verdict(result: Explanation) -> Drawing:
    interpreter = f"Interpreter: {result.interpreter_predicted} ({result.interpreter_probability:.0%}), "
    interpreter += "agrees" if result.agree else "disagrees"
    lines: list[Drawing] = [
        text(f"Classifier: {result.predicted} ({result.probability:.0%})", 22, INK, True, VERDICT_WIDTH),
        text(interpreter, 16, MUTED if result.agree else ALERT, width=VERDICT_WIDTH),
    ]
    if result.label:
        colour = MUTED if result.label == result.predicted else ALERT
        lines.append(text(label_sentence(result), 16, colour, width=VERDICT_WIDTH))
    lines += [paragraph(line, VERDICT_WIDTH, 14, INK) for line in details(result)]
    if any(entry.weight for entry in result.attributes[:MAX_DRAWN]):
        reading = "Below are the attributes that count most towards the interpreter's answer."
        reading += f" {WHERE}" * result.run.model.has_maps + f" {AMPI}"
        reading += f" {LIKENESS}" * any(trace.neighbours for trace in result.traces or [])
        lines.append(paragraph(reading, VERDICT_WIDTH, 13))
    return column(lines, 8)


def _photo(result: Explanation, photo: Image.Image) -> Drawing:
    """What is explained is drawn in the accent colour, and other objects in white."""
    style = result.options.style
    side = OBJECTS_SIDE if result.run.task.locates else PHOTO_SIDE
    drawn = ImageOps.contain(photo, (round(side * style.scale),) * 2)
    scale = max(drawn.size) / max(result.size)
    left, top, right, bottom = (round(edge * scale) for edge in result.box)
    stroke = round(2 * style.scale)
    caption = PureWindowsPath(result.image).name
    if result.run.task.locates:
        caption = "what the model finds, by number"
    elif result.box != (0, 0, *result.size):
        caption = "the model sees the boxed part"
        ImageDraw.Draw(drawn).rectangle((left, top, right, bottom), outline=FOR, width=stroke)
    numbers: list[tuple[int, int, Drawing]] = []
    for number, one in reversed(list(enumerate(result.objects, 1))):
        is_explained = result.run.classes[one.output] == result.predicted and result.options.object in (None, number)
        colour = ALERT if is_explained else "white"
        corners = [edge * scale for edge in result.in_pixels(one.box)]
        if one.mask is None:
            ImageDraw.Draw(drawn).rectangle(corners, outline=colour, width=stroke)
        else:
            mask = Image.fromarray((110 * one.mask).byte().numpy()).resize((right - left, bottom - top))
            drawn.paste(colour, (left, top), mask)
        x, y = (max(round(edge / style.scale), 0) for edge in corners[:2])
        tag = text(f" {number} ", 12, INK, bold=True)
        numbers += [(x, y, Rectangle(tag.width, tag.height, "white")), (x, y, tag)]
    return captioned(drawing.arranged([(0, 0, style.bitmap(drawn, side)), *numbers]), caption)


def _evidence(result: Explanation, entry: Contribution) -> Drawing:
    run, style = result.run, result.options.style
    heading = attribute_heading(run.label(entry.attribute), entry.relevance)
    if entry.attribute not in result.samples:
        silence = "Dead: it never fires." if entry.dead else "It does not fire here."
        return column([heading, text(silence, 14, MUTED)], 4)
    if entry.relevance <= run.threshold:
        heading = row([heading, text("(a minor part)", 13, MUTED)], 8, middle=True)
    tiles = result.samples[entry.attribute].tiles(result.pixels, style)
    trace = next((trace for trace in result.traces or [] if trace.attribute == entry.attribute), None)
    if trace and trace.without:
        tiles.append(captioned(style.tile(trace.without.pixels), "taken out"))
        heading = column([heading, text(without(result, trace.without), 14)], 2)
    training = [example_strip(run, entry.attribute, style)]
    caption = "the training images that activate it most" if run.examples else ""
    if trace and trace.neighbours:
        training = [_neighbour(result, neighbour) for neighbour in trace.neighbours]
        caption = "the training images most like this one in it, and their labels"
    return column([heading, row([row(tiles, 3), captioned(row(training, 3), caption)], 30)], 6)


def _neighbour(result: Explanation, neighbour: Neighbour) -> Drawing:
    lines = [text(neighbour.label or "no label", 12, INK, bold=True, width=TILE)]
    lines += [text(PureWindowsPath(neighbour.image).name, 11, MUTED, width=TILE)]
    lines += [text(mark, 12, ALERT, bold=True, width=TILE) for mark in marks(neighbour)]
    if not result.run.recipe.thumbnails:
        return drawing.arranged([(0, 0, Drawing(TILE, TILE)), (0, 0, column(lines, 0))])
    return column([result.options.style.tile(neighbour.pixels, neighbour.attribute_map), column(lines, 0)], 3)
