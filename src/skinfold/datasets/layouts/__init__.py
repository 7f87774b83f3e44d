"""Class folders, and the published datasets that are known by their names or columns."""
