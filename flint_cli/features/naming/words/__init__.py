"""Putting attributes into words, with an image-text model."""
