"""Drawing. Each function returns an image and writes nothing."""
