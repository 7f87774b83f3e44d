"""The findings in plain sentences, for the report and the terminal."""

import pandas as pd

from skinfold.errors import counted
from skinfold.report.results import ENSEMBLE, HOLDOUT, MAJORITY, SYNTHETIC, Audit, Results, Scored, Study

_FEW_GROUPS = 30


def answer_sentences(result: Scored, where: str) -> list[str]:
    """How good the ensemble is. `where` begins the first sentence."""
    classes, tested = result.class_names, result.of_split(result.predictions)
    tested = tested[tested["model"].eq(ENSEMBLE)]
    auc, accuracy, majority = result.metric("auc"), result.metric("accuracy"), result.metric("accuracy", MAJORITY)
    recall = result.of_split(result.class_metrics)
    recall = (
        recall[recall["model"].eq(ENSEMBLE) & recall["metric"].eq("recall")].set_index("class").dropna(subset="value")
    )
    best, worst, lead = recall["value"].idxmax(), recall["value"].idxmin(), "95% interval "
    if len(recall) == 1:
        found = f'recognised {percent(recall.loc[best], lead)} of the "{best}" images, the only class here'
    elif len(classes) == 2:
        found = (
            f'found {percent(result.metric("recall"), lead)} of the "{classes[1]}" images and correctly '
            f"cleared {percent(result.metric('specificity'))} of the rest"
        )
    else:
        found = (
            f'found {percent(recall.loc[best], lead)} of the "{best}" images, its best class, and '
            f'{percent(recall.loc[worst])} of "{worst}", its worst. Its macro F1 was {_decimal(result.metric("f1"))}'
        )
    macro, commonest = "macro " * (len(classes) > 2), tested["label"].value_counts().idxmax()
    ranking = (
        f"Its {macro}AUC was {_decimal(auc)}, where 0.5 is chance. It was right on {percent(accuracy)} of the "
        f'images; always answering "{commonest}" is right on {majority["value"]:.1%}.'
    )
    return [
        *["These data do not show that the model does better than chance."] * bool(auc["ci_low"] <= 0.5),
        f"{where}, the ensemble {found}.",
        *[ranking] * (len(recall) > 1),
        *_referral_sentences(result),
        f"Its stated probabilities were {100 * result.metric('ece')['value']:.1f} percentage points from the observed "
        "rates, on average (ECE).",
        f"This rests on {counted(len(tested), 'image')} in {counted(tested['group'].nunique(), 'independent group')}.",
    ]


def study_sentences(study: Study) -> list[str]:
    *sentences, rests = answer_sentences(study, "On photographs from groups that it never trained on")
    sentences.append(
        f"{rests[:-1]}, tested in {study.provenance['recipe']['folds']} folds. Photographs from another clinic or "
        "camera may score lower."
    )
    if len(held := study.of_split(study.predictions, HOLDOUT)):
        accuracy, f1 = (study.metric(name, split=HOLDOUT) for name in ("accuracy", "f1"))
        sentences.append(
            f"The final model, tested once on a holdout of {counted(held['path'].nunique(), 'other image')}, was right "
            f"on {percent(accuracy)}, with {'macro ' * (len(study.class_names) > 2)}F1 {_decimal(f1)}."
        )
    return sentences + _naive_sentences(study)


def _referral_sentences(result: Scored) -> list[str]:
    rows = result.of_split(result.referral_metrics)
    cancers = ", ".join(filter(None, rows["class"].unique()))
    rows = rows[rows["class"].eq("")].dropna(subset="value").set_index(["rule", "metric"])
    if ("referral", "recall") not in rows.index:
        return []
    benign = ("referral", "specificity") in rows.index
    return [
        f"Referring by its risk of malignancy caught {percent(rows.loc['referral', 'recall'])} of the cancers"
        f" ({cancers})"
        + (f" and spared {percent(rows.loc['referral', 'specificity'])} of the other lesions" if benign else "")
        + f". Going by the predicted class caught {rows['value']['predicted_class', 'recall']:.1%}."
    ]


