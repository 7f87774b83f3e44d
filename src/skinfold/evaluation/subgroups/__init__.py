"""Results for parts of the data: by a clinical column, and by patient or lesion."""
