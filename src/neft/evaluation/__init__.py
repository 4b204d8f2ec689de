"""Scores of a codec on a set of channels."""
