"""The public API: a module for each verb, to be read from top to bottom."""
