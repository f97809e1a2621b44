"""Predictors, their taps, and the interpreter."""
