"""Telling the user how their data was understood."""

from pathlib import Path

from skinfold.datasets.manifest import Manifest
from skinfold.errors import counted
from skinfold.report.audit_sentences import rejection_counts
from skinfold.study import findings
from skinfold.study.cohort import Cohort


def describe_sources(manifest: Manifest) -> list[str]:
    lines = []
    for name, source in manifest.sources.items():
        ids = f"grouped by {source.grouping}" if source.grouping else "no patient or lesion ids"
        lines.append(f"{name}: {counted(len(source.entries), 'image')}; {source.layout}; {ids}.")
    return lines


def describe_cohort(cohort: Cohort) -> list[str]:
    classes = findings.class_table(cohort).replace({"class": {"": "(no label)"}})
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
    if len(cohort.holdout):
        lines.append(f"{counted(len(cohort.holdout), 'original is', 'originals are')} held out of the folds.")
    if len(cohort.classes) == 2:
        lines.append(f'The positive class is "{cohort.classes[1]}".')
    lines += cohort.manifest.notes
    lines += [f"Set aside {count:,}: {reason}." for reason, count in rejection_counts(findings.rejected_table(cohort))]
    for group, links in findings.chain_table(cohort).groupby("group"):
        lines.append(f"Group {group} holds {links['group_size'].iloc[0]:,} images. The links that joined most of it:")
        lines += [
            f"  {Path(link.path_a).name} - {Path(link.path_b).name} (joins {link.joined:,}; score {link.score:.2f})"
            for link in links.itertuples()
        ]
    return lines
