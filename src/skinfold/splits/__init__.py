"""From groups to the holdout, the folds and each fit's training set."""
