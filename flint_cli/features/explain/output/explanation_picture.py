"""The picture of one explained image."""

from PIL import Image, ImageDraw

from flint_cli.features.explain.illustrations import Sample
from flint_cli.features.explain.local import MAX_DRAWN, Contribution, Explanation, Illustration
from flint_cli.features.explain.output.attribute_picture import AMPI, WHERE, ampi_tile, attribute_heading, example_strip
from flint_cli.features.explain.output.words import label_sentence, why_not
from flint_cli.output.pictures.drawing import ALERT, FOR, INK, MUTED, captioned, column, framed, paragraph, row, text
from flint_cli.output.pictures.tiles import map_tile
from flint_cli.run.run import Run

WIDTH = 780
VERDICT_WIDTH = 540


def disagreement(result: Explanation) -> str:
    return (
        f"The interpreter disagrees with the classifier ({result.interpreter_predicted}, not "
        f"{result.predicted}). The attributes explain only the interpreter; treat the prediction as doubtful."
    )


def explanation_picture(result: Explanation, illustration: Illustration) -> Image.Image:
    alerts = result.warnings if result.agree else [disagreement(result), *result.warnings]
    parts = [paragraph(alert, WIDTH, 16, ALERT, bold=True) for alert in alerts]
    parts.append(row([_photo(result, illustration.photo), _verdict(result, illustration)], 20))
    for entry in result.attributes[:MAX_DRAWN]:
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
    lines += [paragraph(line, VERDICT_WIDTH, 14, INK) for line in why_not(result)]
    return column([*lines, paragraph(f"{reading} {AMPI}", VERDICT_WIDTH, 13)], 8)


def _photo(result: Explanation, photo: Image.Image) -> Image.Image:
    if result.box == (0, 0, *result.size):
        return captioned(photo, result.image.replace("\\", "/").rpartition("/")[2])
    boxed = photo.copy()
    scale = max(photo.size) / max(result.size)
    ImageDraw.Draw(boxed).rectangle([edge * scale for edge in result.box], outline=FOR, width=2)
    return captioned(boxed, "the model sees the boxed part")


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
