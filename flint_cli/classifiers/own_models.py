"""What can be told about a module that the user built."""

from dataclasses import replace

from torch import nn

from flint_cli.classifiers.source import Classifier, Expected

ADVICE = "If it was trained otherwise, set data.mean and data.std."


def own_classifier(name: str, net: nn.Module) -> Classifier:
    """`net` with its first convolution's channels and, if timm made it, timm's normalisation."""
    expects = Expected.of_stem(net)
    if expects.channels not in (1, 3):
        expects = Expected()  # That convolution is not what reads the image.
    config = getattr(net, "pretrained_cfg", None)
    if isinstance(config, dict) and "mean" in config and "std" in config:
        # A ViT takes one size only.
        size = getattr(getattr(net, "patch_embed", None), "img_size", None) if config.get("fixed_input_size") else None
        expects = replace(expects, size=size, mean=tuple(config["mean"]), std=tuple(config["std"]))
        return Classifier(name, net, expects, mean_warning=f"This timm model gets timm's normalisation. {ADVICE}")
    libraries = {type(layer).__module__.partition(".models.")[0] for layer in net.modules()}
    if found := sorted(libraries & {"timm", "torchvision", "transformers"}):
        warning = f"The model has layers from {found[0]}, whose weights usually expect normalised input, but it gets"
        return Classifier(name, net, expects, mean_warning=f"{warning} pixels in [0, 1]. {ADVICE}")
    return Classifier(name, net, expects)
