"""How many images a second does a pass over a folder get, by the number of threads that decode them?

Each row is a fresh process, so its first pass decodes every file. The second reads back what the first kept.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from pathlib import Path

from common import print_heading, print_row


def measure(folder, threads, count, size):
    import torch

    from flint_cli.config.data import Data
    from flint_cli.data.images import Preprocessing
    from flint_cli.data.imageset import ImageSet
    from flint_cli.data.samples import sample_indices
    from flint_cli.data.sources import read_source

    torch.set_num_threads(1)
    settings = Data(path=folder, workers=threads, memory_mb=0)
    samples = read_source(settings).train
    samples = samples.subset(sample_indices(len(samples), count, 0))
    images = ImageSet(samples, Preprocessing((size, size), 3, "crop", 0.875), settings, torch.device("cpu"))
    figures = []
    for _ in range(2):
        clock, cpu = time.perf_counter(), time.process_time()
        seen = sum(map(len, images.stream(images.chunks())))
        figures += [round(seen / (time.perf_counter() - clock)), round(1000 * (time.process_time() - cpu) / seen, 2)]
    return [*figures, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds waterbirds/")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--row", type=int, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.row:
        print(json.dumps(measure(str(given.data / "waterbirds/images"), given.row, given.images, given.size)))
        return
    print_heading("Threads", "Images a second", "CPU ms an image", "Second pass: a second", "CPU ms", "Peak MB")
    for threads in given.threads:
        print_row(threads, *json.loads(subprocess.check_output([sys.executable, *sys.argv, "--row", str(threads)])))


if __name__ == "__main__":
    main()
