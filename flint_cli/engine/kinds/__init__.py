"""Telling marks, context and the subject apart, with no boxes: a module for each test."""
