"""The decision tree that stands in for the linear head, as rows and as an outline that reads from the top."""

from dataclasses import asdict, dataclass
from pathlib import Path

from PIL import Image

from flint_cli.features.explain.samples import example_strip
from flint_cli.output.base import Output
from flint_cli.output.pictures.drawing import FOR, MUTED, Drawing, Rectangle, arranged, column, row, sheet, text
from flint_cli.output.pictures.style import PictureStyle
from flint_cli.run.run import Run
from flint_cli.support.files import Json

INDENT = 64
MAX_QUESTIONS = 120


@dataclass(frozen=True, eq=False, repr=False)
class TreeOutput(Output):
    run: Run
    tree_fidelity: float
    style: PictureStyle

    def to_dict(self) -> Json:
        return {"run": str(self.run.path), "tree_fidelity": self.tree_fidelity}

    def rows(self) -> list[Json]:
        """Each node, the root first."""
        columns = asdict(self.run.tree) | {"predicted": [self.run.answers[c] for c in self.run.tree.predicted]}
        nodes = range(len(self.run.tree.attribute))
        return [{"node": node} | {key: values[node] for key, values in columns.items()} for node in nodes]

    def picture(self) -> Image.Image:
        return self.style.image(self._drawing())

    def write(self, folder: Path) -> Json:
        return {"picture": self.style.save(self._drawing(), folder, "tree")}

    def _drawing(self) -> Drawing:
        explanation = (
            f"A few yes-or-no questions about the attributes give the classifier's answer on {self.tree_fidelity:.1%} "
            "of test images. Beside each question are the images that activate its attribute most."
        )
        return sheet("The classifier as a decision tree", explanation, [self._subtree(0)])

    def _subtree(self, node: int) -> Drawing:
        tree = self.run.tree
        attribute = tree.attribute[node]
        if attribute < 0 or node > 2 * MAX_QUESTIONS:
            answer = self.run.answers[tree.predicted[node]] if attribute < 0 else "… (continued in tree.json)"
            count = text(f"{tree.samples[node]:,} images", 12, MUTED)
            return row([text(answer, 15, FOR, bold=True, width=300), count], 8, middle=True)
        question = text(f"Is attribute {self.run.label(attribute)} above {tree.threshold[node]:.2f}?", 15, width=480)
        parts = [row([example_strip(self.run, attribute, self.style, 64), question], 10, middle=True)]
        for word, child in (("yes", tree.above[node]), ("no", tree.below[node])):
            branch = self._subtree(child)
            line = Rectangle(0, branch.height if word == "yes" else 12, MUTED)
            parts.append(arranged([(6, 0, line), (14, 2, text(f"{word} →", 13, MUTED)), (INDENT, 0, branch)]))
        return column(parts, 4)
