"""Reading tables as people save them, and joining them into one row for each image."""
