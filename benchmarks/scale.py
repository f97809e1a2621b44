"""Time and peak memory at ten times the images, and a run with 1,000 classes."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from common import measured, print_heading, print_row, trained
from plant import write_idx

from flint_cli.data.downloads import DEMO
from flint_cli.data.folders import image_files
from flint_cli.data.idx import read_idx

# A very small predictor, so that the figures show flint's own handling of the images.
SMALL = ["model.name=convnet", "model.stages=[[4],[4],[8,8]]", "train.epochs=1", "interpreter.attributes=12"]


def cost(*arguments):
    return "{seconds:.1f} s, {megabytes:,.0f} MB".format(**measured(*arguments))


def compare(kind, run, folders, commands):
    for command in commands:
        source = [[folder, "--no-pictures"] if command == "explain" else ["--data", folder] for folder in folders]
        print_row(kind, f"`{command}`", *(cost(command, *words, "--run", run) for words in source))


def small(root, options):
    for copies in (10, 100):
        (root / str(copies)).mkdir()
        for name in ("train-images-idx3-ubyte", "train-labels-idx1-ubyte"):
            write_idx(root / str(copies) / name, np.concatenate([read_idx(DEMO / f"{name}.gz")] * copies))
    trained(root / "run", "train", "--recipe", "demo", settings=SMALL)
    compare("60,000 small images", root / "run", [root / "10", root / "100"], ["relevance", "mas", "evaluate"])


def photos(root, options):
    for number, path in enumerate(image_files(options.data / "imagenette")):
        for folder, copies in (("1", 1), ("10", 10)):
            (root / folder / path.parent.name).mkdir(parents=True, exist_ok=True)
            for copy in range(copies):
                (root / folder / path.parent.name / f"{number}-{copy}.jpg").symlink_to(path.resolve())
    settings = [*SMALL, "data.size=32", "data.memory_mb=0", "train.min_steps=200"]
    # On its own data, a run would answer from its stored pass over them.
    trained(root / "run", "train", "--recipe", "folder", "--data", options.data / "imagenette", settings=settings)
    compare("3,000 photos", root / "run", [root / "1", root / "10"], ["relevance", "mas", "evaluate", "explain"])


def classes(root, options):
    (root / "data").mkdir()
    images = read_idx(DEMO / "train-images-idx3-ubyte.gz").reshape(1000, 6, 784)
    for number, bitmaps in enumerate(images):
        np.save(root / "data" / f"{number:03}.npy", bitmaps[:3])
    settings = [word for s in [*SMALL, "interpreter.attributes=2000", "train.batch_size=32"] for word in ("--set", s)]
    train = ("train", "--recipe", "demo", "--data", root / "data", *settings, "--out", root / "run")
    print_row("1,000 classes, 2,000 attributes", "`train`", cost(*train), "")
    for command in (["relevance"], ["evaluate"], ["audit"], ["report"], ["explain", DEMO.parent / "example.png"]):
        print_row("1,000 classes, 2,000 attributes", f"`{command[0]}`", cost(*command, "--run", root / "run"), "")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (small, photos, classes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--data", type=Path, default=Path("data"), help="a folder that holds imagenette/")
    arguments = parser.parse_args()
    print_heading("Images", "Command", "As many", "Ten times as many")
    for name in arguments.parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch), arguments)
