"""The recipe's `ampi` settings."""

from typing import Literal

from flint_cli.config.fields import Count, Section, Weight


class Ampi(Section):
    objective: Literal["readable", "paper"] = "readable"
    """`readable` needs no tuning; `paper` uses the five settings after `steps`."""
    steps: Count | None = None
    """Optimisation steps. Default: 24 for `readable`, 600 for `paper`."""
    start: Weight = 0.3
    """Start from this multiple of the normalised image."""
    activation: Weight = 2.0
    """λ_φ."""
    variation: Weight = 6.0
    """λ_tv."""
    bound: Weight = 10.0
    """λ_bound."""
    limits: tuple[float, float] = (0.0, 1.0)
    """The range outside which normalised pixels are penalised."""
