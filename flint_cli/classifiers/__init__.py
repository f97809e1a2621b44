"""The classifier f: where it comes from, its weights, its scores and its taps."""
