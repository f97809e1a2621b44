"""A finished training: its measures and its curves."""

import csv
from pathlib import Path

from flint_cli.output.pictures.curves import training_curves
from flint_cli.output.pictures.drawing import save_picture
from flint_cli.run.format import HISTORY
from flint_cli.run.run import Run
from flint_cli.support.files import read_text, writing_to


def save_curves(run: Run) -> Path:
    rows = list(csv.DictReader(read_text(run.path / HISTORY).splitlines()))
    history = {column: [float(row[column]) for row in rows] for column in rows[0]}
    with writing_to(None):
        return save_picture(run.path / "training.png", training_curves(history))
