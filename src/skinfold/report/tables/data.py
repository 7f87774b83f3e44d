"""The images: how many there are, of whom, and what the leakage audit found in them."""

from skinfold.report.formats import count, decimal
from skinfold.report.sentences.audit import source_names
from skinfold.report.tables.table import Cell, Table, estimates, interval
from skinfold.results.names import LEAST_TO_SHOW, TITLES
from skinfold.results.types import Audit, Scores, Study

_MOST_CLASSES = 8  # as columns


def characteristics(result: Scores, split: str) -> Table:
    classes = result.class_names if len(result.class_names) <= _MOST_CLASSES else []
    described, columns = result.of_split(result.characteristics, split), ["images", *(f"images_{c}" for c in classes)]
    totals, is_new = described.iloc[0], described["column"].ne(described["column"].shift())
    rows = [[Cell("all", style="lead"), *map(count, totals[["groups", *columns]])]]
    for index, row in described[1:].iterrows():
        shares = {name: f"({100 * row[name] / totals[name]:.0f})" if totals[name] else "" for name in columns}
        heading = Cell(f"{row['column']}: {row['subgroup']}", style="next" if is_new[index] else "")
        rows.append([heading, count(row["groups"]), *(Cell(count(row[name]), aside=shares[name]) for name in columns)])
    return Table("Characteristics", [f"{result.cases_heading} (%) with", "Groups", "All", *classes], rows, "tight")


def images_and_groups(result: Audit) -> Table:
    classes, rows = result.classes, []
    # An audit takes labels as they come, and one that few patients have may be a name or a note.
    is_shown = classes["groups"].ge(LEAST_TO_SHOW) | classes["class"].eq("") | isinstance(result, Study)
    totals = classes.groupby(classes["class"].where(is_shown, "rarer labels"), sort=False).sum(numeric_only=True)
    for row in totals.itertuples():
        per_group = decimal(row.images / row.groups if row.groups else None, 1)
        others = map(count, (row.copies, row.augmented, row.conflicts))
        rows.append([row.Index or "(no label)", count(row.images), count(row.groups), per_group, *others])
    headings = ["Class", "Originals", "Groups", "Originals per group", "Copies", "Augmented"]
    return Table("Images and independent groups", [*headings, "Left out for label conflict"], rows)


def source_overlap(result: Audit) -> Table:
    names, overlap = source_names(result, named=False), result.overlap.query("images > 0")
    rows = [
        [names[row.source], count(row.images), names[row.other_source], *_share(row.related, row.images)]
        for row in overlap.itertuples()
    ]
    return Table("Overlap between sources", ["Images of", "Number", "In a group with", "Number", "Share"], rows)


def own_split(result: Audit) -> Table:
    rows = [[row.split, count(row.images), *_share(row.related, row.images)] for row in result.own_splits.itertuples()]
    return Table("The data's own split", ["Set", "Images", "With a relative in the training set", "Share"], rows)


def shortcuts(result: Audit) -> Table:
    scores = result.shortcuts.set_index("cue").map(decimal)
    rows = [[f"{row.Index} alone", row.auc, f"{row.ci_low}–{row.ci_high}"] for row in scores.itertuples()]
    return Table("Shortcuts", ["The label, guessed from", "auc", "95% interval"], rows)


def naive_split(study: Study) -> Table:
    rows = []
    for row in study.naive.set_index("metric").reindex(["auc", "accuracy", "f1"]).dropna(how="all").itertuples():
        gain = [f"{row.naive - row.honest:+.3f}", f"{row.gain_ci_low:+.3f} to {row.gain_ci_high:+.3f}"]
        rows.append([TITLES[row.Index], Cell(decimal(row.honest), style="clear"), decimal(row.naive), *gain])
    headings = ["The ensemble's", "Split by group (reported)", "Split by image (naive)", "Difference", "95% interval"]
    return Table("What leakage would have cost", headings, rows)


def revised_labels(study: Study) -> Table:
    metrics, by_labels = list(study.revised_labels["metric"].unique()), study.revised_labels.groupby("labels")
    rows = [[f"The {name} labels", count(own["cases"].iloc[0]), *estimates(own, metrics)] for name, own in by_labels]
    return Table("Before and after the review of labels", ["Scored on", study.cases_heading, *metrics], rows)


def institutions(study: Study) -> Table:
    rows = [
        [row["institution"], count(row["images"]), count(row["groups"]), interval(row, "auc"), decimal(row["cv_auc"])]
        for _, row in study.institutions.query("institution != ''").iterrows()
    ]
    headings = ["Institution", study.cases_heading, "Groups", "AUC when left out", "AUC in cross-validation"]
    return Table("Each institution left out", headings, rows)


def _share(part: int, whole: int) -> tuple[str, str]:
    return count(part), f"{100 * part / whole:.1f}%"
