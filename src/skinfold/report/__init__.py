"""Sentences, figures, pages and files for the paper. It reads results only."""
