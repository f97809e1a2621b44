"""What the attributes are and where they fire: local and global relevance, MAS, AM+PI and the tree."""

# ruff: noqa: F401
from flint_cli.features.explain.activating import Mas, ampi_settings, mas
from flint_cli.features.explain.explanation import ExplainOptions, Explanation
from flint_cli.features.explain.global_relevance import Relevance, attribute_order, relevance, scan_of
from flint_cli.features.explain.local import Explanations, explain_each
from flint_cli.features.explain.samples import as_input, cached_redrawn, redrawn_examples
from flint_cli.features.explain.tree import TreeOutput
from flint_cli.features.explain.words import by_default, explanation_lines
