"""The measures of a classifier and its interpreter."""

# ruff: noqa: F401
from flint_cli.features.evaluate.data_shift import Shift, shift_behind, shifts
from flint_cli.features.evaluate.evaluation import evaluate
from flint_cli.features.evaluate.metrics import all_measures, usual_deletion_images
from flint_cli.features.evaluate.output import GROUP_HEADINGS, Evaluation
from flint_cli.features.evaluate.recall import (
    Recall,
    failing_classes,
    failing_sentence,
    other_failures,
    recall_words,
    recalls_in,
    recalls_of,
)
from flint_cli.features.evaluate.requirements import GROUP_MEASURES
from flint_cli.features.evaluate.trust import metric_warnings, trust
