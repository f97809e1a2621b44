"""What the attributes are and where they fire: local and global relevance, MAS, AM+PI and the tree."""

from flint_cli.features.explain.decision_tree import tree
from flint_cli.features.explain.global_relevance import RelevanceOptions, relevance, scan_of
from flint_cli.features.explain.illustrations import Sample, as_input, example_samples
from flint_cli.features.explain.local import Contribution, ExplainOptions, explain
from flint_cli.features.explain.output.explanation_picture import disagreement
from flint_cli.features.explain.output.local import (
    ExplanationOutput,
    Explanations,
    UnreadableOutput,
    explanation_output,
)
from flint_cli.features.explain.output.relevance import RelevanceOutput
from flint_cli.features.explain.output.sample_views import sample_views
from flint_cli.features.explain.output.samples import MasOutput
from flint_cli.features.explain.output.tree import TreeOutput
from flint_cli.features.explain.output.words import all_answers, by_default, label_sentence, why_not
from flint_cli.features.explain.redrawing import AmpiOptions, ampi
from flint_cli.features.explain.samples import MasOptions, mas

__all__ = [
    "AmpiOptions",
    "Contribution",
    "ExplainOptions",
    "ExplanationOutput",
    "Explanations",
    "MasOptions",
    "MasOutput",
    "RelevanceOptions",
    "RelevanceOutput",
    "Sample",
    "TreeOutput",
    "UnreadableOutput",
    "all_answers",
    "ampi",
    "as_input",
    "by_default",
    "disagreement",
    "example_samples",
    "explain",
    "explanation_output",
    "label_sentence",
    "mas",
    "relevance",
    "sample_views",
    "scan_of",
    "tree",
    "why_not",
]
