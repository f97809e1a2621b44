"""A report as one HTML page."""

from dataclasses import asdict
from pathlib import Path

from flint_cli.features.naming import decision_text, edits_file
from flint_cli.features.report.contents import Report
from flint_cli.features.report.sections.attributes import attribute_cards, keywords, namings
from flint_cli.features.report.sections.classes import class_cards, heat_rows
from flint_cli.features.report.sections.details import disagreement_tiles, explained_images, what_was_checked
from flint_cli.features.report.sections.findings import FindingCard, change_cards, finding_cards, subject_pictures
from flint_cli.features.report.sections.mistakes import Mistakes, mistakes_section
from flint_cli.output.base import Output
from flint_cli.output.cards import Card
from flint_cli.output.commands import from_anywhere, repair_command, run_command, shell_parts
from flint_cli.output.html import data_uri, render_page
from flint_cli.output.plain_words import rounded
from flint_cli.output.summary import METRIC_HEADINGS, disagreement_accuracy, gate_rows, metric_rows
from flint_cli.run.images import own_split
from flint_cli.run.privacy import without_paths
from flint_cli.run.remembered import read_page_state
from flint_cli.support.files import Json, write_bytes

PAGE_NAME = "report.html"


class ReportOutput(Report, Output):
    def to_dict(self) -> Json:
        return {"run": str(self.run.path)}

    def rows(self) -> list[Json]:
        return [dict(zip(METRIC_HEADINGS, row, strict=True)) for row in metric_rows(self.measures)]

    def write(self, folder: Path) -> Json:
        """`folder` can be the page's own path."""
        is_page = folder.suffix.lower() in (".html", ".htm") and not folder.is_dir()
        path = folder if is_page else folder / PAGE_NAME
        self.run.places.add(self.review or self.run.path)
        page = without_paths(self._html(path), [self.run]).encode(errors="backslashreplace")
        return {"report": str(write_bytes(path, page)), "bytes": len(page)}

    def fingerprint(self) -> str | None:
        return self.evaluation.images.fingerprint if self.evaluation else None

    def _html(self, path: Path) -> str:
        run = self.run
        rows = heat_rows(run)
        mistakes = mistakes_section(self)
        findings = finding_cards(self)
        command = self.verdict.outcome.command
        return render_page(
            "report.html",
            title=run.path.resolve().name,
            rounded=rounded,
            next_command=command and self._parts(command),
            labels=run.labels,
            verdict=self.verdict,
            gates=list(zip(self.gates, gate_rows(self.gates), strict=True)),
            repair=self.repair,
            changes=change_cards(self.repair) if self.repair else [],
            findings=findings,
            subjects=subject_pictures(self.audit) if self.audit else [],
            subject_sentence=self.audit.subject_sentence if self.audit else "",
            sections=self._sections(),
            data_uri=data_uri,
            mistakes=mistakes,
            shifts=(self.slices and self.slices.shifts) or [],
            classes=class_cards(self, rows),
            attributes=attribute_cards(self, rows),
            explanations=explained_images(self),
            disagreements=disagreement_tiles(self),
            disagreement_accuracy=disagreement_accuracy(self.measures),
            measures=self.measures,
            metric_rows=metric_rows(self.measures),
            checked=what_was_checked(self),
            data=self._script_data(rows, mistakes, findings) | self._commands(path),
        )

    def _sections(self) -> list[tuple[str, str, str, list[Card]]]:
        """The id, label, heading and cards of each section that has something to say."""
        pictures = self.run.recipe.thumbnails
        parts = [(name, result.section) for name, result in self.results.items() if result.section]
        sections = [(name, part.label, part.heading, part.cards(pictures)) for name, part in parts]
        return [section for section in sections if section[3]]

    def _parts(self, words: list[str]) -> list[str]:
        """A command as the page shows it: for any folder, and on the page's own images."""
        images = self.evaluation.images if self.evaluation else None
        split = own_split(self.run, images) if images else "test"
        if split == "train" and words[1] == "review":
            words = [*words, "--split", "train"]
        elif images and images.settings.path and not split and words[1] != "repair" and "--data" not in words:
            words = [*words, "--data", images.settings.path]
        return shell_parts(from_anywhere(words))

    def _commands(self, path: Path) -> Json:
        """The page adds its edits. If it lies in the run's `home`, it can tell when that has moved."""
        run = self.run
        is_at_home = path.resolve() == run.path.resolve() / PAGE_NAME
        flags = [*(["--review", self.review] if self.review else []), *([] if is_at_home else ["--out", path])]
        return {
            "home": str(run.path.resolve()) if is_at_home else None,
            "apply_command": self._parts(run_command("review", run, *flags)),
            "repair_command": self._parts(repair_command(run, [], self.review)) if run.is_repairable else [],
        }

    def _script_data(self, rows: list[list[tuple[int, float]]], mistakes: Mistakes, cards: list[FindingCard]) -> Json:
        run = self.run
        state = read_page_state(run)
        return {
            "identity": run.weights_digest,
            "classes": run.answers,
            "threshold": run.threshold,
            "relevance": rows,
            "attributes": [asdict(naming) for naming in namings(run)],
            "keywords": keywords(self),
            "mistakes": [vars(entry) for entry in mistakes.wrong],
            "mended": [vars(entry) for entry in mistakes.mended],
            "broken": [vars(entry) for entry in mistakes.broken],
            "pictures": mistakes.pictures,
            "edits_file": edits_file(run),
            "unwanted": state.unwanted,
            "applied": state.applied,
            "findings": {
                card.key: {
                    "cue": [identity.to_dict() for identity in card.finding.cue.identities()],
                    "decision": decision_text(card.finding.decision, card.finding.reason),
                }
                for card in cards
            },
        }
