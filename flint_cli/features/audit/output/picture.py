"""The picture of an audit's findings."""

from PIL import Image

from flint_cli.features.audit.findings import Finding
from flint_cli.features.audit.output.words import answer_word, outcome_word, proof, subject_sentence, title
from flint_cli.features.audit.result import Audit
from flint_cli.output.pictures.drawing import ALERT, INK, MUTED, column, grid, page, paragraph, row, text
from flint_cli.output.pictures.tiles import TILE, map_tile, tile
from flint_cli.output.plain_words import NO_THUMBNAILS

DRAWN = 8
WIDTH = 4 * TILE + 18


def audit_picture(audit: Audit, verdict: str) -> Image.Image:
    if not audit.run.recipe.thumbnails:
        lines = [f"{title(audit.run, finding)}. {proof(finding)}" for finding in audit.findings[:DRAWN]]
        return page(verdict, NO_THUMBNAILS, [paragraph(line, 2 * WIDTH, 14) for line in lines])
    shown = [finding for finding in audit.tested if finding.concept in audit.examples][:DRAWN]
    blocks = [grid([_panel(audit, finding) for finding in shown], 2, 26)] if shown else []
    if audit.subjects:
        tiles = [map_tile(pixels, mask.float()) for pixels, mask in audit.subjects]
        blocks.append(column([paragraph(subject_sentence(audit), 2 * WIDTH, 16, INK, bold=True), row(tiles, 6)], 5))
    explanation = (
        "Each outlined region was put into images of other classes, and the classifier was asked again. The control "
        "makes the same edit from an image that lacks the cue. Shown is a typical image whose answer or score changed."
    )
    return page(verdict, explanation, blocks)


def _panel(audit: Audit, finding: Finding) -> Image.Image:
    case = audit.examples[finding.concept]
    donor = tile(case.donor) if finding.look else map_tile(case.donor, case.mask.float())
    tiles = [column([donor, text(f"the cue, on {finding.other or finding.class_name}", 12, MUTED, width=TILE)], 3)]
    steps = (("another image", case.host), ("with the cue", case.changed), ("the control", case.control))
    for (words, pixels), c, chance in zip(steps, case.classes.tolist(), case.probabilities.tolist(), strict=True):
        name = answer_word(audit.run, finding, c)
        colour = ALERT if finding.is_shortcut and name == finding.class_name else INK
        captions = [text(words, 12, MUTED), text(f"{chance:.0%} sure, it predicts", 12, MUTED)]
        tiles.append(column([tile(pixels), *captions, text(name, 12, colour, bold=True, width=TILE)], 1))
    words = f"{outcome_word(finding).capitalize()}: {title(audit.run, finding)}"
    heading = paragraph(words, WIDTH, 16, ALERT if finding.is_shortcut else INK, bold=True)
    return column([heading, paragraph(proof(finding), WIDTH, 13), row(tiles, 6)], 5)
