"""Kill trainings at random moments, resume them, and compare the weights with an unbroken run's."""

import argparse
import random
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from common import FLINT

SETTINGS = ("data.limit=600", "train.epochs=12", "model.stages=[[8],[16],[16,16]]")
SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT)


def start(folder):
    """Start or resume a training, and return once it is past its imports and at work in the folder."""
    settings = [word for setting in SETTINGS for word in ("--set", setting)]
    command = [*FLINT, "train", "--recipe", "demo", *settings, "--device", "cpu", "--out", folder, "--resume"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    process.stderr.readline()
    return process


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    wanted, chance = parser.parse_args().kills, random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        whole = Path(scratch, "whole")
        process, started = start(whole), time.perf_counter()
        process.communicate()
        duration, kills, runs, same = time.perf_counter() - started, 0, 0, 0
        while kills < wanted:
            folder, runs = Path(scratch, str(runs)), runs + 1
            while not (folder / "metrics.json").exists():
                process = start(folder)
                try:
                    process.wait(chance.uniform(0, 0.6 * duration) if kills < wanted else None)
                except subprocess.TimeoutExpired:
                    process.send_signal(SIGNALS[kills % len(SIGNALS)])
                    kills += 1
                message = process.communicate()[1]
                if process.returncode in (1, 2):
                    raise SystemExit(message.decode())
            same += (folder / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()
    print(f"{kills} kills over {runs} trainings; {same} of them ended with the unbroken run's weights, byte for byte.")


if __name__ == "__main__":
    main()
