"""The decision-tree head, drawn as an outline that reads from the top."""

from PIL import Image, ImageDraw

from flint_cli.features.explain.output.attribute_picture import example_strip
from flint_cli.output.pictures.drawing import FOR, MUTED, column, page, row, text
from flint_cli.run.examples import Examples
from flint_cli.run.tree import Tree

INDENT = 64
MAX_QUESTIONS = 120


def tree_picture(
    tree: Tree, classes: list[str], labels: list[str], examples: Examples | None, fidelity: float
) -> Image.Image:
    def draw(node: int) -> Image.Image:
        attribute = tree.attribute[node]
        if attribute < 0 or node > 2 * MAX_QUESTIONS:
            answer = classes[tree.predicted[node]] if attribute < 0 else "… (continued in tree.json)"
            count = text(f"{tree.samples[node]:,} images", 12, MUTED)
            return row([text(answer, 15, FOR, bold=True, width=300), count], 8, middle=True)
        question = text(f"Is attribute {labels[attribute]} above {tree.threshold[node]:.2f}?", 15, width=480)
        thumbnails = [example_strip(examples.of(attribute), 64)] if examples else []
        branches = [_branch(word, draw(child)) for word, child in (("yes", tree.above[node]), ("no", tree.below[node]))]
        return column([row([*thumbnails, question], 10, middle=True), *branches], 4)

    explanation = (
        f"A few yes-or-no questions about the attributes give the classifier's answer on {fidelity:.1%} of test "
        "images. Beside each question are the images that activate its attribute most."
    )
    return page("The classifier as a decision tree", explanation, [draw(0)])


def _branch(word: str, subtree: Image.Image) -> Image.Image:
    picture = Image.new("RGB", (subtree.width + INDENT, subtree.height), "white")
    picture.paste(subtree, (INDENT, 0))
    picture.paste(text(f"{word} →", 13, MUTED), (14, 2))
    ImageDraw.Draw(picture).line([(6, 0), (6, subtree.height if word == "yes" else 12)], MUTED)
    return picture
