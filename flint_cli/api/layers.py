"""Looking inside a model before fitting anything to it."""

from pathlib import Path

from torch import nn

from flint_cli.api.arguments import Data
from flint_cli.api.runs import Settings, make_job
from flint_cli.features import fit as engine
from flint_cli.features.fit import LayersOutput


def layers(
    model: nn.Module | str | Path | None,
    data: Data | None = None,
    *,
    weights: str | Path | None = None,
    settings: Settings | None = None,
    trust_code: bool = False,
) -> LayersOutput:
    """The layers of a copy of `model` that can be tapped, and which `fit` would choose, as `flint layers` lists them.

    `data` only gives the input's size, where neither the model nor `settings` does.
    """
    return LayersOutput.of(engine.layers(make_job([], model, weights, data, {}, settings, trust_code)))
