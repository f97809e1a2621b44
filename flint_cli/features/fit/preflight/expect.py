"""Holding flint's predictions against those of the user's own code."""

from dataclasses import replace
from pathlib import Path

import torch

from flint_cli.classifiers.predictor import Predictor
from flint_cli.classifiers.thresholds import at_thresholds
from flint_cli.data.expected import read_expected
from flint_cli.data.groups import ImageFiles
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import Samples
from flint_cli.support.errors import InputError
from flint_cli.support.progress import log

# Probabilities may differ by this much, since resizing differs a little between libraries.
TOLERANCE = 0.02
SHOWN = 5


class Expectations:
    """The predictions in `path`, whose images may be named by the ends of the paths of `samples`."""

    def __init__(self, path: Path, classes: list[str], samples: list[Samples]):
        paths = [image for part in samples if part.are_files for image in part.images]
        files = ImageFiles(Samples.of_files(list(dict.fromkeys(paths)), None, Path(samples[0].origin)), path.parent)
        self.path = path
        self.classes = classes
        self.rows = read_expected(path, classes, files)

    @property
    def have_probabilities(self) -> bool:
        return all(row.probabilities for row in self.rows)

    def check(self, predictor: Predictor, like: ImageSet) -> None:
        """Stop unless `predictor` agrees, on images that are prepared `like` these."""
        if faults := self.differences(predictor, like):
            shown = "\n  ".join(faults[:SHOWN])
            raise InputError(
                f"flint's predictions differ from those in {self.path} on {len(faults)} of {len(self.rows)} images:\n"
                f"  {shown}\nIts input was: {like.preprocessing.describe()}. Give your own preprocessing with "
                "--transform FILE.py:NAME, and check --weights and --classes."
            )
        log.info(f"flint's predictions match those in {self.path}, on {len(self.rows)} images.")

    @torch.no_grad()
    def differences(self, predictor: Predictor, like: ImageSet) -> list[str]:
        samples = Samples.of_files([row.image for row in self.rows], None, self.path)
        images = ImageSet(samples, like.preprocessing, like.settings, like.device)
        plain = predictor.with_preprocessing(like.preprocessing)
        plain.scores = replace(predictor.scores, thresholds=None)
        logits = torch.cat([plain.logits(pixels).cpu() for _, pixels in images.batches("Predicting")])
        thresholds = predictor.scores.thresholds
        decisions = (at_thresholds(logits, thresholds) if thresholds else logits).argmax(1).tolist()
        faults = []
        for row, chances, decision in zip(self.rows, logits.softmax(1).tolist(), decisions, strict=True):
            far = [c for c, given in row.probabilities.items() if not abs(chances[c] - given) <= TOLERANCE]
            is_near_tie = chances[row.answer] >= max(chances) - TOLERANCE
            if far:
                c = row.answer if row.answer in far else far[0]
                faults.append(f"{row.image}: {self.classes[c]} has {chances[c]:.3f}, not {row.probabilities[c]:.3f}")
            elif decision != row.answer and not is_near_tie:
                faults.append(f"{row.image}: {self.classes[decision]}, not {self.classes[row.answer]}")
        return faults
