"""Redraw the pictures of docs/reliance.md, after `make demo`: python benchmarks/gallery.py [RUN]"""

import sys
from pathlib import Path

import flint_cli

DOCS = Path(__file__).parents[1] / "docs" / "images"

if __name__ == "__main__":
    run = flint_cli.open_run(sys.argv[1] if sys.argv[1:] else "runs/demo", trust_code=True)
    first_shirt = min(Path(run.manifest.data.source).glob("test/shirt/*.png"))
    results = {
        "explain": flint_cli.explain(run, first_shirt, top=2),
        "relevance": flint_cli.relevance(run),
        "ampi": flint_cli.ampi(run, classes="sneaker", top=2),
    }
    for name, result in results.items():
        result.picture().save(DOCS / f"{name}.webp", quality=80, method=6)
