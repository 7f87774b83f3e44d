"""How well the models tell the classes apart: overall, against comparators, and in parts of the data."""

from skinfold.report.formats import count, decimal, p_value
from skinfold.report.sentences.performance import LEVEL
from skinfold.report.tables.table import Cell, Table, emphasised, estimates, interval, model_name
from skinfold.results.names import FEW_GROUPS, MAJORITY, POOLED, TITLES
from skinfold.results.types import Scores


def main_results(result: Scores, split: str) -> Table:
    metrics = ["auc", "accuracy", "recall", "specificity", "precision", "f1", "ece"]
    return _by_model("Main results", result, split, metrics)


def more_metrics(result: Scores, split: str) -> Table:
    return _by_model("More metrics", result, split, ["balanced_accuracy", "average_precision", "brier", "log_loss"])


def paired_comparisons(result: Scores, split: str) -> Table:
    pairs = result.of_split(result.comparisons, split)
    rows = {model: [model_name(result, model)] for model in _others_by_auc(result)}
    for _, pair in pairs[pairs["fold"].eq(POOLED) & pairs["model_a"].eq(result.lead)].iterrows():
        p = Cell(p_value(pair["p_adjusted"]), style="clear" if pair["p_adjusted"] < LEVEL else "")
        rows[pair["model_b"]] += [interval(pair, "statistic"), p]
    headings = [f"{result.lead} minus", "auc", "p", "f1", "p", "accuracy", "p"]
    return Table("Paired comparisons", headings, [row for row in rows.values() if len(row) > 1])


def recorded_diagnoses(result: Scores, split: str) -> Table:
    rows = []
    for _, row in result.of_split(result.rivals, split).iterrows():
        compared = [decimal(row["model"]), interval(row), interval(row, "difference"), p_value(row["p"])]
        rows.append([row["rival"], TITLES[row["metric"]], count(row["images"]), count(row["groups"]), *compared])
    headings = [
        "Column",
        "Metric",
        result.cases_heading,
        "Groups",
        result.lead.capitalize(),
        "Recorded",
        "Difference",
        "p",
    ]
    return Table("Against a recorded diagnosis", headings, rows)


def by_class(result: Scores, split: str) -> Table:
    if len(result.class_names) == 2:  # the main results already are by class
        return Table("By class", [], [])
    metrics = ["recall", "specificity", "precision", "f1", "auc"]
    weighted = ["accuracy", "", "weighted_precision", "weighted_f1", ""]
    of_class = result.of_split(result.class_metrics, split).groupby(["model", "class"]).get_group
    support = result.tested(split).groupby("label")["group"].agg(["size", "nunique"]).map(count)
    rows = [
        [name, *support.loc[name], *estimates(of_class((result.lead, name)), metrics)]
        for name in result.class_names
        if name in support.index
    ]
    overall = result.of_split(result.metrics, split).groupby("model").get_group(result.lead)
    rows.append([emphasised("Macro average"), "", "", *estimates(overall, metrics)])
    rows.append([emphasised("Weighted by images"), "", "", *estimates(overall, weighted)])
    return Table("By class", ["Class", result.cases_heading, "Groups", *metrics], rows)


def by_unit(result: Scores, split: str) -> Table:
    metrics, units = _brief_metrics(result), result.of_split(result.units, split).groupby("unit")
    rows = [[unit, count(own["cases"].iloc[0]), *estimates(own, metrics)] for unit, own in units]
    if rows:
        by_image = [interval(result.metric(name, split=split)) for name in metrics]
        rows.insert(0, ["image", count(len(result.tested(split))), *by_image])
    return Table("By image and by patient or lesion", ["One answer for each", "Answers", *metrics], rows)


def by_original_class(result: Scores, split: str) -> Table:
    rows = []
    for _, row in result.of_split(result.original_classes, split).sort_values("specificity", kind="stable").iterrows():
        name = Cell(row["class"], ("small",) if row["groups"] < FEW_GROUPS else ())
        rows.append([name, count(row["images"]), count(row["groups"]), interval(row, "specificity")])
    return Table(
        "Specificity against each original class", ["Labelled", result.cases_heading, "Groups", "specificity"], rows
    )


def by_subgroup(result: Scores, split: str) -> Table:
    metrics, rows = _brief_metrics(result), []
    subgroups = result.of_split(result.subgroups, split).groupby(["column", "subgroup", "images", "groups"], sort=False)
    for (column, value, images, groups), own in subgroups:
        name = f"{column}: {value}"
        heading = Cell(name, ("small",), style="small") if own["small"].any() else name
        rows.append([heading, count(images), count(groups), *estimates(own, metrics)])
    return Table("Results by subgroup", ["Subgroup", result.cases_heading, "Groups", *metrics], rows)


def _by_model(caption: str, result: Scores, split: str, metrics: list[str]) -> Table:
    of_model = result.of_split(result.metrics, split).groupby("model").get_group
    models = [result.lead, *_others_by_auc(result), MAJORITY]
    rows = [[model_name(result, model), *estimates(of_model(model), metrics, with_folds=True)] for model in models]
    return Table(caption, ["Model", *metrics], rows)


def _others_by_auc(result: Scores) -> list[str]:
    auc = result.of_split(result.metrics).query("metric == 'auc'").set_index("model")["value"]
    return list(auc.drop([result.lead, MAJORITY]).sort_values(ascending=False, kind="stable").index)


def _brief_metrics(result: Scores) -> list[str]:
    return ["auc", "accuracy", "recall", *(["specificity", "precision"] if len(result.class_names) == 2 else []), "f1"]
