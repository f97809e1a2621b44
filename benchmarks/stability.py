"""Do attributes match the birds' keypoints, and do seeds agree? Beside NMF and a top-k autoencoder of the same size."""

import argparse
from itertools import combinations
from pathlib import Path

import numpy as np
import torch
from common import print_heading, print_row
from overcomplete.optimization import NMF
from overcomplete.sae import TopKSAE, train_sae
from photos import waterbirds, waterbirds_truth
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import normalized_mutual_info_score

import flint_cli
from flint_cli.data.samples import sample_indices
from flint_cli.interpreter.regions import resize_grid
from flint_cli.run.images import DataChoice, open_images

SEEDS = (0, 1, 2)
FITTED_PHOTOS = 400
SCORED_PHOTOS = 300
FITTED_CELLS = 16_000
SIDE = 224


@torch.no_grad()
def taps_of(run, split, count):
    """A sample's file names, and each tap (N, h, w, channels)."""
    images = open_images(run, DataChoice(), split)
    images = images.subset(sample_indices(len(images), count, 0))
    found = [run.model.predictor.tapped(pixels) for _, pixels in images.batches("")]
    names = [Path(images.samples.name(index)).name for index in range(len(images))]
    return names, [torch.cat(tap) for tap in zip(*found, strict=True)]


def nmf(cells, size):
    model = NMF(size)
    model.fit(cells)
    return model.encode


def autoencoder(cells, size):
    model = TopKSAE(cells.shape[1], size)
    batches = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(cells), 512, shuffle=True)

    def error(x, rebuilt, *_):
        return (x - rebuilt).square().mean()

    train_sae(model, batches, error, torch.optim.Adam(model.parameters(), 1e-3), monitoring=0)
    return lambda x: model.eval().encode(x)[1].detach()


def peer_maps(method, fitted, scored, size, seed, grid):
    torch.manual_seed(seed)
    cells = fitted.flatten(0, 2)
    encode = method(cells[torch.randperm(len(cells))[:FITTED_CELLS]], size)
    return resize_grid(encode(scored.flatten(0, 2)).view(*scored.shape[:3], size), grid)


def keypoint_nmi(maps, rows):
    """Between the visible keypoints' names and the strongest of `maps` (N, h, w, J) at each."""
    winners = maps.argmax(3)
    parts = []
    found = []
    for grid, row in zip(winners, rows, strict=True):
        for part in (key.removesuffix("_x") for key in row if key.endswith("_x") and row[key]):
            y, x = (float(row[f"{part}_{axis}"]) / SIDE for axis in "yx")
            if 0 <= x < 1 and 0 <= y < 1:
                parts.append(part)
                found.append(int(grid[int(y * grid.shape[0]), int(x * grid.shape[1])]))
    return normalized_mutual_info_score(parts, found)


def agreement(first, second):
    """The mean correlation of maps (N, h, w, J) matched one to one. A map that is left over counts as 0."""
    size = first.shape[3]
    correlation = torch.cat([first, second], 3).flatten(0, 2).T.corrcoef().nan_to_num(0)[:size, size:].numpy()
    return correlation[linear_sum_assignment(correlation, maximize=True)].sum() / max(correlation.shape)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds waterbirds/")
    data = parser.parse_args().data
    runs = [flint_cli.open_run(waterbirds(data, 0).run(seed, ["data.test_limit=300"]), device="cpu") for seed in SEEDS]
    _, fitted = taps_of(runs[0], "train", FITTED_PHOTOS)
    names, scored = taps_of(runs[0], "test", SCORED_PHOTOS)
    truth = waterbirds_truth(data)
    size = runs[0].attribute_count
    grid = runs[0].model.attributes.grid
    found = {
        f"flint ({', '.join(str(run.attribute_count) for run in runs)})": [
            run.model.attributes(scored).maps for run in runs
        ]
    }
    for index in (-2, -1):
        layer = runs[0].model.predictor.taps[index].name
        for name, method in (("NMF", nmf), ("Top-k autoencoder", autoencoder)):
            found[f"{name}, {layer}"] = [
                peer_maps(method, fitted[index], scored[index], size, seed, grid) for seed in SEEDS
            ]
    print_heading("Method", "Keypoint NMI", "Agreement between seeds")
    for name, maps in found.items():
        nmis = [keypoint_nmi(one, [truth[file] for file in names]) for one in maps]
        agreements = [agreement(*pair) for pair in combinations(maps, 2)]
        print_row(name, *(f"{np.mean(figures):.2f} ± {np.std(figures):.2f}" for figures in (nmis, agreements)))


if __name__ == "__main__":
    main()
