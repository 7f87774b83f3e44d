"""Recipes, the run folder, jobs, and the pipeline that joins the other packages."""
