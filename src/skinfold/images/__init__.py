"""Decoding, resizing and the pixel cache."""
