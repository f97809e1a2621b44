"""The names of a run's attributes, beside two controls that should get none: python benchmarks/naming.py DATA"""

import sys
from dataclasses import replace
from pathlib import Path

import torch
from common import print_heading, print_row
from real_sets import imagenette_run

import flint_cli
from flint_cli.config.naming import DEFAULT_NAMER
from flint_cli.data.samples import sample_indices
from flint_cli.embeddings.namer import load_namer
from flint_cli.features.naming.cells import AT_RANDOM, last_grid, on_grid, random_maps, read_cells
from flint_cli.features.naming.choosing import LEAST_SCORE
from flint_cli.features.naming.suggestions import NamerOptions, chooser_for, read_blocks
from flint_cli.run.images import DataChoice, open_images

DIRECTIONS = 30
SEARCHED = 400
STRONGEST = 5


def shuffled(cells):
    """Each image's maps go to another image."""
    return replace(cells, maps=cells.maps[torch.randperm(len(cells.maps), generator=torch.Generator().manual_seed(0))])


def random_directions(run, images, namer):
    """Other directions than naming's own decoys. Like attributes, they are seen on their own strongest images."""
    searched = images.subset(sample_indices(len(images), SEARCHED, 0))
    features = torch.cat([last_grid(run.model.predictor.tapped(pixels)) for _, pixels in searched.batches("")])
    maps = random_maps(features, DIRECTIONS, seed=1)
    strongest = maps.mean((1, 2)).topk(STRONGEST, 0).indices.flatten()
    chosen = torch.cat([strongest, torch.from_numpy(sample_indices(len(searched), AT_RANDOM, 1))]).unique()
    cells = read_cells(run.model, namer, searched.subset(chosen.numpy()), [0])
    return replace(cells, attributes=list(range(DIRECTIONS)), maps=on_grid(maps[chosen], namer.grid))


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    run = flint_cli.open_run(imagenette_run(Path(sys.argv[1])), device="cpu")
    images = open_images(run, DataChoice(), "train")
    namer = load_namer(DEFAULT_NAMER, run.device, reads_text=False)
    blocks = list(read_blocks(run, images, namer))
    kinds = {
        "Attributes": blocks,
        "The same, with their images shuffled": list(map(shuffled, blocks)),
        "Random directions": [random_directions(run, images, namer)],
    }
    print_heading("Of", "Count", f"Scoring {LEAST_SCORE} or more", "Named")
    for kind, parts in kinds.items():
        chooser = chooser_for(run, images, namer, NamerOptions())
        found = [entry for cells in parts for entry in chooser.name(cells)]
        passing = sum((entry.score or 0) >= LEAST_SCORE for entry in found)
        print_row(kind, len(found), passing, sum(bool(entry.name) for entry in found))
