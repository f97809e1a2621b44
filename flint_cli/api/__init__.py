"""The Python API, for notebooks: a function for each command. The package root imports each when it is first used."""

# ruff: noqa: F401
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flint_cli.api.analyses import audit, check_data, compare, drift, evaluate, labels, probe, slices
    from flint_cli.api.arguments import Run, open_run
    from flint_cli.api.attributes import ampi, explain, mas, relevance, tree
    from flint_cli.api.check import check
    from flint_cli.api.pages import carry_names, name, report, review, survey_make, survey_score
    from flint_cli.api.runs import fit, layers, posthoc, recipes, repair, repair_export, train
    from flint_cli.api.watch import Watch

MODULES = {
    "analyses": ["audit", "check_data", "compare", "drift", "evaluate", "labels", "probe", "slices"],
    "arguments": ["Run", "open_run"],
    "attributes": ["ampi", "explain", "mas", "relevance", "tree"],
    "check": ["check"],
    "pages": ["carry_names", "name", "report", "review", "survey_make", "survey_score"],
    "runs": ["fit", "layers", "posthoc", "recipes", "repair", "repair_export", "train"],
    "watch": ["Watch"],
}
