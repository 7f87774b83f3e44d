"""From skin photographs to a leakage-aware, calibrated classification study."""

__version__ = "0.1.0"
