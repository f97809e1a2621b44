"""Models that come from no library: flint's built-in ones, a module in Python, or `FILE.py:FUNCTION`."""

import copy

from torch import Tensor, nn

from flint_cli.classifiers.answers import check_usable
from flint_cli.classifiers.builtin import build_builtin
from flint_cli.classifiers.source import MEAN_ADVICE, Classifier, Request, stem_channels
from flint_cli.config.paths import BUILT_IN, IN_MEMORY
from flint_cli.support.errors import InputError
from flint_cli.support.files import Json
from flint_cli.support.user_code import code_digests, load_object, user_errors


def load(request: Request) -> Classifier:
    name = request.name
    if name in BUILT_IN:
        if not (request.size and request.channels and request.outputs):
            return Classifier(name, None)
        net = build_builtin(name, request.settings.stages, (request.channels, *request.size), request.outputs)
        return Classifier(name, request.fill(net))
    if name == IN_MEMORY:
        if request.module is None:
            raise InputError("This was fitted to a module in memory. Say what builds it: --model FILE.py:FUNCTION.")
        check_usable(request.module, "The model")
        return _described(name, request.fill(_copy(request.module)), {})
    build = load_object(name, request.trusted, "--model")
    with user_errors(name):
        net = build()
    check_usable(net, f"What {name} returns")
    return _described(name, request.fill(net), code_digests(name))


def _described(name: str, net: nn.Module, code: dict[str, str]) -> Classifier:
    """`net` with its first convolution's channels and, if timm made it, timm's normalisation."""
    # With any other number, that convolution is not what reads the image.
    expects: Json = {"channels": stem_channels(net)} if stem_channels(net) in (1, 3) else {}
    config = getattr(net, "pretrained_cfg", None)
    libraries = {type(layer).__module__.partition(".models.")[0] for layer in net.modules()}
    doubt = None
    if isinstance(config, dict) and "mean" in config and "std" in config:
        # A ViT takes one size only.
        size = getattr(getattr(net, "patch_embed", None), "img_size", None) if config.get("fixed_input_size") else None
        expects |= {"size": size, "mean": tuple(config["mean"]), "std": tuple(config["std"])}
        doubt = "This timm model gets timm's normalisation."
    elif found := sorted(libraries & {"timm", "torchvision", "transformers"}):
        doubt = f"The model gets pixels in [0, 1], but has layers from {found[0]}, which usually need them normalised."
    return Classifier(name, net, expects, code=code, mean_warning=doubt and f"{doubt} {MEAN_ADVICE}")


def _copy(net: nn.Module) -> nn.Module:
    """A deep copy. Pruning and weight norm leave computed tensors on a module, which deepcopy alone refuses."""
    computed = {
        id(value): value.detach().clone()
        for layer in net.modules()
        for value in vars(layer).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    return copy.deepcopy(net, computed)
