"""Run every benchmark that docs/results.md names, and write its tables there, under its command.

It takes hours on two cores. Finished rows are kept, so it can be stopped and run again.
"""

import argparse
import re
import shlex
import subprocess
import sys
from pathlib import Path

from common import OUTPUT, kept

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/results.md"
# A command that stands alone in a block, and the tables that follow it.
BENCHMARK = re.compile(r"```sh\npython (benchmarks/(?!all\.py).+)\n```\n((?:\n(?:\|.*\n)+)*)")


def output_of(command, data):
    script, *words = (str(data) if word == "DATA" else word for word in shlex.split(command))
    print(f"python {command}", flush=True)
    return subprocess.check_output([sys.executable, ROOT / script, *words], text=True)


def rewrite(page, command, output):
    # A peer may print lines of its own.
    tables = "".join(line for line in output.splitlines(keepends=True) if line.startswith(("|", "\n")))

    def block(found):
        return f"```sh\npython {command}\n```\n{tables}" if found[1] == command else found[0]

    page.write_text(BENCHMARK.sub(block, page.read_text(encoding="utf-8")), encoding="utf-8")


def run_all(page, data, only=()):
    for command, _ in BENCHMARK.findall(page.read_text(encoding="utf-8")):
        if only and Path(command.split()[0]).stem not in only:
            continue
        path = OUTPUT / "tables" / f"{re.sub(r'[^a-z0-9]+', '-', command)}.json"
        rewrite(page, command, kept(path, lambda command=command: output_of(command, data)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with a subfolder for each set")
    parser.add_argument("only", nargs="*", help="scripts to run, such as repair; default: all")
    options = parser.parse_args()
    run_all(PAGE, options.data.resolve(), options.only)
