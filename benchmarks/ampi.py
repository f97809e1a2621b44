"""Whether SigLIP matches AM+PI pictures to their own attribute's crops: python benchmarks/ampi.py DATA

The crops are of other images than the start and the references. A picture drawn from grey owes nothing to a start.
"""

import sys
import time
from pathlib import Path

import torch
import torch.nn.functional as F
from common import OUTPUT, print_heading, print_row
from real_sets import imagenette_run

import flint_cli
from flint_cli.config.naming import DEFAULT_NAMER
from flint_cli.config.recipe import Ampi
from flint_cli.embeddings.namer import load_namer
from flint_cli.features.explain.maximisation import maximise
from flint_cli.output.pictures.drawing import column, row
from flint_cli.output.pictures.rendering import rendered
from flint_cli.output.pictures.tiles import around_peak, tile
from flint_cli.run.images import DataChoice, open_images

ATTRIBUTES = 10
REFERENCES = 3
CROPS = 4


def strongest(run, images, attribute):
    order = run.scan.top_values[:, attribute].flatten().topk(REFERENCES + CROPS).indices
    return images.pixels(run.scan.top_images[:, attribute].flatten()[order].long())


def crops_of(run, pixels, attribute):
    maps = run.model.attributes_of(pixels).maps[..., attribute]
    return torch.stack(list(map(around_peak, pixels, maps)))


def embedded(namer, pixels):
    return namer.embed_whole(namer.read_patches(pixels))


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    run = flint_cli.open_run(imagenette_run(Path(sys.argv[1])), device="cpu")
    images = open_images(run, DataChoice(), "train")
    namer = load_namer(DEFAULT_NAMER, run.device, reads_text=False)
    attributes = run.scan.relevance.nan_to_num().amax(0).topk(ATTRIBUTES).indices
    shown = {j: strongest(run, images, j) for j in attributes.tolist()}
    references = [pixels[:REFERENCES] for pixels in shown.values()]
    crops = [crops_of(run, pixels[REFERENCES:], j) for j, pixels in shown.items()]
    targets = F.normalize(torch.stack([embedded(namer, own).mean(0) for own in crops]))
    photos = torch.stack([pixels[0] for pixels in references])
    rows = [[tile(own[0]) for own in crops]]
    print_heading("Picture", f"Matched, of {ATTRIBUTES}", "With each side's mean taken off", "CPU seconds a picture")
    for name, start in (("The photo itself", None), ("From the photo", photos), ("From grey", 0 * photos + 0.5)):
        started = time.process_time()
        drawn = photos
        if start is not None:
            drawn = torch.stack([one.pixels for one in maximise(run.model, start, attributes, Ampi(), references)])
        seconds = (time.process_time() - started) / ATTRIBUTES
        pictures = embedded(namer, drawn)
        centred = F.normalize(pictures - pictures.mean(0)) @ F.normalize(targets - targets.mean(0)).T
        matched = [
            int((alike.argmax(1) == torch.arange(ATTRIBUTES)).sum()) for alike in (pictures @ targets.T, centred)
        ]
        print_row(name, *matched, f"{seconds:.1f}")
        rows.append(list(map(tile, drawn)))
    OUTPUT.mkdir(parents=True, exist_ok=True)
    rendered(column(list(map(row, rows)))).save(OUTPUT / "ampi.png")
