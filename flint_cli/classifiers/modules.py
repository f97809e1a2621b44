"""Which kinds of module flint cannot look inside."""

import inspect

import torch
from torch import nn

from flint_cli.support.errors import InputError, listing

EAGER = "Pass the ordinary torch.nn.Module that it was made from, with its weights."


def check_usable(net: object, subject: str) -> None:
    """Refuse, by name, what flint cannot tap or run. `subject` opens the message."""
    layers = dict(net.named_modules()) if isinstance(net, nn.Module) else {}
    # An exported graph calls operators directly. One traced by torch.fx still calls its layers, and works.
    is_exported = any(hasattr(layer, "range_constraints") and hasattr(layer, "graph") for layer in layers.values())
    if is_exported or isinstance(net, torch.export.ExportedProgram):
        raise InputError(f"{subject} comes from torch.export, which leaves no layers to tap. {EAGER}")
    if not isinstance(net, nn.Module):
        raise InputError(f"{subject} is of type {type(net).__name__}. It must be a torch.nn.Module.")
    if isinstance(net, torch.jit.ScriptModule):
        raise InputError(f"{subject} is TorchScript, whose layers cannot be tapped. {EAGER}")
    if quantised := [name or type(net).__name__ for name, layer in layers.items() if _is_quantised(layer)]:
        raise InputError(
            f"{subject} is quantised ({listing(quantised, 3)}), and flint needs floating-point layers. "
            "Pass the model as it was before quantisation."
        )
    parameters = inspect.signature(net.forward).parameters.values()
    named = [one for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    if len(inputs := [one.name for one in named if one.default is one.empty]) > 1:
        raise InputError(
            f"{subject} takes {len(inputs)} inputs ({listing(inputs)}), but flint passes only images. "
            "Wrap it in a module whose forward takes the images and supplies the rest."
        )


def _is_quantised(layer: nn.Module) -> bool:
    """FloatFunctional only marks a place for later quantisation, and comes from the same package."""
    kind = type(layer)
    if kind.__module__.startswith("torch.ao.nn") and ".quantized" in kind.__module__:
        return "FloatFunctional" not in kind.__name__
    return any(type(weight).__module__.startswith(("torchao", "bitsandbytes")) for weight in layer.parameters(False))
