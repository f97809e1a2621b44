"""Are the cells of the automatic taps where flint says they are? One small model of each family is tried.

    python benchmarks/geometry.py [--trained] [NAME...]

flint measures places with forward passes on changed stripes. This checks them another way, by gradients: of up to
nine cells spread over a tap, each must be the one that depends most on its own part of the image. As a control, the
same check is given each model's first tap with its cells moved on by one, as a miscounted class token would move them.
"""

import argparse
import json
import time

import timm
import torch
import torch.nn.functional as F
import torchvision
import transformers
from common import OUTPUT, print_heading, print_row

from flint_cli.classifiers.layers import choose_taps, survey_layers
from flint_cli.config.training import Interpreter
from flint_cli.data.images import Preprocessing
from flint_cli.features.fit.classifier import first_pass
from flint_cli.support.errors import InputError

TORCHVISION = [
    *("alexnet", "densenet121", "efficientnet_b0", "googlenet", "inception_v3", "maxvit_t", "mnasnet0_5"),
    *("mobilenet_v3_small", "regnet_y_400mf", "resnet18", "shufflenet_v2_x0_5", "squeezenet1_1", "swin_v2_t"),
    *("vgg11", "vit_b_32"),
]
TIMM = [
    *("cait_xxs24_224", "coat_lite_tiny", "convit_tiny", "convnextv2_atto", "crossvit_tiny_240", "davit_tiny"),
    *("deit_tiny_distilled_patch16_224", "dla46_c", "edgenext_xx_small", "efficientformerv2_s0", "efficientvit_m0"),
    *("eva02_tiny_patch14_224", "fastvit_t8", "gcvit_xxtiny", "ghostnet_050", "gmlp_ti16_224", "hiera_tiny_224"),
    *("levit_128s", "mambaout_femto", "mixer_s32_224", "mobilevit_xxs", "mvitv2_tiny", "pit_ti_224"),
    *("pvt_v2_b0", "xcit_nano_12_p16_224"),
]
# Each model takes 224 pixels or timm's size for it, but for a few slow ones.
SIDES = {"densenet121": 160, "inception_v3": 203, "swin_v2_t": 160, "vgg11": 160}
# The slowest get fewer blocks of the same kinds.
SHALLOWER = {
    "cait_xxs24_224": {"depth": 6},
    "davit_tiny": {"depths": (1, 1, 1, 1)},
    "eva02_tiny_patch14_224": {"depth": 6},
    "hiera_tiny_224": {"stages": (1, 1, 2, 1), "embed_dim": 48},
}
_VIT = {"hidden_size": 64, "num_hidden_layers": 4, "num_attention_heads": 4, "intermediate_size": 128}
_SWIN = {"embed_dim": 24, "depths": [2, 2, 2, 2], "num_heads": [1, 2, 4, 8]}
TRANSFORMERS = {
    "beit": _VIT,
    "dinov2_with_registers": _VIT,
    "ijepa": _VIT,
    "swin": _SWIN | {"embed_dim": 32},
    "hiera": _SWIN,
    "focalnet": {"embed_dim": 32, "depths": [1, 1, 1, 1]},
    "cvt": {"depth": [1, 2, 3]},
    "segformer": {},
    # With its usual starting weights, every activation underflows to zero and there is nothing to check.
    "mobilevitv2": {"width_multiplier": 0.5, "initializer_range": 0.15},
    "swiftformer": {},
}
TRAINED = [
    "timm:resnet18.a1_in1k",
    "timm:resnet50.a1_in1k",
    "hf:facebook/dinov2-small",
    "hf:google/vit-base-patch16-224",
]
UNTRAINED = [
    *(f"torchvision:{name}" for name in TORCHVISION),
    *(f"timm:{name}" for name in TIMM),
    *(f"transformers:{name}" for name in TRANSFORMERS),
]


def build(name):
    """The network, and the side of its input."""
    library, _, model = name.partition(":")
    if library == "hf":
        return transformers.AutoModelForImageClassification.from_pretrained(model), 224
    if name in TRAINED:
        return timm.create_model(model, pretrained=True), 224
    if library == "torchvision":
        options = {"init_weights": False} if model in ("googlenet", "inception_v3") else {}
        return wake(torchvision.models.get_model(model, **options)), SIDES.get(model, 224)
    if library == "timm":
        net = timm.create_model(model, **SHALLOWER.get(model, {}))
        return wake(net), net.pretrained_cfg["input_size"][1]
    config = transformers.AutoConfig.for_model(model, **TRANSFORMERS[model])
    return wake(transformers.AutoModelForImageClassification.from_config(config)), 224


