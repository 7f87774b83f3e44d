"""A finished model on images from elsewhere: against home, and before and after adapting."""

from collections.abc import Callable

import pandas as pd

from skinfold.report.formats import count, decimal
from skinfold.report.tables.table import Cell, Table, emphasised, estimates, interval
from skinfold.results.names import CV, EXTERNAL, FEW_TO_QUOTE, HOLDOUT, TITLES
from skinfold.results.types import Adaptation, External, Validation

_MEASURES = TITLES | {
    "referral_recall": "Cancers referred",
    "referral_specificity": "Others not referred",
    "unlike": "Unlike the training images",
    "answered": "Answered",
    "coverage": "True class in the prediction set",
}
_TESTS = {
    EXTERNAL: "External, without overlap",
    "with_overlap": "External, with the overlap left in",
    CV: "The run's cross-validation, on these classes",
    HOLDOUT: "The run's holdout, on these classes",
}


def against_the_run(result: Validation) -> Table:
    metrics = ["accuracy", "balanced_accuracy", "f1", "auc", "ece"]
    rows: list[list[Cell | str]] = []
    for test, own in result.contrast.groupby("on", sort=False):
        if test != "with_overlap" or result.classes["overlap"].sum():
            rows.append([emphasised(_TESTS[test], not rows), count(own["images"].iloc[0]), *estimates(own, metrics)])
        if test in (CV, HOLDOUT):
            gaps = own.set_index("metric").loc[metrics, ["gap", "gap_ci_low", "gap_ci_high"]].map(decimal).to_numpy()
            cells = [Cell(gap, () if gap == "undefined" else (f"{low} to {high}",)) for gap, low, high in gaps]
            rows.append(["The run's minus the external", "", *cells])
    return Table("Against the run's own estimate", ["The ensemble", "Images", *metrics], rows)


def run_overlap(result: External) -> Table:
    counts = result.classes.set_index("class")
    rows = counts.query("in_run == 1")[["images", "groups", "overlap"]].map(count).reset_index().to_numpy().tolist()
    if len(outside := counts.query("in_run == 0")):
        images, overlap = outside[["images", "overlap"]].sum().map(count)
        rows.append(["Other labels or none, left out", f"({images})", "", overlap])
    return Table("Overlap with the run", ["Class", "Originals tested", "Groups", "Set aside as overlap"], rows)


def home_and_here(result: Validation) -> Table:
    rows = []
    for _, row in result.shift.query("kind in ('metric', 'sensitivity')").iterrows():
        name = _MEASURES[row["name"]] if row["kind"] == "metric" else f"Sensitivity for {row['name']}"
        heading = Cell(name, ("small",), style="small") if row["groups"] < FEW_TO_QUOTE else name
        rows.append([heading, count(row["groups"]), _known(row["home"], decimal), interval(row, "here")])
    return Table("At home and here", ["Measure", "Groups here", "At home", "Here"], rows)


def populations(result: Validation) -> Table:
    table, share = result.shift.query("kind == 'population'"), "{:.0%}".format
    styles = table["name"].ne(table["name"].shift()).map({True: "next", False: ""})
    rows = [
        [Cell(f"{row.name}: {row.level}", style=style), _known(row.home, share), share(row.here)]
        for row, style in zip(table.itertuples(), styles, strict=True)
    ]
    return Table("The two populations", ["Images with", "At home", "Here"], rows, "tight")


def before_and_after(result: Adaptation) -> Table:
    rows = [[_MEASURES[row["metric"]], *_change(row)] for _, row in result.changes.query("subgroup == ''").iterrows()]
    return Table("Before and after", ["Measure", "Images", "Before", "After", "Change"], rows)


def by_skin_type(result: Adaptation) -> Table:
    changes = result.changes.query("subgroup != ''").sort_values("metric", kind="stable")
    rows = [[_MEASURES[row["metric"]], row["subgroup"], *_change(row)] for _, row in changes.iterrows()]
    return Table(
        "Before and after, by skin type", ["Measure", "Skin type", "Images", "Before", "After", "Change"], rows
    )


def fewer_labels(result: Adaptation) -> Table:
    rows = [
        [count(row.groups), decimal(row.log_loss), decimal(row.accuracy)] for row in result.learning_curve.itertuples()
    ]
    return Table("With fewer labels", ["Groups to adapt on", "log_loss", "accuracy"], rows)


def _change(row: pd.Series) -> list[Cell | str]:
    return [count(row["images"]), decimal(row["before"]), decimal(row["after"]), interval(row, "difference")]


def _known(value: float, written: Callable[[float], str]) -> str:
    return "not known" if pd.isna(value) else written(value)
