"""Predictions that another tool made, put in the form of a study's own."""
