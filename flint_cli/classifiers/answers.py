"""Whether flint can look inside a classifier, whether it gives an image one answer, and still the same one."""

import inspect

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from flint_cli.classifiers.checkpoints import EAGER
from flint_cli.classifiers.predictor import Predictor
from flint_cli.data.images import Preprocessing
from flint_cli.data.imageset import to_float
from flint_cli.support.errors import InputError, listing

# As shares of the largest logit. Other hardware, or another batch size, rounds differently.
REPEAT_TOLERANCE = 1e-3
ROUNDING_TOLERANCE = 0.02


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


@torch.no_grad()
def check_repeatable(predictor: Predictor, pixels: Tensor) -> None:
    """Stop if `pixels` (N, C, H, W) get other logits a second time, or the last gets others beside only itself."""
    first = predictor.logits(pixels)
    if not are_same(first, predictor.logits(pixels), REPEAT_TOLERANCE):
        raise InputError(
            "The model gives one image different answers from one pass to the next, even in eval mode. Usually "
            "its dropout stays on: pass training=self.training to F.dropout, or use nn.Dropout."
        )
    alone = predictor.logits(pixels[[-1, -1]])[:1]
    if not are_same(first, torch.cat([first[:-1], alone])):
        raise InputError(
            "The model gives one image different answers, depending on the others in its batch. Usually a batch "
            "norm uses the batch's statistics even in eval mode: give it running statistics."
        )


def made_up_images(predictor: Predictor, preprocessing: Preprocessing) -> Tensor:
    """Two images (2, C, H, W) of coloured blotches, the same on every machine."""
    cells = np.random.RandomState(0).randint(0, 256, (2, 6, 8, 3), np.uint8)

    def prepared(size: tuple[int, int]) -> np.ndarray:
        images = [Image.fromarray(one).resize(size, Image.Resampling.BILINEAR) for one in cells]
        return np.stack([preprocessing.pixels(image) for image in images])

    try:
        pixels = prepared((320, 240))
    except InputError:  # A transform that does not resize takes images of the model's size alone.
        pixels = prepared(preprocessing.size[::-1])
    return to_float(torch.from_numpy(pixels).to(predictor.mean.device))


@torch.no_grad()
def signature(predictor: Predictor, preprocessing: Preprocessing) -> Tensor:
    """Logits (2, C) by which the classifier is known again, and which tell nothing of the user's images."""
    return predictor.logits(made_up_images(predictor, preprocessing)).cpu()


def are_same(first: Tensor, second: Tensor, tolerance: float = ROUNDING_TOLERANCE) -> bool:
    """Whether two sets of logits (N, C) differ by no more than rounding does."""
    first, second = (logits.nan_to_num(0, 0, 0) for logits in (first, second))
    return bool((first - second).abs().max() <= tolerance * first.abs().max() + 1e-4)
