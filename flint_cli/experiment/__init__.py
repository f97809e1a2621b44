"""The one experiment: an edit to images, a matched control, and paired outcomes on the classifier."""

# ruff: noqa: F401
from flint_cli.experiment.changes import figure, figure_among
from flint_cli.experiment.edits import (
    FEWEST_DONORS,
    Design,
    FilterName,
    ImageFilter,
    TrialImages,
    filtered,
    in_turn,
    pasted,
)
from flint_cli.experiment.experiment import FEW_TRIALS, MOST_TRIALS, STAGES, Example, Experiment, planned_sizes
from flint_cli.experiment.judge import Measurement
from flint_cli.experiment.pool import ImagePool, evenly
from flint_cli.experiment.statistics import (
    ERROR_RATE,
    FEWEST_IMAGES,
    Estimate,
    Gap,
    exact_share,
    images_needed,
    mean_estimate,
)
