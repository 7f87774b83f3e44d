"""Backbones, frozen features and the heads trained on them. The only user of torch."""
