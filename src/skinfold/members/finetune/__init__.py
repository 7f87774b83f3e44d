"""A whole backbone, fine-tuned."""
