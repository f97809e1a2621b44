"""Recipes: every setting once, with its type, default and meaning."""
