"""The picture of one explained image."""

from PIL import Image, ImageDraw, ImageOps

from flint_cli.classifiers.tasks import Found
from flint_cli.features.explain.illustrations import Sample
from flint_cli.features.explain.local import MAX_DRAWN, Contribution, Explanation, Illustration
from flint_cli.features.explain.output.attribute_picture import AMPI, WHERE, ampi_tile, attribute_heading, example_strip
from flint_cli.features.explain.output.words import all_answers, by_default, label_sentence, why_not
from flint_cli.output.pictures.drawing import ALERT, FOR, INK, MUTED, captioned, column, framed, paragraph, row, text
from flint_cli.output.pictures.tiles import map_tile
from flint_cli.run.run import Run

WIDTH = 780
OBJECTS_SIDE = 320
VERDICT_WIDTH = 540


def disagreement(result: Explanation) -> str:
    own, theirs = result.interpreter_predicted, result.predicted
    if own == theirs:
        own, theirs = f"{own} at {result.interpreter_probability:.0%}", f"{result.probability:.0%}"
    return (
        f"The interpreter disagrees with the classifier ({own}, not {theirs}). "
        "The attributes explain only the interpreter; treat the prediction as doubtful."
    )


def in_pixels(result: Explanation, found: Found) -> list[float]:
    """An object's left, top, right and bottom in the upright original."""
    left, top, right, bottom = result.box
    starts, sides = (left, top) * 2, (right - left, bottom - top) * 2
    return [round(start + share * side, 2) for start, share, side in zip(starts, found.box, sides, strict=True)]


def explanation_picture(result: Explanation, illustration: Illustration) -> Image.Image:
    alerts = result.warnings if result.agree else [disagreement(result), *result.warnings]
    parts = [paragraph(alert, WIDTH, 16, ALERT, bold=True) for alert in alerts]
    parts.append(row([_photo(result, illustration.photo), _verdict(result, illustration)], 20))
    for entry in [entry for entry in result.attributes[:MAX_DRAWN] if entry.weight]:
        parts.append(_evidence(result.run, entry, illustration.samples.get(entry.attribute)))
    return framed(column(parts, 16))


def _verdict(result: Explanation, illustration: Illustration) -> Image.Image:
    reading = "Below are the attributes that count most towards the interpreter's answer."
    if any(sample.attribute_map is not None for sample in illustration.samples.values()):
        reading += f" {WHERE}"
    interpreter = f"Interpreter: {result.interpreter_predicted} ({result.interpreter_probability:.0%}), "
    interpreter += "agrees" if result.agree else "disagrees"
    lines = [
        text(f"Classifier: {result.predicted} ({result.probability:.0%})", 22, INK, True, VERDICT_WIDTH),
        text(interpreter, 16, MUTED if result.agree else ALERT, width=VERDICT_WIDTH),
    ]
    if result.label:
        colour = MUTED if result.label == result.predicted else ALERT
        lines.append(text(label_sentence(result), 16, colour, width=VERDICT_WIDTH))
    lines += [
        paragraph(line, VERDICT_WIDTH, 14, INK)
        for line in [*all_answers(result), *by_default(result), *why_not(result)]
    ]
    if any(entry.weight for entry in result.attributes[:MAX_DRAWN]):
        lines.append(paragraph(f"{reading} {AMPI}", VERDICT_WIDTH, 13))
    return column(lines, 8)


def _photo(result: Explanation, photo: Image.Image) -> Image.Image:
    if result.run.task.locates:
        return captioned(_with_objects(result, photo), "what the model finds, by number")
    if result.box == (0, 0, *result.size):
        return captioned(photo, result.image.replace("\\", "/").rpartition("/")[2])
    boxed = photo.copy()
    scale = max(photo.size) / max(result.size)
    ImageDraw.Draw(boxed).rectangle([edge * scale for edge in result.box], outline=FOR, width=2)
    return captioned(boxed, "the model sees the boxed part")


def _with_objects(result: Explanation, photo: Image.Image) -> Image.Image:
    """What is explained is drawn in the accent colour, and the rest in white."""
    drawn = ImageOps.contain(photo.convert("RGB"), (OBJECTS_SIDE, OBJECTS_SIDE))
    scale = max(drawn.size) / max(result.size)
    left, top, right, bottom = (round(edge * scale) for edge in result.box)
    for number, one in reversed(list(enumerate(result.objects, 1))):
        is_explained = result.run.classes[one.output] == result.predicted and result.options.object in (None, number)
        colour = ALERT if is_explained else "white"
        corners = [edge * scale for edge in in_pixels(result, one)]
        if one.mask is None:
            ImageDraw.Draw(drawn).rectangle(corners, outline=colour, width=2)
        else:
            mask = Image.fromarray((110 * one.mask).byte().numpy()).resize((right - left, bottom - top))
            drawn.paste(colour, (left, top), mask)
        drawn.paste(text(f" {number} ", 12, INK, bold=True), (max(round(corners[0]), 0), max(round(corners[1]), 0)))
    return drawn


def _evidence(run: Run, entry: Contribution, sample: Sample | None) -> Image.Image:
    """`sample` is None where the attribute does not fire."""
    heading = attribute_heading(run.label(entry.attribute), entry.relevance)
    if sample is None:
        return column(
            [heading, text("Dead: it never fires." if entry.dead else "It does not fire here.", 14, MUTED)], 4
        )
    if entry.relevance <= run.threshold:
        heading = row([heading, text("(a minor part)", 13, MUTED)], 8, middle=True)
    here = [ampi_tile(sample)] if sample.amplified else []
    if sample.attribute_map is not None:
        here.insert(0, captioned(map_tile(sample.pixels, sample.attribute_map), "where it fires"))
    groups = [row(here, 3)]
    if run.examples and (examples := run.examples.of(entry.attribute)):
        groups.append(captioned(example_strip(examples), "the training images that activate it most"))
    return column([heading, row(groups, 30)], 6)
