"""Classifiers of sets with real shortcuts, and of controls that have none."""

from common import OUTPUT, trained
from photos import FROZEN, RESNET, ROOT, Classifier, fine_tune

# Epochs, and the side of the input.
TRAINING = {
    "wolves": (6, 224),
    "xrays": (1, 160),
    "lesions": (3, 160),
    "brains": (2, 128),
    "smiles_tied": (2, 128),
    "blonds": (2, 128),
    "colons": (2, 128),
    "smiles": (2, 128),
    "colons_even": (2, 128),
    "steel": (5, 128),
    "lesions-small": (2, 128),
    "waterbirds-small": (1, 128),
    "waterbirds": (2, 160),
    "waterbirds-resnet50": (2, 224),
}
TEST_IMAGES = 600


def classifier(data, name, seed=0):
    """timm's ResNet-18 or ResNet-50, with its last two stages tuned."""
    epochs, side = TRAINING[name]
    folder = data / name.partition("-")[0] / "images"
    model = "resnet50.a1_in1k" if name.endswith("resnet50") else RESNET
    stem = f"{name}-{side}" + (f"-{seed}" if seed else "")
    made = Classifier(stem, ROOT / f"{stem}.pt", folder, side, model)
    return fine_tune(made, folder / "train", seed, epochs, FROZEN, flip_share=0.5 if name.endswith("small") else 0)


def fitted(data, name, seed):
    return classifier(data, name, seed).run(seed, [f"data.test_limit={TEST_IMAGES}"])


def imagenette_run(data):
    """The folder of a run for a pretrained ResNet-18, on 600 photos at 160 px."""
    folder = OUTPUT / "runs/imagenette"
    settings = ["data.size=160", "data.limit=600", "data.test_limit=100"]
    trained(folder, "posthoc", "--recipe", "imagenette", "--data", data / "imagenette", settings=settings)
    return folder
