"""Training an interpreter, with its classifier or after it. `losses.py` has the paper's four losses."""

# ruff: noqa: F401
from flint_cli.features.fit.feed import epoch_seed
from flint_cli.features.fit.finishing import save_curves
from flint_cli.features.fit.fitting import TrainOptions, describe
from flint_cli.features.fit.job import Job, Setup, build_model
from flint_cli.features.fit.joint import train
from flint_cli.features.fit.layer_list import HEADINGS, LayersOutput, layers
from flint_cli.features.fit.origin import check_weights_current
from flint_cli.features.fit.post_hoc import interpret, posthoc
from flint_cli.features.fit.preflight.expect import Expectations
from flint_cli.features.fit.resuming import FREE_ON_RESUME
from flint_cli.features.fit.setup import versions, weights_digest
