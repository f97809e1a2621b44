"""Marks: things that were added to images, such as a logo, a line of text, a frame or a tint."""
