"""A result as JSON, rows, files, a picture or a page."""
