"""The picture of an audit's findings."""

from PIL import Image

from flint_cli.engine.audit import Audit
from flint_cli.engine.findings import Demonstration, Finding
from flint_cli.output.pictures.drawing import ALERT, INK, MUTED, column, grid, page, paragraph, row, text
from flint_cli.output.pictures.tiles import TILE, map_tile, tile
from flint_cli.output.sentences import SPLIT_WORDS, finding_proof, finding_title

DRAWN = 8
WIDTH = 4 * TILE + 18


def audit_picture(audit: Audit, verdict: str) -> Image.Image:
    panels = [
        _panel(audit, finding, case)
        for finding, case in zip(audit.findings, audit.demonstrations[:DRAWN], strict=False)
    ]
    explanation = (
        "Each region was carried into images of other classes, and the classifier asked again. The control carries "
        "the same shape from an image that lacks it. Shown is the middle case of those whose answer changed."
    )
    return page(verdict, explanation, [grid(panels, 2, 26)] if panels else [])


def _panel(audit: Audit, finding: Finding, case: Demonstration) -> Image.Image:
    donor = tile(case.donor) if finding.look else map_tile(case.donor, case.mask.float())
    tiles = [column([donor, text(f"a {SPLIT_WORDS[finding.split]} image with it", 12, MUTED, width=TILE)], 3)]
    steps = (("another image", case.host), ("with it", case.changed), ("the control", case.control))
    for (words, pixels), c, chance in zip(steps, case.classes.tolist(), case.probabilities.tolist(), strict=True):
        name = audit.run.classes[c]
        colour = ALERT if finding.is_shortcut and name == finding.class_name else INK
        captions = [text(words, 12, MUTED), text(f"{chance:.0%} sure, it predicts", 12, MUTED)]
        tiles.append(column([tile(pixels), *captions, text(name, 12, colour, bold=True, width=TILE)], 1))
    title = finding_title(audit.run, finding)
    if finding.is_shortcut:
        heading = paragraph(f"Shortcut: {title}", WIDTH, 16, ALERT, bold=True)
    else:
        heading = paragraph(f"As it should be: {title}", WIDTH, 16, INK, bold=True)
    return column([heading, paragraph(finding_proof(finding), WIDTH, 13), row(tiles, 6)], 5)
