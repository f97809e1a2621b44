"""Taking shortcuts out of a classifier: a module for each stage."""
