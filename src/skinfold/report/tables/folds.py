"""What each fold of a study scored, and the same beside a published study."""

import pandas as pd

from skinfold.recipe.settings import architecture
from skinfold.report.formats import decimal
from skinfold.report.sentences.performance import LEVEL, unscored_folds
from skinfold.report.tables.table import Cell, Table, emphasised, model_name
from skinfold.results.names import CV, ENSEMBLE, MOST_LIKELY, ONE_VIEW, POOLED, REPORTED, UNCALIBRATED
from skinfold.results.types import Study

_TESTS = {"mcnemar": "McNemar", "permutation_f1": "Permutation of F1", "wilcoxon": "Wilcoxon", "delong": "DeLong"}


def finishing_steps(study: Study) -> Table:
    plain_f1 = "F1 at threshold 0.5" if len(study.class_names) == 2 else "F1 of the most likely class"
    columns = {"ECE before calibration": (UNCALIBRATED, "ece"), "ECE after": (REPORTED, "ece")}
    columns |= {plain_f1: (MOST_LIKELY, "f1"), "F1 as reported": (REPORTED, "f1")}
    if study.fold_metrics["variant"].eq(ONE_VIEW).any():
        columns |= {"F1 from one view": (ONE_VIEW, "f1"), "AUC from one view": (ONE_VIEW, "auc")}
        columns |= {"AUC as reported": (REPORTED, "auc")}
    return _over_folds("What each finishing step changed", study, columns, places=3)


def confusion_counts(study: Study) -> Table:
    counts = {"tp": "True positives", "fp": "False positives", "tn": "True negatives", "fn": "False negatives"}
    return _over_folds("Images in a test fold", study, {title: (REPORTED, name) for name, title in counts.items()}, 1)


def targets(study: Study) -> Table:
    rows = []
    for _, fold in _with_choices(study, REPORTED).groupby("model").get_group(ENSEMBLE).iterrows():
        is_held = {name: fold[name] >= getattr(study.recipe.targets, name) for name in ("precision", "recall")}
        tested = [Cell(decimal(fold[name]), ("held" if held else "missed",)) for name, held in is_held.items()]
        rows.append([fold["fold"], decimal(fold["threshold"]), fold["targets_met"], *tested])
    headings = ["Fold", "Threshold", "Targets met on validation", "Test precision", "Test sensitivity"]
    return Table("The ensemble's threshold, and whether its targets held", headings, rows)


def training_accuracy(study: Study) -> Table:
    def spreads(fits: pd.DataFrame) -> list[str]:
        by_fold = fits.groupby("fit")[["train_accuracy", "accuracy"]].mean()
        return [f"{decimal(values.mean())} ± {decimal(values.std())}" for _, values in by_fold.items()]

    rows, networks = [], _with_choices(study, MOST_LIKELY).merge(study.networks[["model", "family"]])
    for family, fits in networks.groupby("family", sort=False):
        if family:
            rows.append([emphasised(family), *spreads(fits)])
        rows += [[model, *spreads(own)] for model, own in fits.groupby("model", sort=False)]
    return Table("Accuracy on training and test images", ["Model", "Training images", "Test fold"], rows)


def paired_tests(study: Study) -> Table:
    """In how many folds each test told a pair apart. Two members that never differed are left out."""
    rows, by_fold = [], study.comparisons[study.comparisons["fold"].ne(POOLED)]
    for pair, tests in by_fold.groupby(["model_a", "model_b"], sort=False):
        differing = tests.dropna(subset="p")["p_adjusted"].lt(LEVEL).groupby(tests["test"]).sum()
        if differing.any() or ENSEMBLE in pair:
            rows.append([" and ".join(pair), *(differing.get(test, "undefined") for test in _TESTS)])
    caption = "The published paired tests" + (", for every pair" if len(rows) > 12 else "")
    return Table(caption, ["Models", *_TESTS.values()], rows)


def beside_published(study: Study, published: dict[str, dict[str, float]]) -> Table:
    possible, rows = ["auc", "accuracy", "recall", "specificity", "precision", "f1", "ece"], []
    metrics = [name for name in possible if name in published[ENSEMBLE]]
    for model in [ENSEMBLE, *study.parts]:
        if theirs := published.get(model) or published.get(architecture(model)):
            ours = {name: decimal(study.metric(name, model, CV)["fold_mean"]) for name in metrics}
            cells = [Cell(ours[name], (decimal(theirs[name]) if name in theirs else "not given",)) for name in metrics]
            rows.append([model_name(study, model), *cells])
    return Table("Beside the published study", ["Model", *metrics], rows)


def _with_choices(study: Study, variant: str) -> pd.DataFrame:
    """Each model's scores in each fold, with what that fold chose for it."""
    scores = study.fold_metrics[study.fold_metrics["variant"].eq(variant)]
    return study.choices.merge(scores.assign(fit="fold-" + scores["fold"].astype(str)), on=["fit", "model"])


def _over_folds(caption: str, study: Study, columns: dict[str, tuple[str, str]], places: int) -> Table:
    """Mean and SD by model. `columns` gives each heading's variant and metric."""
    is_small = study.fold_metrics["fold"].isin(unscored_folds(study, CV))
    scores = (study.fold_metrics if is_small.all() else study.fold_metrics[~is_small]).groupby(["variant", "model"])
    means, sds = (each.map(decimal, places=places) for each in (scores.mean(), scores.std()))
    rows = []
    for model in [ENSEMBLE, *study.parts]:
        keys = [((variant, model), metric) for variant, metric in columns.values()]
        rows.append([model_name(study, model), *(Cell(means.at[key], (f"± {sds.at[key]}",)) for key in keys)])
    return Table(caption, ["Model", *columns], rows)
