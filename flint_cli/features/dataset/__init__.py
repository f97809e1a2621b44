"""Whether a data set can be trusted, with no model: what gives its classes away, and what leaks between its splits."""

from flint_cli.features.dataset.checking import DataCheck, check_data, current_data_check
from flint_cli.features.dataset.gates import DATA_MEASURES
from flint_cli.features.dataset.giveaways import Giveaway, find_giveaways
from flint_cli.features.dataset.output import DataOutput

__all__ = ["DATA_MEASURES", "DataCheck", "DataOutput", "Giveaway", "check_data", "current_data_check", "find_giveaways"]
