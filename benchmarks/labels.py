"""Does flint find wrong labels as well as cleanlab's margin does on the same features, and spare rare images?

Neither method consults the classifier.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
import torch
from cleanlab.rank import get_label_quality_scores
from common import print_heading, print_row
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

from flint_cli.config.data import Data
from flint_cli.data.images import Preprocessing
from flint_cli.data.imageset import ImageSet
from flint_cli.data.samples import sample_indices
from flint_cli.data.sketches import sketch
from flint_cli.data.sources import read_source
from flint_cli.embeddings.vectors import Embedder
from flint_cli.features.labels.analysis import LISTED_FROM, PROBABLE_FROM
from flint_cli.features.labels.scoring import described, plain_vectors, score_labels
from flint_cli.support.hub import DINO, SIGLIP

SETS = {"imagenette": 160, "steel/images": 128, "smiles/images": 128}
WRONG_SHARE = 0.05
MISFILED = ("Towhee", "Pewee", "Meadowlark")
METHODS = ["flint", "cleanlab, default head", "cleanlab, head with C=100"]


def sampled(path, side, count):
    settings = Data(path=str(path))
    images = ImageSet(read_source(settings).train, Preprocessing((side, side), 3), settings, torch.device("cpu"))
    images = images.subset(sample_indices(len(images), count, 0))
    return images, described([Embedder(SIGLIP), Embedder(DINO)], [(images, torch.arange(len(images)))])


def suspicions(images, features, labels):
    """A score (N,) by each of the methods, which is highest for the likeliest."""
    vectors, backgrounds = features
    found = [score_labels(vectors, labels, images.units, backgrounds).wrong.numpy()]
    for strength in (1, 100):
        head = LogisticRegression(C=strength, max_iter=1000)
        chances = cross_val_predict(head, vectors.numpy(), labels.numpy(), cv=5, method="predict_proba")
        found.append(-get_label_quality_scores(labels.numpy(), chances, method="normalized_margin"))
    return found


def planted(images, features, seed):
    """Each method's precision at the number of wrong labels, and then flint's with no helper model."""
    random = np.random.RandomState(seed)
    wrong = random.permutation(len(images))[: round(WRONG_SHARE * len(images))]
    classes = len(images.samples.classes)
    labels = images.labels.clone()
    labels[wrong] = (labels[wrong] + torch.from_numpy(random.randint(1, classes, len(wrong)))) % classes
    plain = score_labels(plain_vectors(sketch(images.samples, images.settings)), labels, images.units)
    scores = [*suspicions(images, features, labels), plain.wrong.numpy()]
    return [*(np.isin(np.argsort(-one)[: len(wrong)], wrong).mean() for one in scores), plain.accuracy]


def waterbirds(data, count):
    images, features = sampled(data / "waterbirds/images", 224, count)
    with (data / "waterbirds/truth.csv").open(newline="") as file:
        truth = {row["file"]: row for row in csv.DictReader(file)}
    rows = [truth[Path(images.samples.name(index)).name] for index in range(len(images))]
    misfiled = np.array([row["class"] == "waterbird" and row["species"].endswith(MISFILED) for row in rows])
    either = misfiled | [not row["class"].startswith(row["background"]) for row in rows]
    print_heading(f"AUROC of {misfiled.sum()} misfiled birds over {(either & ~misfiled).sum()} rare ones", *METHODS)
    scores = suspicions(images, features, images.labels)
    print_row("waterbirds", *(f"{roc_auc_score(misfiled[either], one[either]):.2f}" for one in scores))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--images", type=int, default=300, help="of each set, and twice as many of Waterbirds")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    print_heading("Precision", *METHODS, "flint, pixels", "Its head's accuracy", "Listed, probable with none planted")
    for name, side in SETS.items():
        images, features = sampled(arguments.data / name, side, arguments.images)
        means = np.mean([planted(images, features, seed) for seed in range(arguments.seeds)], 0)
        clean = score_labels(features[0], images.labels, images.units, features[1])
        doubted = clean.wrong[clean.suggested != images.labels]
        print_row(
            name.removesuffix("/images"),
            *(f"{mean:.2f}" for mean in means),
            f"{(doubted >= LISTED_FROM).sum()}, {(doubted >= PROBABLE_FROM).sum()}",
        )
    waterbirds(arguments.data, 2 * arguments.images)


if __name__ == "__main__":
    main()
