"""A module for each analysis: a run and images in, a typed result out. Nothing here draws."""
