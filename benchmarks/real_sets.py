"""Classifiers of sets with real shortcuts, and twins that were trained with the shortcut evened out."""

import csv
import random
import shutil
from collections import defaultdict

from photos import FROZEN, ROOT, Classifier, fine_tune

# Epochs, and the side of the input.
TRAINING = {
    "wolves": (6, 224),
    "xrays": (1, 160),
    "lesions": (3, 160),
    "waterbirds": (2, 160),
    "waterbirds-twin": (2, 160),
    "lesions-twin": (3, 160),
}
ARTEFACTS = ("dark_corner", "ruler", "ink")


def classifier(data, name):
    """timm's ResNet-18, with its last two stages tuned."""
    epochs, side = TRAINING[name]
    folder = twin_folder(data, name) if name.endswith("-twin") else data / name / "images"
    made = Classifier(f"{name}-{side}", ROOT / f"{name}-{side}.pt", folder, side)
    return fine_tune(made, folder / "train", 0, epochs, FROZEN, flip_share=0)


def twin_folder(data, name):
    root = ROOT / name
    if not root.exists():
        partial = root.with_suffix(".partial")
        {"waterbirds-twin": write_waterbirds_twin, "lesions-twin": write_lesions_twin}[name](data, partial)
        partial.rename(root)
    return root


def write_waterbirds_twin(data, root):
    """Half of each class is on water in the tuning images, as in the test images."""
    shutil.copytree(data / "waterbirds/tuning", root / "train", dirs_exist_ok=True)
    shutil.copytree(data / "waterbirds/images/test", root / "test", dirs_exist_ok=True)


def write_lesions_twin(data, root):
    """Of all the set's photos, two benign ones for each melanoma with the same artefacts."""
    groups = defaultdict(list)
    with (data / "lesions/truth.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            groups[tuple(row[key] for key in ARTEFACTS), row["label"]].append(data / "lesions" / row["path"])
    chance = random.Random(0)
    for artefacts in sorted({artefacts for artefacts, _ in groups}):
        melanomas = min(len(groups[artefacts, "melanoma"]), len(groups[artefacts, "benign"]) // 2)
        for label, count in (("melanoma", melanomas), ("benign", 2 * melanomas)):
            for number, path in enumerate(chance.sample(groups[artefacts, label], count)):
                folder = root / ("test" if number % 4 == 3 else "train") / label
                folder.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, folder)
