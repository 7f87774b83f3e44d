"""Cross-validation and the final fit: from a cohort and its members to predictions."""
