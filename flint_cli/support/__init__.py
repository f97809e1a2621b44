"""Errors, files, text, progress and devices."""
