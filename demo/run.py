"""`make demo`: the whole loop on a small model, offline. Find a shortcut, name it, repair it, and gate on it."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

PROJECT = Path("runs/demo-project")
BEFORE = Path("runs/demo")
AFTER = Path("runs/demo-repaired")
GATE = "effect[mark]<=0.05"
NOT_MET = 3


def step(title: str) -> None:
    print(f"\n=== {title} ===", flush=True)


def flint(*words: object, status: int = 0) -> None:
    arguments = [str(word) for word in words]
    print(f"\n$ flint {shlex.join(arguments)}", flush=True)
    found = subprocess.run([sys.executable, "-m", "flint_cli", *arguments, "--quiet"], check=False).returncode
    if found != status:
        sys.exit(f"The demo expected status {status} from that command, and got {found}.")


def main() -> None:
    for folder in (PROJECT, BEFORE, AFTER):
        shutil.rmtree(folder, ignore_errors=True)

    step("1. A model that looks accurate")
    subprocess.run([sys.executable, "demo/train.py", PROJECT], check=True)

    step("2. Check it: the gate fails")
    inputs = ["--model", "demo/model.py:build", "--weights", PROJECT / "model.pt", "--data", PROJECT / "images"]
    flint("check", *inputs, "--recipe", "demo/quick.yaml", "--out", BEFORE, "--require", GATE, status=NOT_MET)

    step("3. Name what the report shows")
    finding = json.loads((BEFORE / "check.json").read_text())["findings"][0]
    flint("name", finding["attributes"][0], "watermark", "--run", BEFORE)
    flint("report", "--run", BEFORE, "--trust-code")

    step("4. Repair it")
    flint("repair", "--run", BEFORE, "--trust-code", "--out", AFTER, "--auto")

    step("5. Check it again: the gate passes")
    flint("check", "--run", AFTER, "--trust-code", "--require", GATE)

    print(f"\nOpen {BEFORE / 'report.html'}, and then {AFTER / 'report.html'}")


if __name__ == "__main__":
    main()