def cautions(result: Results) -> list[str]:
    """What a reader must know before trusting any number."""
    recipe, sentences = result.provenance["recipe"], []
    if result.is_synthetic:
        sentences.append(SYNTHETIC)
    if not recipe["audit"]["content"]:
        sentences.append("The content audit was switched off, so edited copies may lie on both sides of a split.")
    if isinstance(result, Scored):
        if random := [name for name, file in recipe["weights"].items() if file == "random"]:
            sentences.append(f"Random weights were asked for in place of pretrained ones: {', '.join(random)}.")
        tested = result.classes[result.classes["class"].isin(result.class_names) & result.classes["groups"].gt(0)]
        thinnest = tested.loc[tested["groups"].idxmin()]
        if thinnest["groups"] < _FEW_GROUPS:
            sentences.append(
                f'"{thinnest["class"]}" has only {counted(thinnest["groups"], "group")}, so its figures are rough, '
                "and intervals on so few groups tend to be too narrow."
            )
    return sentences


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
    if without := [names[name] for name, source in result.provenance["sources"].items() if not source["grouping"]]:
        sentences.append(
            f"There are no patient or lesion ids for {' or '.join(without)}. Photographs of one person that share no "
            "visible skin cannot be grouped there."
        )
    return sentences + _phash_sentences(result) + _shortcut_sentences(result)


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


def _shortcut_sentences(result: Audit) -> list[str]:
    if result.shortcuts.empty:
        return []
    telling = result.shortcuts[(result.shortcuts["ci_low"] > 0.5) & (result.shortcuts["auc"] >= 0.6)]
    if telling.empty:
        return [
            "There is no clear sign that source, image size, file type or border colour gives the label away "
            f"(AUC at most {result.shortcuts['auc'].max():.2f})."
        ]
    cues = " and from ".join(f"{row.cue} alone (AUC {row.auc:.2f})" for row in telling.itertuples())
    return [f"The label can be guessed, better than by chance, from {cues}. A model may lean on that, not the lesion."]


def _naive_sentences(study: Study) -> list[str]:
    if study.provenance["fine_tuned"]:
        return []
    if study.naive.empty:
        return ["No two images share a group, so a naive split by image would have been no different."]
    auc, accuracy = (study.naive.set_index("metric").loc[name] for name in ("auc", "accuracy"))
    is_inflated = max(auc["gain_ci_low"], accuracy["gain_ci_low"]) > 0
    return [
        f"A naive split by image would have claimed an AUC of {auc['naive']:.3f} in place of {auc['honest']:.3f}, "
        f"and an accuracy of {accuracy['naive']:.1%} in place of {accuracy['honest']:.1%}. "
        + ("That gain is leakage." if is_inflated else "Here that is no clear gain.")
    ]


def summary(study: Study) -> list[str]:
    """The terminal's account of a finished study."""
    return [
        *audit_sentences(study, named=True),
        "",
        *metric_lines(study),
        "",
        *cautions(study),
        *study_sentences(study),
    ]


def metric_lines(result: Scored) -> list[str]:
    metrics = result.of_split(result.metrics)
    table = metrics.pivot(index="model", columns="metric", values="value")
    shown = {"auc": "AUC", "f1": "F1", "accuracy": "accuracy", "ece": "ECE"}
    width = table.index.str.len().max()
    lines = [" " * (width + 2) + "".join(f"{title:>10}" for title in shown.values())]
    for model in metrics["model"].unique():
        cells = ("undefined" if pd.isna(value) else f"{value:.3f}" for value in table.loc[model, list(shown)])
        lines.append(f"  {model:<{width}}" + "".join(f"{cell:>10}" for cell in cells))
    return lines


def source_names(result: Audit, named: bool) -> dict[str, str]:
    return {name: name if named else f"source {n}" for n, name in enumerate(result.provenance["sources"], 1)}


def rejection_counts(rejected: pd.DataFrame) -> list[tuple[str, int]]:
    """Reasons, without any detail after a colon, and how often each applied."""
    return list(rejected["reason"].map(lambda reason: reason.partition(":")[0]).value_counts().items())


def percent(estimate: pd.Series, lead: str = "") -> str:
    return f"{estimate['value']:.1%} ({lead}{100 * estimate['ci_low']:.1f} to {100 * estimate['ci_high']:.1f})"


def _decimal(estimate: pd.Series) -> str:
    return f"{estimate['value']:.3f} ({estimate['ci_low']:.3f} to {estimate['ci_high']:.3f})"
