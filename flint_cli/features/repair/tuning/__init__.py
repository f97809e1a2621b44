"""Tuning a classifier on images in which its shortcuts say nothing about the class."""
