"""The results as words, files and pictures."""
