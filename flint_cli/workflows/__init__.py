"""Whole jobs on a run folder, shared by the commands and the Python API."""
