"""The method: tensors in, plain results out, on any device."""
