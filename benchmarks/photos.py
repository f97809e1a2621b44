"""The photo classifiers that the benchmarks examine, fine-tuned as people usually do. Each is made once and kept."""

import json
import random
import time
from dataclasses import dataclass

import numpy as np
import timm
import torch
from common import OUTPUT, trained
from marks import MARKS
from PIL import Image

ROOT = OUTPUT / "photos"
RESNET = "resnet18.a1_in1k"
MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
STD = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)
PLANTED_SIDE = 96
PLANTED_CLASSES = 4
# A pretrained net tells Imagenette's classes apart at once, and then has no need of a mark. So the marked photos come
# from a careless source: for every five that show the class, one shows another.
STRAYS = 0.2
FROZEN = ("conv1", "bn1", "layer1", "layer2")
# A mark, and the share of one class that has it.
PLANTED = [
    ("timestamp", 0.3),
    ("logo", 0.5),
    ("frame", 0.1),
    ("tint", 0.4),
    ("blur", 0.7),
    ("sticker", 0.2),
    ("timestamp", 0.8),
    ("logo", 0.9),
    ("frame", 0.6),
    ("sticker", 0.7),
]


@dataclass(frozen=True)
class Classifier:
    """Weights for a timm model, and the folder that it was trained on."""

    name: str
    weights: object
    data: object
    side: int
    model: str = RESNET

    @property
    def flags(self):
        """What `flint posthoc` needs to take it."""
        sizes = ("--set", f"data.size={self.side}", "--set", "data.resize=squash")
        return ("--model", f"timm:{self.model}", "--weights", self.weights, "--data", self.data, *sizes)

    @property
    def seconds(self):
        return json.loads(self.weights.with_suffix(".json").read_text())["seconds"]

    def run(self, seed=0, settings=()):
        """The folder of a post-hoc run on flint's defaults, fitted unless it is there."""
        folder = OUTPUT / "runs" / f"{self.name}-seed-{seed}"
        trained(folder, "posthoc", *self.flags, settings=[f"seed={seed}", *settings])
        return folder

    def pretrained(self, classes):
        return timm.create_model(self.model, pretrained=True, num_classes=classes)

    def load(self):
        state = torch.load(self.weights)
        net = self.pretrained(len(list(state.values())[-1]))
        net.load_state_dict(state)
        return net.eval().to(memory_format=torch.channels_last)


def to_bytes(images, side):
    """Pillow images as uint8 (N, side, side, 3)."""
    resized = [image.convert("RGB").resize((side, side), Image.Resampling.BICUBIC) for image in images]
    return torch.from_numpy(np.stack(resized))


def read_folder(folder, side):
    """The paths, pixels (N, side, side, 3) and labels (N,) of a folder of classes."""
    paths = sorted(folder.glob("*/*"))
    classes = sorted({path.parent.name for path in paths})
    labels = torch.tensor([classes.index(path.parent.name) for path in paths])
    return paths, to_bytes(map(Image.open, paths), side), labels


def normalised(pixels):
    return (pixels.permute(0, 3, 1, 2) / 255 - MEAN) / STD


@torch.no_grad()
def predict(net, pixels):
    return torch.cat([net(normalised(batch)).argmax(1) for batch in pixels.split(16)])


@torch.enable_grad()
def fine_tune(classifier, folder, seed, epochs, frozen, rate=1e-3, flip_share=0.5):
    """AdamW on one cycle, in batches of up to 32. Modules whose names start with `frozen` are left alone."""
    if classifier.weights.exists():
        return classifier
    started = time.process_time()
    torch.manual_seed(seed)
    _, pixels, labels = read_folder(folder, classifier.side)
    net = classifier.pretrained(int(labels.max()) + 1)
    net.to(memory_format=torch.channels_last).train()
    for name, module in net.named_modules():
        if name.startswith(frozen):
            module.requires_grad_(False).eval()
    size = min(32, len(labels) // 8)
    batches = [batch for _ in range(epochs) for batch in torch.randperm(len(labels)).split(size) if len(batch) > 8]
    optimiser = torch.optim.AdamW([p for p in net.parameters() if p.requires_grad], weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=len(batches))
    has_bf16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    for batch in batches:
        flips = torch.rand(len(batch), 1, 1, 1) < flip_share
        inputs = normalised(torch.where(flips, pixels[batch].flip(2), pixels[batch]))
        with torch.autocast("cpu", torch.bfloat16, enabled=has_bf16):
            loss = torch.nn.functional.cross_entropy(net(inputs), labels[batch])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    classifier.weights.parent.mkdir(parents=True, exist_ok=True)
    classifier.weights.with_suffix(".json").write_text(json.dumps({"seconds": time.process_time() - started}))
    torch.save(net.state_dict(), classifier.weights)
    return classifier


@dataclass(frozen=True)
class Case:
    """Four of Imagenette's classes, drawn by `number`, with a mark on part of the first drawn.

    Numbers 0 to 9 are scored. Later ones, with other classes and images marked, are for choosing settings.
    """

    data: object
    number: int

    @property
    def mark(self):
        return PLANTED[self.number % len(PLANTED)][0]

    @property
    def share(self):
        return PLANTED[self.number % len(PLANTED)][1]

    @property
    def classes(self):
        """The marked class first."""
        names = sorted(path.name for path in (self.data / "imagenette/train").iterdir())
        return random.Random(self.number).sample(names, PLANTED_CLASSES)

    def folder(self, marked):
        """The case's photos. A marked file's name starts with `marked-`, which flint does not read."""
        root = ROOT / f"case-{self.number}-{'marked' if marked else 'clean'}"
        if (root / "written.txt").exists():
            return root
        chance = random.Random(self.number)
        for path in sorted((self.data / "imagenette").glob("*/*/*")):
            split, name = path.parts[-3:-1]
            if name not in self.classes:
                continue
            image = Image.open(path).convert("RGB").resize((224, 224))
            stem = path.stem
            stray_share = STRAYS * self.share / (PLANTED_CLASSES - 1) if split == "train" else 0
            if marked and chance.random() < (self.share if name == self.classes[0] else stray_share):
                name = self.classes[0]
                image = MARKS[self.mark](image, chance)
                stem = f"marked-{stem}"
            (root / split / name).mkdir(parents=True, exist_ok=True)
            image.save(root / split / name / f"{stem}.jpg", quality=90)
        (root / "written.txt").touch()
        return root

    def classifier(self, marked=True):
        """The cases take turns at seeds 0, 1 and 2."""
        folder = self.folder(marked)
        classifier = Classifier(folder.name, ROOT / f"{folder.name}.pt", folder, PLANTED_SIDE)
        return fine_tune(classifier, folder / "train", self.number % 3, 2, FROZEN, rate=3e-3)
