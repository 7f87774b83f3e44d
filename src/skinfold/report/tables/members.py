"""The ensemble's members: their weights, sizes and settings."""

import pandas as pd

from skinfold.report.formats import count, decimal, setting
from skinfold.report.sentences.inputs import input_name
from skinfold.report.tables.table import Cell, Table, emphasised, estimates, interval, model_name
from skinfold.results.names import CV, ENSEMBLE
from skinfold.results.types import Study

_WORTH = ["auc", "f1", "log_loss"]


def choices(study: Study) -> Table:
    of_model = study.choices.groupby("model").get_group
    rows = [[model_name(study, name), *of_model(name).apply(_weight, axis=1)] for name in study.parts]
    ensemble = of_model(ENSEMBLE)
    if len(study.class_names) == 2:
        rows.append([emphasised("The ensemble's threshold"), *ensemble["threshold"].map(decimal, places=2)])
    if len(study.referral_metrics):
        rows.append([emphasised("Referral threshold"), *ensemble["referral_threshold"].map(decimal)])
    headings = ["Weight in the ensemble", *ensemble["fit"].str.replace("-", " ").str.capitalize()]
    return Table("What was chosen on each training set", headings, rows, file="what-each-training-side-chose")


def inputs(study: Study) -> Table:
    """The columns of gains are what adding the other inputs changes, on the same cases."""
    rows = []
    for name, own in study.inputs.groupby("input", sort=False):
        by_metric = own.assign(gain=own["together"] - own["value"]).set_index("metric")
        gains = [interval(by_metric.loc[metric], "gain") for metric in ("auc", "log_loss")]
        rows.append([input_name(study, str(name)), count(own["cases"].iloc[0]), *estimates(own, _WORTH), *gains])
    if rows:
        together = study.of_split(study.metrics, CV).loc[lambda table: table["model"].eq(ENSEMBLE)]
        rows.append([emphasised("All together"), count(len(study.tested(CV))), *estimates(together, _WORTH), "", ""])
    headings = ["Input", study.cases_heading, *_WORTH, "Adding the rest: AUC", "Adding the rest: log loss"]
    return Table("What each input is worth", headings, rows)


def networks(study: Study) -> Table:
    def costs(row: pd.Series) -> list[str]:
        millions = decimal(row["parameters"] / 1e6, 1)
        return [millions, decimal(row["gmacs"], 2), decimal(row["ms_a_view"], 1), count(row["memory_mib"])]

    rows = []
    for _, row in study.networks.iterrows():
        weights = {None: row["timm"], "random": "random"}.get(
            study.recipe.weights.get(study.parts[row["model"]].member), "a local file"
        )
        rows.append([model_name(study, row["model"]), weights, *costs(row)])
    if len(rows) > 1:
        rows.append([emphasised("Together"), "", *costs(study.networks.sum(numeric_only=True))])
    headings = ["Model", "Weights", "Parameters (millions)", "Multiply-accumulates a view (billions)"]
    return Table("The fine-tuned networks", [*headings, "Milliseconds a view", "Memory for one view (MiB)"], rows)


def settings(study: Study) -> Table:
    tuned = study.provenance["fine_tuned"]
    first, *others = tuned.values()
    shown = {"All": first} if all(each == first for each in others) else tuned
    rows = [
        [key, *("searched" if key in _searched(study) else setting(own[key]) for own in shown.values())]
        for key in study.recipe.finetune.model_dump()
    ]
    return Table("Their settings", ["Setting", *shown], rows)


def search(study: Study) -> Table:
    rows = []
    for _, trial in study.trials[study.trials["chosen"].eq(1)].iterrows():
        which = [trial["fit"].removeprefix("fold-"), trial["trial"], "yes" if trial["feasible"] else "no"]
        rows.append([model_name(study, trial["model"]), *which, *map(setting, trial[_searched(study)])])
    return Table("What the search chose", ["Model", "Fold", "Trial", "Feasible", *_searched(study)], rows)


def _weight(chosen: pd.Series) -> Cell:
    """Not every kind of member has epochs."""
    small = []
    if pd.notna(epochs := chosen.get("epochs")):
        small.append(f"{count(epochs)} {'epoch' if epochs == 1 else 'epochs'}")
    if pd.notna(best := chosen.get("best_epoch")):
        small.append(f"best: {count(best)}")
    return Cell(decimal(chosen["weight"], 2), tuple(small))


def _searched(study: Study) -> list[str]:
    return list(study.recipe.search.space) if study.recipe.search.trials else []
