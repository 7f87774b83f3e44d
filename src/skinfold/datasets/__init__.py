"""Folders, tables and known layouts, read into one manifest."""
