"""Users' modules: which kinds flint cannot look inside, how to copy one, and which code it is made of."""

import copy
import inspect
from pathlib import Path

import torch
from torch import Tensor, nn

from flint_cli.support.errors import InputError, listing

EAGER = "Pass the ordinary torch.nn.Module that it was made from, with its weights."
OTHER_FORMATS = {".pt2": "torch.export", ".torchscript": "TorchScript", ".tflite": "TensorFlow Lite"}


def check_usable(net: object, subject: str) -> None:
    """Refuse, by name, what flint cannot tap or run. `subject` opens the message."""
    if isinstance(net, torch.export.ExportedProgram) or _is_exported(net):
        raise InputError(f"{subject} comes from torch.export, which leaves no layers to tap. {EAGER}")
    if not isinstance(net, nn.Module):
        raise InputError(f"{subject} is of type {type(net).__name__}. It must be a torch.nn.Module.")
    if isinstance(net, torch.jit.ScriptModule):
        raise InputError(f"{subject} is TorchScript, whose layers cannot be tapped. {EAGER}")
    if quantised := [name or type(net).__name__ for name, layer in net.named_modules() if _is_quantised(layer)]:
        raise InputError(
            f"{subject} is quantised ({listing(quantised, 3)}), and flint needs floating-point layers. "
            "Pass the model as it was before quantisation."
        )
    if len(inputs := _required_inputs(net)) > 1:
        raise InputError(
            f"{subject} takes {len(inputs)} inputs ({listing(inputs)}), but flint passes only images. "
            "Wrap it in a module whose forward takes the images and supplies the rest."
        )


def refuse_other_format(name: str) -> None:
    """Refuse, by name, a file that holds a model compiled for deployment."""
    if kind := OTHER_FORMATS.get(Path(name).suffix.lower()):
        raise InputError(f"{name} is a model exported with {kind}, which leaves no layers to tap. {EAGER}")


def copy_module(net: nn.Module) -> nn.Module:
    """A deep copy. Pruning and weight norm leave computed tensors on a module, which deepcopy alone refuses."""
    computed = {
        id(value): value.detach().clone()
        for layer in net.modules()
        for value in vars(layer).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    return copy.deepcopy(net, computed)


def _is_exported(net: object) -> bool:
    """An exported graph calls operators directly. One traced by torch.fx still calls its layers, and works."""
    layers = net.modules() if isinstance(net, nn.Module) else ()
    return any(hasattr(layer, "range_constraints") and hasattr(layer, "graph") for layer in layers)


def _is_quantised(layer: nn.Module) -> bool:
    """FloatFunctional only marks a place for later quantisation, and comes from the same package."""
    kind = type(layer)
    if kind.__module__.startswith("torch.ao.nn") and ".quantized" in kind.__module__:
        return "FloatFunctional" not in kind.__name__
    return any(type(weight).__module__.startswith(("torchao", "bitsandbytes")) for weight in layer.parameters(False))


def _required_inputs(net: nn.Module) -> list[str]:
    parameters = inspect.signature(net.forward).parameters.values()
    named = [one for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    return [one.name for one in named if one.default is one.empty]
