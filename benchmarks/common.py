"""What the benchmarks share: training through the command line, and printing Markdown tables."""

import json
import os
import subprocess
import sys
from pathlib import Path

OUTPUT = Path(os.environ.get("FLINT_BENCHMARK_OUTPUT", "benchmark-output")).resolve()
FLINT = (sys.executable, "-m", "flint_cli")


def kept(path, measure):
    """What `measure()` gave the first time, so that a benchmark can be stopped and run again."""
    if not path.exists():
        result = measure()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())


def flint(*arguments):
    """Run a command and return its JSON result."""
    done = subprocess.run([*FLINT, *map(str, arguments), "--json", "--quiet"], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def trained(folder, *arguments, settings=()):
    """The metrics of a run, training it first unless it is there. Benchmarks can so be stopped and rerun."""
    if not (folder / "metrics.json").exists():
        flint(*arguments, "--out", folder, "--resume", *(word for setting in settings for word in ("--set", setting)))
    return json.loads((folder / "metrics.json").read_text())


def data_flags(data, name):
    """`--data` for a set's subfolder; with no folder, the recipe downloads the set."""
    return ("--data", data / name) if data else ()


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))
