"""Calibration, ensembles and decision rules: arrays in, arrays out."""
