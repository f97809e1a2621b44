"""What each loss term buys: the demo recipe with each term turned off in turn."""

from common import OUTPUT, print_heading, print_row, trained

TERMS = {"entropy": "entropy", "the decoder": "input", "the dictionary": "dictionary"}


def print_measures(name, found):
    print_row(
        name,
        *(f"{found[key]:.2%}" for key in ("accuracy", "fidelity")),
        f"{found['conciseness']:.2f}",
        f"{found['parts_per_class']:g}",
        "n/a" if found["overlap"] is None else f"{found['overlap']:.2f}",
        f"{found['deletion']:.2f}",
        f"{found['reconstruction_error']:.3f}",
    )


if __name__ == "__main__":
    print_heading("Loss", "Accuracy of f", "Fidelity", "Conciseness", "Parts", "Overlap", "Deletion", "Decoder's error")
    print_measures("All terms", trained(OUTPUT / "demo", "train", "--recipe", "demo"))
    for name, term in TERMS.items():
        found = trained(OUTPUT / "ablations" / term, "train", "--recipe", "demo", settings=[f"loss.{term}.weight=0"])
        print_measures(f"Without {name}", found)
