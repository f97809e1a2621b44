"""An audit as JSON, CSV, Markdown and a picture."""

from pathlib import Path

from PIL import Image

from flint_cli.cues import Filter
from flint_cli.experiment import Example
from flint_cli.features.audit.result import Audit, store_audit
from flint_cli.output.base import Output, named_columns, with_name, write_rows
from flint_cli.output.cards import Card, Strip, draw_cards
from flint_cli.output.pictures.drawing import save_picture
from flint_cli.output.pictures.tiles import map_tile, tile
from flint_cli.output.plain_words import NO_THUMBNAILS, attribute_words, counted, quoted
from flint_cli.output.summary import Rows, escape, markdown_summary, markdown_table, number, percent, source_line
from flint_cli.run.run import Run
from flint_cli.support.files import Json, write_csv, write_json, write_text
from flint_cli.verdict import Finding

SHOWN = 20
MOST_SAID = 3
FINDING_HEADINGS = ("Class", "Kind", "Attributes", "Effect", "95% interval", "Control", "Shift", "Images", "Verdict")
KIND_WORDS = {"context": "background", "object": "subject"}
EVIDENCE_HEADINGS = ("Class", "Evidence from the background", "From marks")
HOW_TO_READ = (
    "Effect: the share of other classes' images that the cue turns into the class, less the share under a control. "
    "Shift: how far the score moves, as a share of the gap between classes."
)
PAIR_COLUMNS = (
    *("class", "attribute", "name", "relevance", "share", "drop", "drop_random", "flip"),
    *("area", "strength", "rank", "trials", "flip_control", "split"),
)
FINDING_COLUMNS = (
    *("class", "kind", "attributes", "effect", "low", "high", "control", "images", "split", "hosts", "verdict"),
    *("turned", "shift", "shift_low", "shift_high", "cue"),
)
DRAWN = 8
EXPLANATION = "Each outlined region was put into images of other classes, and the classifier was asked again."


