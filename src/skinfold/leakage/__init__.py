"""Links between images, the groups that they make, and splits that keep groups whole."""
