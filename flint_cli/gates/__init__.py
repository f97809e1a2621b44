"""Requirements, such as `fidelity[cat]>=0.98`. One that measured nothing, or too little, is not met."""

# ruff: noqa: F401
from flint_cli.gates.gate import Gate, GateResult, Measure, parse_gates