class AuditOutput(Audit, Output):
    def to_dict(self) -> Json:
        return {
            "run": str(self.run.path),
            "images": self.images,
            "findings": [finding.described(self.run) for finding in self.findings],
            "cleared": [finding.described(self.run) for finding in self.cleared],
            "undecided": [finding.described(self.run) for finding in self.undecided],
            "not_measured": [finding.described(self.run) for finding in self.unmeasured],
            "subject": self.subject.to_dict() if self.subject else None,
            "doubts": [doubt.to_dict() for doubt in self.doubts],
            "evidence": [row.to_dict() for row in self.evidence],
            "kinds": list(self.cues.kinds),
            "pairs": [with_name(self.run, pair) for pair in self.pairs],
            "pairs_not_measured": [with_name(self.run, pair) for pair in self.rare_pairs],
            "left_out": self.left_out,
            "gates": [gate.to_dict() for gate in self.gates],
            "provenance": self.provenance.to_dict(),
        }

    def rows(self) -> list[Json]:
        """The findings, then what was cleared or not measured."""
        return [finding.described(self.run) for finding in self.tested]

    def picture(self) -> Image.Image:
        """Only what is or may be a fault is drawn, as the heading counts nothing else."""
        cards = []
        for one in [one for one in self.tested if one.is_reviewable][:DRAWN]:
            title = f"{one.standing.capitalize()}: {one.title(self.run)}"
            cards.append(Card(title, [one.proof()], "bad" if one.is_shortcut else "doubt", strips=strips_of(self, one)))
        if not self.run.recipe.thumbnails:
            return draw_cards(self.verdict()[0], NO_THUMBNAILS, cards)
        outlined = [(map_tile(pixels, mask.float()), "") for pixels, mask in self.subjects]
        cards.append(Card("The subject", [self.subject_sentence], strips=[Strip("Some images, outlined", outlined)]))
        return draw_cards(self.verdict()[0], EXPLANATION if self.examples else "", cards)

    def verdict(self) -> list[str]:
        """What the audit comes to, in a few lines."""
        doubts = self.doubts
        if self.shortcuts:
            lines = [f"Found {counted(len(self.shortcuts), 'shortcut')}."]
        elif doubts:
            status = "Inconclusive" if self.has_measured else "Nothing was measured"
            lines = [f"{status}: {doubts[0].problem}.", doubts[0].step]
        else:
            lines = [f"No shortcut found{', but for those accepted' if self.accepted else ''}."]
        for one in self.shortcuts[:MOST_SAID]:
            sentences = [f"{one.title(self.run)}.", one.proof(), one.cue.explanation(self.run), one.forecast()]
            lines.append(" ".join(filter(None, sentences)))
        return [*lines, *filter(None, [self.subject_sentence]), *self.left_out]

    def finding_rows(self) -> Rows:
        return [
            (
                row["class"],
                row.get("cue") or row["look"] or KIND_WORDS.get(finding.kind) or finding.kind,
                attribute_words(self.run, row["attributes"]),
                number(row["effect"]),
                " to ".join(map(number, row["interval"] or [])) or "n/a",
                number(row["control"]),
                number(row["shift"]),
                f"{row['images']:,}",
                finding.standing,
            )
            for finding, row in zip(self.tested[:SHOWN], self.rows(), strict=False)
        ]

    def evidence_rows(self) -> Rows:
        """The classes that lean most on context and marks."""
        leaning = sorted(self.evidence, key=lambda row: -((row.context or 0) + (row.mark or 0)))
        return [(row.class_name, percent(row.context), percent(row.mark)) for row in leaning[:SHOWN]]

    def markdown(self) -> str:
        body = [escape(line) for line in self.verdict()]
        if self.tested:
            body += [markdown_table(FINDING_HEADINGS, self.finding_rows()), HOW_TO_READ]
        body.append(source_line(self.provenance))
        return markdown_summary("flint audit", self.run.path, self.gates, [], body)

    def write(self, folder: Path) -> Json:
        figures = self.to_dict()
        files = {
            "picture": str(save_picture(folder / "audit.png", self.picture())),
            "csv": write_rows(folder / "audit.csv", named_columns(self.run, PAIR_COLUMNS), figures["pairs"]),
            "findings_csv": str(write_csv(folder / "findings.csv", FINDING_COLUMNS, map(self._cells, self.tested))),
        }
        if self.traits.scores:
            files["traits_csv"] = str(self._write_traits(folder / "traits.csv"))
        write_text(folder / "audit.md", self.markdown())
        write_json(folder / "audit.json", figures | files)
        if self.cache and folder.resolve().is_relative_to(self.run.path.resolve()):
            store_audit(self, self.cache)
        return files

    def _write_traits(self, path: Path) -> Path:
        """Each image's score for each trait that was not cleared, the worst first."""
        traits = self.traits
        scored = [finding for finding in self.tested if finding.number in traits.scores]
        columns = [traits.images, traits.splits, traits.labels, *(traits.scores[one.number] for one in scored)]
        headings = ["image", "split", "label", *(one.cue.identity().cue or "" for one in scored)]
        return write_csv(path, headings, zip(*columns, strict=True))

    def _cells(self, finding: Finding) -> list[object]:
        row: Json = {"cue": None} | finding.to_dict() | {"verdict": finding.standing}
        row["attributes"] = "; ".join(self.run.label(attribute) for attribute in finding.attributes)
        row["low"], row["high"] = row["interval"] or (None, None)
        row["shift_low"], row["shift_high"] = row["shift_interval"] or (None, None)
        return [row[column] for column in FINDING_COLUMNS]


def strips_of(audit: Audit, finding: Finding) -> list[Strip]:
    """The cue, and a typical image before the edit, after it, and under the control. A trait has two rows."""
    if not audit.run.recipe.thumbnails:
        return []
    case = audit.examples.get(finding.number)
    if case is None:
        pixels = audit.shown("trait").get(finding.number, {}).values()
        rows = zip(audit.traits.rows.get(finding.number, []), pixels, strict=False)
        return [Strip(row.title, list(zip(map(tile, own / 255), row.captions, strict=True))) for row, own in rows]
    donor = map_tile(case.donor, None if isinstance(finding.cue, Filter) else case.mask.float())
    caption = f"The cue, on {quoted(finding.cue.identity().other or finding.class_name)}"
    return [Strip("A typical trial", [(donor, caption), *trial_pictures(case, audit.run, finding.class_name)])]


def trial_pictures(case: Example, run: Run, class_name: str) -> list[tuple[Image.Image, str]]:
    """The three images of a trial of a cue of that class, each with the classifier's answer."""
    names = [*run.classes, f"no {class_name}"]
    steps = {"Before": case.host, "With the cue": case.changed, "Control": case.control}
    answers = zip(steps.items(), case.classes.tolist(), case.probabilities.tolist(), strict=True)
    return [(tile(pixels), f"{step}: {quoted(names[c])}, {min(p, 0.99):.0%} sure") for (step, pixels), c, p in answers]
