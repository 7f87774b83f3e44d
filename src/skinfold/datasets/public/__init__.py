"""The catalogue of public datasets, their downloads, and the published studies' merges."""
