"""A report as one HTML page."""

from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from flint_cli.features.explain import cached_redrawn
from flint_cli.features.naming import decision_text
from flint_cli.features.report.contents import Report
from flint_cli.features.report.details import disagreement_tiles, explained_images, what_was_checked
from flint_cli.features.report.findings import change_cards, finding_cards, subject_pictures
from flint_cli.features.report.mistakes import mistake_lists, slice_cards
from flint_cli.features.report.relevance import attribute_cards, class_cards, heat_rows, namings
from flint_cli.output.base import Output
from flint_cli.output.cards import Card
from flint_cli.output.commands import from_anywhere, repair_command, run_command, shell_parts
from flint_cli.output.html import data_uri, render_page
from flint_cli.output.plain_words import counted, rounded
from flint_cli.output.summary import METRIC_HEADINGS, disagreement_accuracy, gate_rows, metric_rows
from flint_cli.run.images import own_split
from flint_cli.run.privacy import without_paths
from flint_cli.run.remembered import read_page_state
from flint_cli.support.deadline import NEVER, Deadline
from flint_cli.support.files import Json, file_stem, write_bytes
from flint_cli.verdict import Result

PAGE_NAME = "report.html"


@dataclass(frozen=True, eq=False, repr=False)
class ReportOutput(Report, Output):
    """`redrawn` has the foremost attributes' AM+PI pictures (C, H, W)."""

    redrawn: dict[int, Tensor]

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
        return self.images.fingerprint if self.images else None

    def _html(self, path: Path) -> str:
        run = self.run
        rows = heat_rows(run)
        figures = {"classes": run.answers, "threshold": run.threshold, "relevance": rows}
        findings = finding_cards(self)
        command = self.verdict.outcome.command
        return render_page(
            "report.html",
            title=run.path.resolve().name,
            rounded=rounded,
            next_command=command and self._parts(command),
            labels=run.labels,
            report=self,
            gates=list(zip(self.gates, gate_rows(self.gates), strict=True)),
            changes=change_cards(self.repair) if self.repair else [],
            findings=findings,
            subjects=subject_pictures(self),
            sections=self._sections(),
            data_uri=data_uri,
            mistakes=self.slices and slice_cards(self, self.slices),
            classes=class_cards(self, rows),
            attributes=attribute_cards(self, rows, self.redrawn),
            explanations=explained_images(self),
            disagreements=disagreement_tiles(self),
            disagreement_accuracy=disagreement_accuracy(self.measures),
            metric_rows=metric_rows(self.measures),
            checked=what_was_checked(self),
            data=figures | mistake_lists(self) | self._editing(findings) | self._commands(path),
        )

    def _sections(self) -> list[tuple[str, str, str, list[Card]]]:
        """The id, label, heading and cards of each section that has something to say."""
        pictures = self.run.recipe.thumbnails
        parts = [(name, result.section) for name, result in self.results.items() if result.section]
        sections = [(name, part.label, part.heading, part.cards(pictures)) for name, part in parts]
        return [section for section in sections if section[3]]

    def _parts(self, words: list[str]) -> list[str]:
        """A command as the page shows it: for any folder, and on the page's own images."""
        images = self.images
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

    def _editing(self, cards: list[Json]) -> Json:
        """What the page's edits are made against."""
        state = read_page_state(self.run)
        decisions = {
            card["key"]: {
                "cue": [identity.to_dict() for identity in card["finding"].cue.identities()],
                "decision": decision_text(card["finding"].decision, card["finding"].reason),
            }
            for card in cards
        }
        return {
            "identity": self.run.weights_digest,
            "attributes": namings(self),
            "edits_file": f"names-{file_stem(self.run.path.resolve().name)}.json",
            "unwanted": state.unwanted,
            "applied": state.applied,
            "findings": decisions,
        }


def completed(bare: Report, deadline: Deadline = NEVER) -> ReportOutput:
    """With AM+PI for each shortcut's leading attribute, and then for the most relevant ones."""
    run = bare.run
    leading = [j for finding in bare.verdict.findings if finding.is_shortcut for j in finding.attributes[:1]]
    relevant = run.scan.relevance.nan_to_num(0).amax(0).argsort(descending=True, stable=True).tolist()
    # AM+PI takes a fraction of a second for a small image, and several seconds for a photo.
    most = 32 if run.manifest.has_small_images else 6
    foremost = list(dict.fromkeys(leading + relevant))[:most] if run.recipe.thumbnails else []
    redrawn = cached_redrawn(run, foremost, deadline)
    undrawn = len(foremost) - len(redrawn)
    left_out = [f"AM+PI was not drawn for {counted(undrawn, 'attribute')}, for want of time."] if undrawn else []
    results = bare.results | {"pictures": Result(left_out=left_out)}
    drawn = {attribute: pixels for attribute, pixels in redrawn.items() if pixels.numel()}
    return ReportOutput(run, bare.images, results, bare.require, bare.review, bare.repair, drawn)
