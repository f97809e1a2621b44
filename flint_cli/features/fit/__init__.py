"""Training an interpreter, with its classifier or after it. `losses.py` has the paper's four losses."""

# ruff: noqa: F401
from flint_cli.features.fit.feed import epoch_seed
from flint_cli.features.fit.fitting import FREE_ON_RESUME, train
from flint_cli.features.fit.job import Job, Setup, build_model
from flint_cli.features.fit.layer_list import HEADINGS, LayersOutput, layers
from flint_cli.features.fit.origin import check_weights_current
from flint_cli.features.fit.post_hoc import interpret
from flint_cli.features.fit.preflight.expect import Expectations
from flint_cli.features.fit.setup import versions, weights_digest
from flint_cli.features.fit.training import describe, save_curves
