"""Gates on factors."""

from flint_cli.experiment import Estimate
from flint_cli.features.probe.factors import Factor
from flint_cli.gates import Gate, GateResult

PROBE_MEASURES = ("auc", "effect", "shift", "relied_on")


def parse_probe_gate(text: str) -> Gate:
    gate = Gate.parse(text)
    if gate.measure not in PROBE_MEASURES:
        raise gate.unknown("measure", gate.measure, PROBE_MEASURES)
    return gate


def decide(gate: Gate, factors: list[Factor]) -> GateResult:
    chosen = [factor for factor in factors if gate.subject in (None, factor.name, factor.name.partition("=")[0])]
    if not chosen:
        raise gate.unknown("factor", gate.subject or "", [factor.name for factor in factors])
    if gate.measure != "relied_on":
        return gate.worst([_decide_figure(gate, factor) for factor in chosen])
    result = gate.result(sum(factor.relied_on is True for factor in chosen))
    undecided = [factor.name for factor in chosen if factor.relied_on is None]
    if result.met and undecided and gate.is_upper_limit:
        return result.model_copy(update={"met": False, "note": f"{undecided[0]} could not be cleared"})
    return result


def _decide_figure(gate: Gate, factor: Factor) -> GateResult:
    tried = factor.experiment
    if gate.measure == "auc":
        value, interval, images = factor.auc, factor.interval, factor.images + factor.images_without
    elif tried is None:
        return gate.unmet(f"no experiment was made on {factor.name}; gate on auc")
    else:
        value, interval, images = getattr(tried, gate.measure), getattr(tried, f"{gate.measure}_interval"), tried.trials
    if value is None or interval is None:
        return gate.unmet(f"it could not be measured for {factor.name}")
    return gate.bounded_result(Estimate(value, *interval), images, f"of {factor.name}")
