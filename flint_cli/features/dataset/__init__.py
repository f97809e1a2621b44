"""Whether a data set can be trusted, with no model: what gives its classes away, and what leaks between its splits."""

# ruff: noqa: F401
from flint_cli.features.dataset.analysis import check_data
from flint_cli.features.dataset.giveaways import Giveaway, find_giveaways
from flint_cli.features.dataset.output import DataOutput
