"""A report as one HTML page."""

from dataclasses import dataclass
from pathlib import Path

from flint_cli.engine.evaluate import Disagreement
from flint_cli.engine.pairs import Pair
from flint_cli.engine.report import MANY_ATTRIBUTES, Report
from flint_cli.output.base import Output
from flint_cli.output.evaluate import shown_disagreements
from flint_cli.output.html import SampleView, data_uri, render_page, sample_views
from flint_cli.output.pictures.heatmap import attribute_order, shade
from flint_cli.output.pictures.tiles import map_tile, tile
from flint_cli.output.summary import METRIC_HEADINGS, disagreement_accuracy, metric_rows
from flint_cli.run.measures import ClassMeasures, Measures
from flint_cli.support.files import Json, write_text

FAINTEST_CELL = 0.03
MAX_CELLS_PER_CLASS = 40


@dataclass(frozen=True)
class Cell:
    """An attribute in a class's row of the heat map, `at` a column."""

    attribute: int
    at: int
    label: str
    relevance: float
    relevant: bool
    colour: tuple[int, ...]


@dataclass(frozen=True)
class ClassCard:
    name: str
    cells: list[Cell]
    predicted: bool
    figures: ClassMeasures


@dataclass(frozen=True)
class ClassLink:
    index: int
    name: str
    relevance: float
    relevant: bool


@dataclass(frozen=True)
class AttributeCard:
    number: int
    label: str
    dead: bool
    classes: list[ClassLink]
    audit: list[Pair]
    samples: list[SampleView]


@dataclass(frozen=True)
class Part:
    attribute: int
    label: str
    relevance: float
    picture: str | None


@dataclass(frozen=True)
class ExplainedImage:
    index: int
    predicted: str
    probability: float
    interpreter_predicted: str
    agree: bool
    picture: str
    parts: list[Part]


class ReportOutput(Report, Output):
    @property
    def measures(self) -> Measures:
        return self.evaluation.measures if self.evaluation else self.run.measures

    def to_dict(self) -> Json:
        return {"run": str(self.run.path)}

    def rows(self) -> list[Json]:
        return [dict(zip(METRIC_HEADINGS, row, strict=True)) for row in metric_rows(self.measures)]

    def write(self, folder: Path) -> Json:
        """`folder` can be the page's own path."""
        is_page = folder.suffix.lower() in (".html", ".htm") and not folder.is_dir()
        path = write_text(folder if is_page else folder / "report.html", self.html())
        return {"report": str(path), "bytes": path.stat().st_size}

    def html(self) -> str:
        run = self.run
        order = attribute_order(run.scan.relevance)
        return render_page(
            "report.html",
            title=run.path.resolve().name,
            metrics=self.measures,
            metric_rows=metric_rows(self.measures),
            warnings=self._warnings(),
            named=bool(run.names.by_attribute or run.suggestions),
            classes=self._class_cards(order),
            attributes=[self._attribute_card(attribute) for attribute in order],
            explanations=self._explained_images(),
            disagreements=self._disagreements(),
            disagreement_accuracy=disagreement_accuracy(self.measures),
        )

    def _warnings(self) -> list[str]:
        if self.evaluation:
            return self.run.measures.classifier_warnings + self.evaluation.measures.warnings
        missing = "The data were not at hand, so this report has no audit and no test images."
        return [*self.run.measures.warnings, missing]

    def _class_cards(self, order: list[int]) -> list[ClassCard]:
        """Each class with its row of the heat map. Faint cells are left out: there can be millions."""
        run = self.run
        place = {attribute: at for at, attribute in enumerate(order)}
        cards = []
        for c, name in enumerate(run.classes):
            row = run.scan.relevance[c].nan_to_num(0)
            strongest = row.abs().argsort(descending=True, stable=True)[:MAX_CELLS_PER_CLASS]
            cells = [
                Cell(j, place[j], run.label(j), value, value > run.threshold, shade(0.85 * value))
                for j, value in zip(strongest.tolist(), row[strongest].tolist(), strict=True)
                if abs(value) >= FAINTEST_CELL
            ]
            cards.append(ClassCard(name, cells, bool(run.scan.samples[c]), self.measures.per_class[name]))
        return cards

    def _attribute_card(self, attribute: int) -> AttributeCard:
        """An attribute's classes are those it is relevant to, and those it fires on in the audit."""
        run = self.run
        pairs = [pair for pair in self.audit.pairs if pair.attribute == attribute] if self.audit else []
        pairs = sorted(pairs, key=lambda pair: -pair.share)[:4]
        relevance = run.scan.relevance[:, attribute].nan_to_num(0).tolist()
        members = {c for c, value in enumerate(relevance) if value > run.threshold}
        members |= {run.classes.index(pair.class_name) for pair in pairs}
        classes = [
            ClassLink(c, run.classes[c], relevance[c], relevance[c] > run.threshold)
            for c in sorted(members, key=lambda c: -relevance[c])
        ]
        samples = sample_views(self.examples[attribute], 96 if run.attribute_count > MANY_ATTRIBUTES else 144)
        return AttributeCard(attribute, run.label(attribute), bool(run.scan.dead[attribute]), classes, pairs, samples)

    def _explained_images(self) -> list[ExplainedImage]:
        run = self.run
        explained = []
        for pixels, found in self.explanations:
            parts = []
            for j in found.ranked(5):
                if found.relevance[j] > run.threshold:
                    where = None if found.maps is None else data_uri(map_tile(pixels, found.maps[j]))
                    parts.append(Part(j, run.label(j), float(found.relevance[j]), where))
            explained.append(
                ExplainedImage(
                    index=found.predicted,
                    predicted=run.classes[found.predicted],
                    probability=found.probability,
                    interpreter_predicted=run.classes[found.interpreted],
                    agree=found.predicted == found.interpreted,
                    picture=data_uri(tile(pixels)),
                    parts=parts,
                )
            )
        return explained

    def _disagreements(self) -> list[tuple[Disagreement, int, str]]:
        """Each with the number of its predicted class, and its picture."""
        if not (self.evaluation and self.run.recipe.thumbnails):
            return []
        return [
            (case, self.run.classes.index(case.predicted), data_uri(tile(pixels)))
            for pixels, case in shown_disagreements(self.evaluation)
        ]
