"""The bundle that a study ends with, and its predictor. No torch, and no network."""
