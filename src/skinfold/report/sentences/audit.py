"""What the audit found, in plain sentences for the report and the terminal."""

import pandas as pd

from skinfold.errors import counted
from skinfold.results.types import Audit, Results


def audit_sentences(result: Audit, named: bool) -> list[str]:
    """What the audit found. Unless `named`, sources go by numbers, since their names are the user's."""
    names, sentences = source_names(result, named), _link_sentences(result)
    for row in result.overlap[result.overlap["related"] > 0].sort_values("related")[-6:].itertuples():
        ours, theirs = names[row.source], names[row.other_source]
        sentences.append(f"{row.related:,} of the {row.images:,} images of {ours} have a relative in {theirs}.")
    for row in result.own_splits.itertuples():
        sentences.append(
            f"In the data's own split, {row.related:,} of {row.images:,} {row.split} images have a relative in the "
            "training set." + " That split leaks." * bool(row.related)
        )
    for _, links in result.chains.groupby("group"):
        sentences.append(
            f"One group holds {links['group_size'].iloc[0]:,} images, and a single link joins "
            f"{links['joined'].max():,} of them to the rest. The review page shows such links first."
        )
    return sentences + grouping_sentences(result, named) + _phash_sentences(result) + shortcut_sentences(result)


def grouping_sentences(result: Audit, named: bool) -> list[str]:
    names = source_names(result, named)
    without = [names[name] for name, source in result.provenance["sources"].items() if not source["grouping"]]
    count = sum(source.get("without_id", 0) for source in result.provenance["sources"].values() if source["grouping"])
    without += [counted(count, "other image" if without else "image")] * bool(count)
    return [
        f"There are no patient or lesion ids for {' or '.join(without)}. Photographs of one person that share no "
        "visible skin cannot be grouped there."
    ] * bool(without)


def _phash_sentences(result: Audit) -> list[str]:
    recipe, pairs = result.provenance["recipe"], result.phash_pairs
    if not recipe["audit"]["phash"]:
        return []
    files, (grouped, crossing) = result.provenance["distinct_files"], pairs[["same_group", "crosses_folds"]].sum()
    sentence = (
        f"Among {files:,} distinct files, pHash puts {counted(len(pairs), 'pair')} within Hamming distance 10: "
        f"{grouped:,} in one group, and {crossing:,} across folds. A near hash alone makes no group, since unrelated "
        "skin often has one."
    )
    if published := (recipe["published"] or {}).get("phash_pairs"):
        sentence += f" The published study found {published:,} pairs in its data."
    return [sentence]


def _link_sentences(result: Audit) -> list[str]:
    kinds, totals = result.pairs["kind"].value_counts(), result.classes[["copies", "conflicts"]].sum()
    by_kind = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
    sentences = [
        f"The audit made {counted(kinds.sum(), 'link')} between images" + (f" ({by_kind})." if by_kind else ".")
    ]
    if totals["copies"]:
        sentences[0] += f" {counted(totals['copies'], 'file is a copy', 'files are copies')}, and not counted again."
    if conflicts := result.pairs["label_conflict"].sum():
        sentences.append(
            f"{counted(conflicts, 'link joins', 'links join')} images with conflicting labels"
            + (f"; {totals['conflicts']:,} copies under two labels were left out." if totals["conflicts"] else ".")
        )
    return sentences


def shortcut_sentences(result: Audit, only_telling: bool = False) -> list[str]:
    if result.shortcuts.empty:
        return []
    telling = result.shortcuts[(result.shortcuts["ci_low"] > 0.5) & (result.shortcuts["auc"] >= 0.6)]
    if telling.empty:
        return [
            "There is no clear sign that source, image size, file type or border colour gives the label away "
            f"(AUC at most {result.shortcuts['auc'].max():.2f})."
        ] * (not only_telling)
    cues = " and from ".join(f"{row.cue} alone (AUC {row.auc:.2f})" for row in telling.itertuples())
    return [f"The label can be guessed, better than by chance, from {cues}. A model may lean on that, not the lesion."]


def source_names(result: Audit, named: bool) -> dict[str, str]:
    return {name: name if named else f"source {n}" for n, name in enumerate(result.provenance["sources"], 1)}


def rejection_counts(rejected: pd.DataFrame) -> list[tuple[str, int]]:
    """Reasons, without any detail after a colon, and how often each applied."""
    return list(rejected["reason"].map(lambda reason: reason.partition(":")[0]).value_counts().items())


def rejection_sentences(result: Results) -> list[str]:
    return [f"Set aside {count:,}: {reason}." for reason, count in rejection_counts(result.rejected)]
