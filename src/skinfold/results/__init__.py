"""The output folder: its typed tables and provenance, its formats and their migrations."""
