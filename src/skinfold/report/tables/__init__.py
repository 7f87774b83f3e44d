"""Each table of the report, defined once. The page, the CSV and the LaTeX are all written from it."""
