"""Models that come from no library: flint's built-in ones, a module in Python, or `FILE.py:FUNCTION`."""

import copy
from collections import OrderedDict
from itertools import pairwise

from torch import Tensor, nn

from flint_cli.classifiers.answers import check_usable
from flint_cli.classifiers.source import MEAN_ADVICE, Classifier, ModelRequest, stem_channels
from flint_cli.config.paths import BUILT_IN, IN_MEMORY
from flint_cli.support.errors import InputError
from flint_cli.support.files import Json
from flint_cli.support.user_code import code_digests, load_object, user_errors


def load(request: ModelRequest) -> Classifier:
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


class ConvBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, skip: bool = False, pool: bool = False):
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        # Pooling, unlike a stride, keeps each cell centred on its pixels, so maps line up with the image.
        # Before the norm, it leaves a quarter as much to normalise.
        self.pool = nn.MaxPool2d(2, ceil_mode=True) if pool else nn.Identity()
        self.norm = nn.BatchNorm2d(outputs)
        self.skip = skip

    def forward(self, x: Tensor) -> Tensor:
        """(N, inputs, H, W) to (N, outputs, H, W), or half as high and wide with `pool`."""
        y = self.norm(self.pool(self.conv(x))).relu_()
        return x + y if self.skip else y


def build_builtin(name: str, stages: list[list[int]], shape: tuple[int, int, int], classes: int) -> nn.Module:
    """A fresh predictor for inputs of `shape` (channels, height, width)."""
    if name in ("convnet", "resnet"):
        return _staged_net(shape[0], stages, classes, residual=name == "resnet")
    if name == "paper-convnet":
        return _paper_convnet(shape, classes)
    return _small_resnet18(shape[0], classes, paper=name == "paper-resnet18")


def _staged_net(channels: int, stages: list[list[int]], classes: int, residual: bool) -> nn.Module:
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for number, widths in enumerate(stages, 1):
        stage = nn.Sequential()
        for place, (inputs, outputs) in enumerate(pairwise([channels, *widths]), 1):
            skip = residual and inputs == outputs and number > 1
            pool = number == 1 and place == len(widths)
            stage.append(ConvBlock(inputs, outputs, skip, pool))
        layers[f"stage{number}"] = stage
        if 1 < number < len(stages):
            layers[f"pool{number}"] = nn.MaxPool2d(2, ceil_mode=True)
        channels = widths[-1]
    layers.update(mean=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), output=nn.Linear(channels, classes))
    return nn.Sequential(layers)


def _paper_convnet(shape: tuple[int, int, int], classes: int) -> nn.Module:
    channels, height, width = shape
    features = nn.Sequential(
        nn.Conv2d(channels, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)
    )
    dense = nn.Sequential(nn.Dropout(0.5), nn.Flatten(), nn.Linear(32 * (height // 2) * (width // 2), 128), nn.ReLU())
    output = nn.Sequential(nn.Dropout(0.5), nn.Linear(128, classes))
    return nn.Sequential(OrderedDict(features=features, dense=dense, output=output))


def _small_resnet18(channels: int, classes: int, paper: bool) -> nn.Module:
    from torchvision.models import resnet18

    net = resnet18(num_classes=classes, norm_layer=nn.Identity if paper else nn.BatchNorm2d)
    net.conv1 = nn.Conv2d(channels, 64, 3, padding=1, bias=False)
    net.maxpool = nn.Identity()
    if paper:
        net.fc = nn.Sequential(nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, classes))
        for module in net.modules():
            # torchvision's initialisation counts on batch norm to keep activations in scale.
            if isinstance(module, nn.Conv2d):
                module.reset_parameters()
    return net
