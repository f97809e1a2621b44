"""Post-hoc fidelity on three kinds of classifier, and a check that each classifier is left as it was."""

import argparse
import shutil
import time
from pathlib import Path

import numpy as np
import timm
import torch
from common import DEALT, OUTPUT, flint, print_heading, print_row, trained
from PIL import Image
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression

from flint_cli.data.images import Preprocessing
from flint_cli.data.imageset import to_float

ROOT = OUTPUT / "posthoc"
RESNET = "resnet18.a1_in1k"
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
LOPSIDED = {"chain_saw": 22, "church": 23, "english_springer": 210, "french_horn": 22, "gas_pump": 23}


def resnet18(data):
    arguments = ("--recipe", "imagenette", "--data", data / "imagenette")
    return arguments, timm.create_model(RESNET, pretrained=True).state_dict()


def vit(data):
    """DINOv2's pretrained ViT-S at 140 px, with a linear head fitted to 30 photos of each class."""
    from dino import build

    weights, folders = ROOT / "vit.pt", sorted((data / "imagenette/train").iterdir())
    if not weights.exists():
        net, paths = build().eval(), [path for folder in folders for path in sorted(folder.iterdir())[:30]]
        steps, features = Preprocessing((140, 140), 3), []
        pixels = to_float(torch.from_numpy(np.stack([steps.pixels(steps.open(path)) for path in paths])))
        net.classifier.register_forward_pre_hook(lambda _, inputs: features.append(inputs[0]))
        with torch.no_grad():
            for batch in pixels.split(20):
                net((batch - torch.tensor(MEAN).view(3, 1, 1)) / torch.tensor(STD).view(3, 1, 1))
        head = LogisticRegression(max_iter=1000).fit(torch.cat(features), [path.parent.name for path in paths])
        net.classifier.load_state_dict({"weight": torch.tensor(head.coef_), "bias": torch.tensor(head.intercept_)})
        ROOT.mkdir(parents=True, exist_ok=True)
        torch.save(net.state_dict(), weights)
    model = ("--model", f"{Path(__file__).with_name('dino.py')}:build", "--weights", weights)
    settings = ("--set", "data.size=140", "--set", f"data.mean={MEAN}", "--set", f"data.std={STD}")
    return (*model, "--data", data / "imagenette", *settings), torch.load(weights)


def lopsided(data):
    """A ResNet-18 fine-tuned on 300 photos in 5 classes, one of which holds 70%."""
    folder, weights = ROOT / "lopsided-data", ROOT / "lopsided.pt"
    if not weights.exists():
        for name, count in LOPSIDED.items():
            shutil.copytree(data / "imagenette/test" / name, folder / "test" / name, dirs_exist_ok=True)
            (folder / "train" / name).mkdir(parents=True, exist_ok=True)
            for path in sorted((data / "imagenette/train" / name).iterdir())[:count]:
                shutil.copy(path, folder / "train" / name)
        torch.save(fine_tune(sorted(folder.glob("train/*/*"))), weights)
    return ("--model", f"timm:{RESNET}", "--weights", weights, "--data", folder), torch.load(weights)


def fine_tune(paths):
    torch.manual_seed(0)
    net = timm.create_model(RESNET, pretrained=True, num_classes=len(LOPSIDED))
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(net))
    pixels = torch.stack([transform(Image.open(path).convert("RGB")) for path in paths])
    labels = torch.tensor([list(LOPSIDED).index(path.parent.name) for path in paths])
    net.requires_grad_(False)
    groups = [(net.layer4, 3e-4), (net.fc, 5e-3)]
    optimiser = torch.optim.Adam([{"params": part.requires_grad_().parameters(), "lr": lr} for part, lr in groups])
    for _ in range(3):
        for batch in torch.randperm(len(paths)).split(20):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(net(pixels[batch]), labels[batch]).backward()
            optimiser.step()
    return net.state_dict()


def predictor_weights(run):
    state = load_file(run / "model.safetensors")
    return {key.removeprefix("predictor.net."): value for key, value in state.items() if key.startswith("predictor.")}


CASES = {case.__name__: case for case in (resnet18, vit, lopsided)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds imagenette/")
    options = parser.parse_args()
    headings = ("Accuracy of f", "Fidelity", "Worst class", "Parts", "Overlap", "Deletion / random / centre")
    print_heading("Case", *headings, "f unchanged", "Whole command")
    for name in options.cases:
        arguments, original = CASES[name](options.data)
        started = time.perf_counter()
        found = trained(ROOT / name, "posthoc", *arguments, settings=[DEALT])
        seconds = time.perf_counter() - started
        if name == "resnet18":
            found = flint("evaluate", "--run", ROOT / name, "--deletion-images", found["images"])
        stored = predictor_weights(ROOT / name)
        print_row(
            name,
            *(f"{found[key]:.1%}" for key in ("accuracy", "fidelity", "worst_class_fidelity")),
            f"{found['parts_per_class']:g}",
            f"{found['overlap'] or 0:.2f}",
            " / ".join(f"{found[key]:.3f}" for key in ("deletion", "deletion_random", "deletion_centre")),
            "yes" if all(torch.equal(stored[key], value) for key, value in original.items()) else "NO",
            f"{seconds:.0f} s",
        )


if __name__ == "__main__":
    main()
