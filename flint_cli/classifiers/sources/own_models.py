"""Models that come from no library: flint's built-in ones, a module in Python, or `FILE.py:FUNCTION`."""

from dataclasses import replace

from torch import nn

from flint_cli.classifiers.builtin import build_builtin
from flint_cli.classifiers.modules import check_usable, copy_module
from flint_cli.classifiers.source import MEAN_ADVICE, Classifier, Expected, Request, Source
from flint_cli.config.paths import BUILT_IN, IN_MEMORY, kind_of
from flint_cli.support.errors import InputError
from flint_cli.support.user_code import code_digests, load_object, user_errors


def _load(request: Request) -> Classifier:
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
        return _described(name, request.fill(copy_module(request.module)))
    build = load_object(name, request.trusted, "--model")
    with user_errors(name):
        net = build()
    check_usable(net, f"What {name} returns")
    return replace(_described(name, request.fill(net)), code=code_digests(name))


def _described(name: str, net: nn.Module) -> Classifier:
    """`net` with its first convolution's channels and, if timm made it, timm's normalisation."""
    expects = Expected.of_stem(net)
    if expects.channels not in (1, 3):
        expects = Expected()  # That convolution is not what reads the image.
    config = getattr(net, "pretrained_cfg", None)
    libraries = {type(layer).__module__.partition(".models.")[0] for layer in net.modules()}
    doubt = None
    if isinstance(config, dict) and "mean" in config and "std" in config:
        # A ViT takes one size only.
        size = getattr(getattr(net, "patch_embed", None), "img_size", None) if config.get("fixed_input_size") else None
        expects = replace(expects, size=size, mean=tuple(config["mean"]), std=tuple(config["std"]))
        doubt = "This timm model gets timm's normalisation."
    elif found := sorted(libraries & {"timm", "torchvision", "transformers"}):
        doubt = f"The model gets pixels in [0, 1], but has layers from {found[0]}, which usually need them normalised."
    return Classifier(name, net, expects, mean_warning=doubt and f"{doubt} {MEAN_ADVICE}")


FORMS = f"{', '.join(BUILT_IN)}; FILE.py:FUNCTION"
SOURCE = Source(FORMS, lambda name: kind_of(name) in ("built-in", "object", "file"), _load)
