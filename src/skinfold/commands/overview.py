"""Telling the user how their data was understood."""

from collections import Counter
from pathlib import Path

import pandas as pd

from skinfold.datasets.manifest import Manifest
from skinfold.datasets.source import Entry, Source
from skinfold.datasets.tables.values import as_numbers, is_numeric
from skinfold.errors import counted, quoted
from skinfold.evaluation.audit import chain_table, class_table, rejected_table
from skinfold.report.sentences.audit import rejection_counts
from skinfold.splits.cohort import Cohort


def describe_sources(manifest: Manifest) -> list[str]:
    lines = []
    for name, source in manifest.sources.items():
        lines.append(f"{name}: {counted(len(source.entries), 'image')}; {source.layout}; {_ids_of(source)}.")
        lines += [f"  {line}" for line in source.reading]
        lines += _examples(source, manifest.images[manifest.images["source"].eq(name)])
    return lines


def _ids_of(source: Source) -> str:
    if not source.grouping:
        return "no patient or lesion ids"
    ids = {(each.kind, each.key) for entry in source.entries for each in entry.ids}
    kinds = Counter(kind for kind, _ in ids)
    counts = [counted(kinds[kind], kind) for kind in ("patient", "lesion") if kinds[kind]]
    counts += [f"{counted(source.without_id, 'image')} with no id"] * bool(source.without_id)
    return f"grouped by {source.grouping}" + f" ({', '.join(counts)})" * bool(counts)


def _examples(source: Source, images: pd.DataFrame) -> list[str]:
    """Three rows as they were read, of different labels where there are as many."""
    images = images[~images["augmented"]]
    chosen = pd.concat([images.drop_duplicates("given_label"), images[:3]]).drop_duplicates("path")[:3]
    entries = {str(entry.path): entry for entry in source.entries}
    rows = [("For example", "label", "id")]
    for each in chosen.itertuples():
        label = each.given_label + f" as {each.label}" * (each.label != each.given_label)
        ids = ", ".join(_as_written(one.value, entries[each.path]) for one in entries[each.path].group_ids)
        rows.append((Path(each.path).name, label or "(none)", ids or "(none)"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [f"    {name:<{widths[0]}}  {label:<{widths[1]}}  {ids}" for name, label, ids in rows] * (len(rows) > 1)


def _as_written(value: str, entry: Entry) -> str:
    return next((text for text in [*entry.columns.values(), *entry.path.parts] if text.casefold() == value), value)


def describe_cohort(cohort: Cohort) -> list[str]:
    classes = class_table(cohort).replace({"class": {"": "(no label)"}})
    classes = classes.loc[:, classes.ne(0).any()]
    width = max(5, classes["class"].str.len().max())
    rows = [classes.columns, *([name, *(f"{n:,}" for n in numbers)] for name, *numbers in classes.to_numpy())]
    lines = ["", *(f"  {name:<{width}}" + "".join(f"{cell:>11}" for cell in cells) for name, *cells in rows), ""]

    sizes = cohort.originals["group"].value_counts()
    if len(sizes):
        lines.append(
            f"{counted(sizes.sum(), 'original')} in {counted(len(sizes), 'independent group')}; "
            f"the largest has {sizes.max():,}."
        )
    lines += describe_cases(cohort.cases, cohort)
    if len(cohort.holdout):
        noun = cohort.spec.unit.replace("image", "original")
        lines.append(f"{counted(len(cohort.holdout), f'{noun} is', f'{noun}s are')} held out of the folds.")
    if len(cohort.classes) == 2:
        lines.append(f'The positive class is "{cohort.classes[1]}".')
    elif len(cohort.classes) > 2:
        lines.append(f"There are {len(cohort.classes):,} classes.")
    lines += cohort.manifest.notes
    lines += [f"Set aside {count:,}: {reason}." for reason, count in rejection_counts(rejected_table(cohort))]
    for group, links in chain_table(cohort).groupby("group"):
        lines.append(f"Group {group} holds {links['group_size'].iloc[0]:,} images. The links that joined most of it:")
        lines += [
            f"  {Path(link.path_a).name} - {Path(link.path_b).name} (joins {link.joined:,}; score {link.score:.2f})"
            for link in links.itertuples()
        ]
    return lines


def describe_cases(cases: pd.DataFrame, cohort: Cohort) -> list[str]:
    spec, lines = cohort.spec, []
    photographs = cases if spec.is_one_image else cohort.photographs(cases)
    if spec.unit != "image":
        having = [
            f'{photographs["row"][photographs["kind"].eq(kind)].nunique():,} have "{kind}"' for kind in spec.kinds
        ]
        lines.append(
            f"Each case is a {spec.unit}, and there are {len(cases):,}{'; ' * bool(having)}{', '.join(having)}."
        )
    for name in spec.columns:
        values = pd.Series([row[name] for row in photographs["inputs"]], dtype=str)
        given, blank = values[values.ne("")], counted(values.eq("").sum(), "photograph")
        numbers = as_numbers(given)
        held = quoted(given.value_counts().index, 4)
        held = f"{numbers.min():g} to {numbers.max():g}" if is_numeric(given) else held
        odd = f"; not numbers, and so not used: {quoted(set(given[numbers.isna()]), 3)}" * bool(
            is_numeric(given) and numbers.isna().any()
        )
        lines.append(f'The input "{name}": {held or "nothing"}; blank for {blank}{odd}.')
    return lines


def suggest_unit(cohort: Cohort) -> list[str]:
    """Where many lesions, or else many patients, have several photographs."""
    for unit in ("lesion", "patient") if cohort.spec.unit == "image" else ():
        ids = cohort.originals["ids"].explode().dropna().astype(str)
        sizes = ids[ids.str.contains(f"\n{unit}\n", regex=False)].value_counts()
        if sizes[sizes > 1].sum() > len(cohort.originals) / 4:
            return [f"{(sizes > 1).sum():,} {unit}s have several photographs. For one answer each, add --unit {unit}."]
    return []
