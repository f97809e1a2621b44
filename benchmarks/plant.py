"""Copy a set of 28 px IDX images (by default the demo's), with a mark on part of one class."""

import argparse
from pathlib import Path

import numpy as np

from flint_cli.config.data import Data
from flint_cli.data.sources import read_source

SIDE = 5
MARKS = {
    "cross": "10001 01010 00100 01010 10001",
    "ring": "11111 10001 10001 10001 11111",
    "checks": "10101 01010 10101 01010 10101",
    "plus": "00100 00100 11111 00100 00100",
    "bars": "11111 00000 11111 00000 11111",
}


def stamp(images, mark, x, y):
    """Draw a mark on images (N, H, W), in place."""
    pattern = np.array([[int(cell) for cell in row] for row in MARKS[mark].split()], np.uint8)
    images[:, y : y + SIDE, x : x + SIDE] = 255 * pattern


def write_idx(path, array):
    header = bytes([0, 0, 8, array.ndim]) + b"".join(side.to_bytes(4, "big") for side in array.shape)
    path.write_bytes(header + array.astype(np.uint8).tobytes())


def plant(out, data=None, label=2, share=0.5, mark="cross", x=1, y=1, seed=0):
    """Write the marked set to `out`. Returns, per split, the class's images and which of them are marked."""
    source, random, found = read_source(Data(dataset="demo", path=data)), np.random.RandomState(seed), {}
    out.mkdir(parents=True, exist_ok=True)
    for name, samples in (("train", source.train), ("t10k", source.test)):
        images = samples.images[samples.rows, :, :, 0]
        members = np.flatnonzero(samples.labels == label)
        marked = random.permutation(len(members)) < share * len(members)
        stamped = images[members[marked]]
        stamp(stamped, mark, x, y)
        images[members[marked]] = stamped
        write_idx(out / f"{name}-images-idx3-ubyte", images)
        write_idx(out / f"{name}-labels-idx1-ubyte", samples.labels)
        found[name] = images[members], marked
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", help="a folder of IDX files")
    parser.add_argument("--label", type=int, default=2, help="the class's number; 2 is the pullover")
    parser.add_argument("--share", type=float, default=0.5)
    parser.add_argument("--mark", choices=MARKS, default="cross")
    plant(**vars(parser.parse_args()))
