"""Does `flint data` find what is known of real sets, and planted copies? python benchmarks/data_checks.py DATA

flint and CleanVision each run on their own defaults.
"""

import io
import random
import shutil
import sys
import tempfile
from itertools import combinations
from pathlib import Path

from common import print_heading, print_row
from PIL import Image, ImageOps

import flint_cli

PLANTED = 300


def score_giveaways(data):
    print_heading("Set", "Images", "First giveaway", "Balanced accuracy", "Copies")
    for name in ("xrays", "wolves", "lesions", "waterbirds"):
        found = flint_cli.check_data(data / name / "images").to_dict()
        first = found["giveaways"][0]
        accuracy = f"{first['balanced_accuracy']:.0%}"
        print_row(name, sum(found["images"].values()), first["source"], accuracy, len(found["duplicates"]))


def changed_copy(image, number, chance):
    """Copies take turns at being resized, recompressed, mirrored, and all three."""
    is_resized, is_recompressed, is_mirrored = (number % 4 in (way, 3) for way in range(3))
    image = ImageOps.scale(image, chance.uniform(0.5, 1.5)) if is_resized else image
    image = ImageOps.mirror(image) if is_mirrored else image
    stored = io.BytesIO()
    image.save(stored, "JPEG", quality=chance.randint(30, 70) if is_recompressed else 95)
    return stored.getvalue()


def score_copies(data):
    from cleanvision import Imagelab

    photos = sorted((data / "imagenette").glob("*/*/*"))
    chance = random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        for path in photos:
            Path(scratch, path.parent.name).mkdir(exist_ok=True)
            shutil.copy(path, Path(scratch, path.parent.name))
        planted = set()
        for number, path in enumerate(chance.sample(photos, PLANTED)):
            copy = Path(scratch, path.parent.name, f"copy-{number}.jpg")
            copy.write_bytes(changed_copy(Image.open(path).convert("RGB"), number, chance))
            planted.add(frozenset((path.name, copy.name)))
        lab = Imagelab(data_path=scratch)
        lab.find_issues({"exact_duplicates": {}, "near_duplicates": {}}, verbose=False)
        results = {
            "flint": [one["images"] for one in flint_cli.check_data(scratch).to_dict()["duplicates"]],
            "CleanVision": lab.info["exact_duplicates"]["sets"] + lab.info["near_duplicates"]["sets"],
        }
    print_heading("Tool", "Images", "Planted copies found", "Other pairs")
    for tool, sets in results.items():
        pairs = {frozenset(Path(name).name for name in pair) for names in sets for pair in combinations(names, 2)}
        print_row(tool, len(photos) + PLANTED, f"{len(pairs & planted) / PLANTED:.1%}", len(pairs - planted))


if __name__ == "__main__":
    score_giveaways(Path(sys.argv[1]))
    score_copies(Path(sys.argv[1]))
