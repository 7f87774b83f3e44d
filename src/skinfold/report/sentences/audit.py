"""What the audit found, in plain sentences for the report and the terminal."""

from collections.abc import Iterator

import pandas as pd

from skinfold.errors import counted
from skinfold.results.types import Audit, Results


def audit_sentences(result: Audit, named: bool) -> list[str]:
    """Unless `named`, sources go by numbers or --source-names, since their own names are the user's folders."""
    links = [*_links(result), *_crossings(result, source_names(result, named))]
    return [*links, *grouping_sentences(result, named), *_phash(result), *shortcut_sentences(result)]


def _links(result: Audit) -> Iterator[str]:
    kinds, totals = result.pairs["kind"].value_counts(), result.classes[["copies", "conflicts"]].sum()
    by_kind = f" ({', '.join(f'{count:,} {kind}' for kind, count in kinds.items())})" * bool(len(kinds))
    review = result.provenance.get("review", {})
    if any(map(review.get, ("accepted", "rejected", "added"))):
        made = kinds.sum() + review["rejected"] - review["added"]
        yield (
            f"The audit made {counted(made, 'link')} between matching images. "
            f"A review rejected {review['rejected']:,}, "
            f"confirmed {review['accepted']:,} and added {review['added']:,}, which leaves {kinds.sum():,}{by_kind}."
        )
    else:
        yield f"The audit made {counted(kinds.sum(), 'link')} between matching images{by_kind}."
    if totals["copies"]:
        yield f"{counted(totals['copies'], 'file is a copy', 'files are copies')}, and not counted again."
    if conflicts := result.pairs["label_conflict"].sum():
        left_out = f"; {totals['conflicts']:,} copies under two labels were left out" if totals["conflicts"] else ""
        yield f"{counted(conflicts, 'link joins', 'links join')} images with conflicting labels{left_out}."


def _crossings(result: Audit, names: dict[str, str]) -> Iterator[str]:
    for row in result.overlap[result.overlap["related"] > 0].sort_values("related")[-6:].itertuples():
        ours, theirs = names[row.source], names[row.other_source]
        yield f"{row.related:,} of the {row.images:,} images of {ours} have a related image in {theirs}."
    for row in result.own_splits.itertuples():
        yield (
            f"In the data's own split, {row.related:,} of {row.images:,} {row.split} images have a related image in "
            "the training set." + " That split leaks." * bool(row.related)
        )
    for _, links in result.chains.groupby("group"):
        yield (
            f"One group holds {links['group_size'].iloc[0]:,} images, and a single link joins "
            f"{links['joined'].max():,} of them to the rest. Check that link: the review page shows such links first."
        )


def grouping_sentences(result: Audit, named: bool) -> Iterator[str]:
    names, sources = source_names(result, named), result.provenance["sources"]
    without = [names[name] for name, source in sources.items() if not source["grouping"]]
    if count := sum(source.get("without_id", 0) for source in sources.values() if source["grouping"]):
        without.append(counted(count, "other image" if without else "image"))
    if without:
        yield (
            f"There are no patient or lesion ids for {' or '.join(without)}. Without them, photographs of one person "
            "that show different skin cannot be grouped, and may be in both training and test."
        )


def _phash(result: Audit) -> Iterator[str]:
    if result.recipe.audit.phash:
        grouped, crossing = result.phash_pairs[["same_group", "crosses_folds"]].sum()
        published = result.recipe.published and result.recipe.published.phash_pairs
        yield (
            f"Among {result.provenance['distinct_files']:,} distinct files, a perceptual hash (pHash) puts "
            f"{counted(len(result.phash_pairs), 'pair')} within Hamming distance 10: {grouped:,} in one group, and "
            f"{crossing:,} across folds. Similar hashes alone do not make a group, since unrelated skin often has them."
        ) + (f" The published study found {published:,} pairs in its data." if published else "")


def shortcut_sentences(result: Audit, only_telling: bool = False) -> Iterator[str]:
    telling = result.shortcuts.query("ci_low > 0.5 and auc >= 0.6")
    if cues := " and from ".join(f"{row.cue} alone (AUC {row.auc:.2f})" for row in telling.itertuples()):
        yield f"The label can be guessed, better than by chance, from {cues}. A model may rely on that, not the lesion."
    elif len(result.shortcuts) and not only_telling:
        yield (
            "There is no clear sign that source, image size, file type or border colour gives the label away "
            f"(AUC at most {result.shortcuts['auc'].max():.2f})."
        )


def source_names(result: Audit, named: bool) -> dict[str, str]:
    sources = list(result.provenance["sources"])
    titles = sources if named else result.recipe.analysis.source_names
    return dict(zip(sources, titles or [f"source {number}" for number in range(1, len(sources) + 1)], strict=True))


def rejection_counts(rejected: pd.DataFrame) -> list[tuple[str, int]]:
    """Reasons, without any detail after a colon, and how often each applied."""
    return list(rejected["reason"].map(lambda reason: reason.partition(":")[0]).value_counts().items())


def rejection_sentences(result: Results) -> list[str]:
    return [f"Set aside {count:,}: {reason}." for reason, count in rejection_counts(result.rejected)]
