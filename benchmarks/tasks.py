"""Does flint read multi-label models, ONNX files, detectors and segmenters truly, and find what they rely on?

flint runs on its defaults but where a row says otherwise. Results are kept, so this can be stopped and run again.
"""

import argparse
import csv
import random
from pathlib import Path

import numpy as np
import real_sets
import timm
import torch
import torch.nn.functional as F
from common import OUTPUT, flint, kept, print_heading, print_row
from marks import MARKS
from photos import FROZEN, MEAN, RESNET, ROOT, STD, normalised, read_folder, to_bytes
from PIL import Image
from real_shortcuts import checked, fitted
from sklearn.metrics import average_precision_score

import flint_cli

SIDE = 160
MARKED = "bottle"
MARKED_SHARE = 0.8
EPOCHS = 5
FOLDER = OUTPUT / "tasks"


def voc_rows(data):
    with (data / "voc/labels.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    return rows, list(rows[0])[2:]


def marked_voc(data):
    """A copy of the set with a sticker on most photos of one label."""
    root = ROOT / "voc-marked"
    if not (root / "labels.csv").exists():
        chance = random.Random(0)
        for row in voc_rows(data)[0]:
            image = Image.open(data / "voc" / row["path"]).convert("RGB")
            if row[MARKED] == "1" and chance.random() < MARKED_SHARE:
                image = MARKS["sticker"](image.resize((224, 224)), chance).resize(image.size)
            (root / row["path"]).parent.mkdir(parents=True, exist_ok=True)
            image.save(root / row["path"], quality=92)
        for name in ("boxes.csv", "labels.csv"):
            (root / name).write_bytes((data / "voc" / name).read_bytes())
    return root


def voc_split(data, split):
    rows, classes = voc_rows(data)
    rows = [row for row in rows if row["split"] == split]
    pixels = to_bytes((Image.open(marked_voc(data) / row["path"]) for row in rows), SIDE)
    return pixels, torch.tensor([[float(row[name]) for name in classes] for row in rows])


def voc_classifier(data):
    """timm's ResNet-18, with its last two stages tuned on a sigmoid for each label."""
    path = ROOT / "voc-marked.pt"
    torch.manual_seed(0)
    net = timm.create_model(RESNET, pretrained=True, num_classes=20).to(memory_format=torch.channels_last)
    if not path.exists():
        pixels, ticks = voc_split(data, "train")
        net.fc.bias.data = ticks.mean(0).logit()
        for name, module in net.named_modules():
            if name.startswith(FROZEN):
                module.requires_grad_(False).eval()
        batches = [batch for _ in range(EPOCHS) for batch in torch.randperm(len(ticks)).split(16)]
        optimiser = torch.optim.AdamW([p for p in net.parameters() if p.requires_grad], fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, total_steps=len(batches))
        for batch in batches:
            inputs = normalised(pixels[batch].flip(2) if torch.rand(()) < 0.5 else pixels[batch])
            optimiser.zero_grad()
            F.binary_cross_entropy_with_logits(net(inputs), ticks[batch]).backward()
            optimiser.step()
            schedule.step()
        torch.save(net.state_dict(), path)
    net.load_state_dict(torch.load(path))
    return net.eval(), path


def print_findings(result):
    print_heading("Class", "Relies on", "Effect", "Shift", "Lost without it")
    for row in [row for row in result["findings"] if row["kind"] != "object"][:8]:
        figures = ("n/a" if row[key] is None else f"{row[key]:.2f}" for key in ("effect", "shift", "lost"))
        print_row(row["class"], row["other"] or row["kind"], *figures)


def score_multi_label(data):
    net, weights = voc_classifier(data)
    root = marked_voc(data)
    model = ("--model", f"timm:{RESNET}", "--weights", weights, "--set", f"data.size={SIDE}")
    given = ("--data", root, "--subject", root / "boxes.csv", "--set", "data.resize=squash", "--no-names")
    result = kept(FOLDER / "voc.json", lambda: flint("check", *model, *given, "--out", FOLDER / "voc"))
    pixels, ticks = voc_split(data, "test")
    with torch.no_grad():
        own = average_precision_score(ticks, torch.cat([net(normalised(batch)) for batch in pixels.split(16)]))
    measures = flint_cli.open_run(FOLDER / "voc").measures
    print_heading("map", "scikit-learn's", "Score correlation", "Fidelity")
    print_row(f"{result['map']:.4f}", f"{own:.4f}", f"{measures.score_correlation:.3f}", f"{measures.fidelity:.1%}")
    print_findings(result)


def exported(data, name, precision):
    from onnxruntime import quantization

    classifier = real_sets.classifier(data, name)
    path = FOLDER / f"{name}-fp32.onnx"
    FOLDER.mkdir(parents=True, exist_ok=True)
    example = torch.zeros(2, 3, classifier.side, classifier.side)
    torch.onnx.export(classifier.load(), (example,), path, input_names=["x"], dynamic_shapes=[{0: "batch"}])
    if precision == "fp32":
        return path
    pixels = read_folder(classifier.data / "train", classifier.side)[1]
    batches = iter({"x": normalised(batch).contiguous().numpy()} for batch in pixels[:: len(pixels) // 64].split(8))

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(batches, None)

    quantization.quantize_static(path, FOLDER / f"{name}-int8.onnx", Reader(), per_channel=True)
    return FOLDER / f"{name}-int8.onnx"


def score_onnx(data, names):
    scaling = [f"data.mean={MEAN.flatten().tolist()}", f"data.std={STD.flatten().tolist()}", "data.resize=squash"]
    scaling += ["data.interpolation=bicubic", f"data.test_limit={real_sets.WATERBIRDS_TEST_IMAGES}"]
    flags = [word for setting in scaling for word in ("--set", setting)]

    def check(name, precision):
        given = ("--model", exported(data, name, precision), "--data", data / name / "images", "--no-names")
        return flint("check", *given, *flags, "--out", FOLDER / f"{name}-{precision}")

    print_heading("Classifier", "As", "Status", "First finding", "Effect", "Shift")
    for name in names:
        results = {"PyTorch": checked(fitted(data, name, 0))}
        for precision in ("fp32", "int8"):
            results[precision] = kept(FOLDER / f"{name}-{precision}.json", lambda n=name, p=precision: check(n, p))
        for form, result in results.items():
            first = result["findings"][0]
            figures = (f"{first[key]:.2f}" for key in ("effect", "shift"))
            print_row(name, form, result["status"], f"{first['kind']}, {first['class']}", *figures)


def score_detr(data):
    """On 200 training and 200 test photos at 256 px, and for four classes, to fit in minutes of one core."""
    from transformers import AutoModelForObjectDetection

    name = "facebook/detr-resnet-50"
    limits = ("data.size=256", "data.limit=200", "train.min_images=0", "train.min_steps=300", "ampi.steps=8")
    given = ("--data", data / "voc", "--subject", data / "voc/boxes.csv", "--classes", "person,bicycle,car,chair")
    flags = [word for setting in limits for word in ("--set", setting)]
    command = ("check", "--model", f"hf:{name}", *given, *flags, "--no-names", "--out", FOLDER / "detr")
    result = kept(FOLDER / "detr.json", lambda: flint(*command))
    run = flint_cli.open_run(FOLDER / "detr", device="cpu")
    paths = sorted((data / "voc/test/images").iterdir())[:8]
    net = AutoModelForObjectDetection.from_pretrained(name).eval()
    pixels = torch.from_numpy(np.stack([Image.open(path).resize((256, 256), Image.BILINEAR) for path in paths]))
    with torch.no_grad():
        own = net(normalised(pixels)).logits.softmax(2).amax(1)[:, [net.config.label2id[c] for c in run.classes]]
    scores = [list(one["scores"].values()) for one in flint_cli.explain(run, paths, pictures=False)]
    print_heading("Status", "map", "Largest difference from its own scores", "Score correlation")
    difference = float((torch.tensor(scores) - own).abs().max())
    print_row(result["status"], f"{result['map']:.3f}", f"{difference:.1e}", f"{run.measures.score_correlation:.2f}")
    print_findings(result)


PARTS = {
    "multi-label": score_multi_label,
    "onnx-wolves": lambda data: score_onnx(data, ["wolves"]),
    "onnx-waterbirds": lambda data: score_onnx(data, ["waterbirds"]),
    "detr": score_detr,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds voc, wolves and waterbirds")
    parser.add_argument("--part", action="append", choices=PARTS)
    options = parser.parse_args()
    for part in options.part or PARTS:
        PARTS[part](options.data.resolve())
