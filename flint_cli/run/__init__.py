"""The stored run: its format, its names and what training left in it."""
