"""Plant a mark on part of one class, train, and see whether it gets an attribute that the audit surfaces."""

import argparse
import random

import numpy as np
from common import ALONE, OUTPUT, flint, print_heading, print_row, trained
from PIL import Image
from plant import MARKS, SIDE, plant
from sklearn.metrics import roc_auc_score

import flint_cli

PLACES = [(1, 1), (22, 1), (1, 22), (22, 22), (11, 11), (12, 1)]


def read(run, images):
    """Activations (N, J) and peaks (N, J, 2), as `flint explain` reports them."""
    records = flint_cli.explain(run, [Image.fromarray(image) for image in images], top=None, pictures=False)
    rows = [sorted(record["attributes"], key=lambda entry: entry["attribute"]) for record in records]
    activations = np.array([[entry["activation"] for entry in row] for row in rows])
    return activations, np.array([[entry["peak"] or (-1, -1) for entry in row] for row in rows])


def separation(run, images, marked, place):
    """Per attribute: its AUC between marked and unmarked images, and the share of marked ones that peak on the mark."""
    activations, peaks = read(run, images)
    offsets = peaks[marked] - place
    on_mark = ((offsets >= 0) & (offsets < SIDE)).all(2).mean(0)
    return np.array([roc_auc_score(marked, column) for column in activations.T]), on_mark


def judge(folder, found, label, place):
    run = flint_cli.open_run(folder)
    # The attribute is picked on the training images and scored on the test images.
    attribute = int(np.argmax(sum(separation(run, *found["train"], place))))
    auc, on_mark = (measure[attribute] for measure in separation(run, *found["t10k"], place))
    pairs = [pair for pair in flint("audit", "--run", folder)["pairs"] if pair["class"] == run.classes[label]]
    pair = next((pair for pair in pairs if pair["attribute"] == attribute), {"rank": 0, "flip": 0})
    success = auc >= 0.95 and on_mark >= 0.9 and 1 <= pair["rank"] <= 3
    return success, (f"{auc:.2f}", f"{on_mark:.0%}", pair["rank"] or "none", f"{pair['flip']:.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--posthoc", action="store_true", help="train the predictor alone, then fit post-hoc")
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    root = OUTPUT / "-".join(["shortcuts", *options.set])
    print_heading("Seed", "Mark", "At", "Class", "Share", "AUC", "Peak on mark", "Audit rank", "Flip", "Found")
    successes = 0
    seeds = range(options.first_seed, options.first_seed + options.cases)
    for seed, control in [*((seed, False) for seed in seeds), (seeds[0], True)]:
        chance = random.Random(seed)
        mark, place = list(MARKS)[seed % len(MARKS)], PLACES[seed % len(PLACES)]
        label, share = chance.randrange(10), chance.choice([0.3, 0.4, 0.5, 0.6])
        folder = root / (f"{seed}-control" if control else str(seed))
        found = plant(folder / "data", None, label, 0 if control else share, mark, *place, seed)
        if control:
            # The same scoring, on a random split of a class that has no mark at all.
            found = {name: (images, np.arange(len(images)) % 2 == 0) for name, (images, _) in found.items()}
        data, settings = ("--data", folder / "data"), [f"seed={seed}", *options.set]
        run = folder / ("posthoc" if options.posthoc else "joint")
        if options.posthoc:
            trained(folder / "alone", "train", "--recipe", "demo", *data, settings=[f"seed={seed}", *ALONE])
            trained(run, "posthoc", "--model", folder / "alone", *data, settings=settings)
        else:
            trained(run, "train", "--recipe", "demo", *data, settings=settings)
        success, figures = judge(run, found, label, place)
        successes += success and not control
        case = ("none", "", label, "0%") if control else (mark, "{}, {}".format(*place), label, f"{share:.0%}")
        print_row(seed, *case, *figures, "yes" if success else "no")
    print(f"\nFound in {successes} of {options.cases} cases.")


if __name__ == "__main__":
    main()
