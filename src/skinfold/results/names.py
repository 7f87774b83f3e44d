"""The names and constants that the result tables share."""

ENSEMBLE, MAJORITY, BASELINE = "ensemble", "majority", "baseline"
ADAPTED, ORIGINAL_MODEL = "adapted", "original"
CV, HOLDOUT, EXTERNAL = "cv", "holdout", "external"
REPORTED, MOST_LIKELY, UNCALIBRATED, ONE_VIEW = "reported", "most_likely", "uncalibrated", "one_view"
POOLED, MALIGNANT = "all", "any cancer"  # in place of a fold, and of a class
FEW_GROUPS = 30
FEW_TO_QUOTE = 10  # groups; a class with fewer is kept out of the headlines
LEAST_TO_SHOW = 5  # groups; a value that fewer share may be a name, an id or a note
MARGIN = 0.05  # what a sensitivity should be known to
MOST_SUSPECTS = 200  # labels in doubt that the review page shows
PROVENANCE = "provenance.json"
SYNTHETIC = "Synthetic demo: the images are drawn, not photographed, and the results say nothing about real skin."

TITLES = {
    "auc": "AUC",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "recall": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "f1": "F1",
    "average_precision": "Average precision",
    "ece": "ECE",
    "brier": "Brier score",
    "log_loss": "Log loss",
}


def split_title(split: str) -> str:
    return {CV: "Cross-validation", HOLDOUT: "Holdout", EXTERNAL: "External test"}.get(split, split.capitalize())
