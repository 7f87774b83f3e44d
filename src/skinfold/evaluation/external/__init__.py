"""A finished model on images from elsewhere: its scores, why they differ from home, and what adapting changed."""
