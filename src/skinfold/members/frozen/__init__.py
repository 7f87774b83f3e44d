"""A small head on the cached features of a frozen backbone."""