@torch.no_grad()
def wake(net):
    """Many blocks start switched off by a gain near zero. That would make every cell local for free."""
    for name, parameter in net.named_parameters():
        is_gain = parameter.squeeze().ndim == 1 and not name.endswith(("bias", "token"))
        if is_gain and parameter.abs().max() < 1e-3:
            parameter.fill_(0.3)
    return net


def spread(count):
    """Rows or columns at least two apart, since strides and padding can put a cell half a place off its middle."""
    return torch.tensor([0, count // 2, count - 1] if count >= 5 else sorted({0, count - 1}))


def depends_on_own_part(cells, pixels):
    """Whether each sampled one of `cells` (1, h, w, C) has the largest share of gradient in the `pixels` nearest it."""
    grid = torch.tensor(cells.shape[1:3])
    chosen = torch.cartesian_prod(*map(spread, grid.tolist()))
    direction = torch.randn(cells.shape[3], generator=torch.Generator().manual_seed(0))
    values = [cells[0, row, column] @ direction for row, column in chosen]
    gradients = torch.cat([torch.autograd.grad(value, pixels, retain_graph=True)[0] for value in values])
    energy = gradients.double().square().sum(1).flatten(1)
    middles = (torch.arange(pixels.shape[2]) + 0.5) / pixels.shape[2]
    nearest = torch.cdist(torch.cartesian_prod(middles, middles), (chosen + 0.5) / grid).argmin(1)
    shares = energy / energy.sum(1, keepdim=True) @ F.one_hot(nearest).double()
    return shares.argmax(0).tolist() == list(range(len(chosen)))


def moved_on(cells):
    return cells.flatten(1, 2).roll(1, 1).view(cells.shape)


def judge(predictor, taps):
    """Whether each of `taps` passes, and whether the control does."""
    if not taps:
        return [], []
    side = predictor.input_shape[1]
    noise = torch.rand(1, 3, side // 4, side // 4, generator=torch.Generator().manual_seed(0))
    pixels = F.interpolate(noise, side, mode="bicubic").clamp(0, 1).requires_grad_()
    predictor.taps = taps
    grids = predictor.tapped(pixels)
    return [depends_on_own_part(cells, pixels) for cells in grids], [depends_on_own_part(moved_on(grids[0]), pixels)]


def check(name):
    torch.manual_seed(0)
    net, side = build(name)
    preprocessing = Preprocessing((side, side), 3, mean=(0.45,), std=(0.25,))
    predictor, *_ = first_pass(net, preprocessing, torch.rand(1, 3, side, side))
    predictor.freeze()
    started = time.process_time()
    try:
        taps = choose_taps(survey_layers(predictor, {}), Interpreter(), 0)
    except InputError:
        taps = []
    seconds = time.process_time() - started
    right, controls = judge(predictor, [tap for tap in taps if tap.cells > 1])
    return {
        "side": side,
        "taps": [tap.describe() for tap in taps],
        "verdict": "refused" if not right else "right" if all(right) else "wrong",
        "right": right,
        "controls": controls,
        "seconds": seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trained", action="store_true", help="Add four pretrained models, which are downloaded.")
    parser.add_argument("names", nargs="*", metavar="NAME")
    arguments = parser.parse_args()
    torch.set_flush_denormal(True)
    print_heading("Model", "Input", "Taps", "Verdict", "CPU seconds")
    results = []
    for name in arguments.names or UNTRAINED + (TRAINED if arguments.trained else []):
        path = OUTPUT / "geometry" / f"{name.replace(':', '-').replace('/', '-')}.json"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(check(name)))
        result = json.loads(path.read_text())
        results.append(result)
        print_row(name, result["side"], "; ".join(result["taps"]), result["verdict"], f"{result['seconds']:.1f}")
    verdicts = [result["verdict"] for result in results]
    controls = [passed for result in results for passed in result["controls"]]
    print_heading("Models", "Grid taps", "Right", "Wrong", "Refused", "Controls caught")
    counts = (verdicts.count(verdict) for verdict in ("right", "wrong", "refused"))
    taps = sum(len(result["right"]) for result in results)
    print_row(len(results), taps, *counts, f"{controls.count(False)} of {len(controls)}")


if __name__ == "__main__":
    main()
