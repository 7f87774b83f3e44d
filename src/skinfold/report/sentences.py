"""The scores in plain sentences, for the report and the terminal."""

import pandas as pd

from skinfold.errors import counted
from skinfold.report.audit_sentences import audit_sentences
from skinfold.report.results import ENSEMBLE, HOLDOUT, MAJORITY, SYNTHETIC, Results, Scored, Study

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
        found = f'recognised {_percent(recall.loc[best], lead)} of the "{best}" images, the only class here'
    elif len(classes) == 2:
        found = (
            f'found {_percent(result.metric("recall"), lead)} of the "{classes[1]}" images and correctly '
            f"cleared {_percent(result.metric('specificity'))} of the rest"
        )
    else:
        found = (
            f'found {_percent(recall.loc[best], lead)} of the "{best}" images, its best class, and '
            f'{_percent(recall.loc[worst])} of "{worst}", its worst. Its macro F1 was {_decimal(result.metric("f1"))}'
        )
    macro, commonest = "macro " * (len(classes) > 2), tested["label"].value_counts().idxmax()
    ranking = (
        f"Its {macro}AUC was {_decimal(auc)}, where 0.5 is chance. It was right on {_percent(accuracy)} of the "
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
    return sentences + holdout_sentences(study) + _naive_sentences(study)


def holdout_sentences(study: Study) -> list[str]:
    if not len(held := study.of_split(study.predictions, HOLDOUT)):
        return []
    accuracy, f1 = (study.metric(name, split=HOLDOUT) for name in ("accuracy", "f1"))
    return [
        f"The final model, tested once on a holdout of {counted(held['path'].nunique(), 'other image')}, was right "
        f"on {_percent(accuracy)}, with {'macro ' * (len(study.class_names) > 2)}F1 {_decimal(f1)}."
    ]


def outcome_sentences(result: Scored) -> list[str]:
    """How often the ensemble answers, and how often its sets hold the truth."""
    table = result.of_split(result.outcome_metrics)
    overall, by_class = table[table["class"].eq("")].set_index("metric"), table[table["class"].ne("")]
    coverage, share = by_class[by_class["metric"].eq("coverage")].set_index("class")["value"], overall["value"]
    aim = result.provenance["recipe"]["abstention"]["coverage"]
    right = f", and was right on {_percent(overall.loc['accuracy_answered'])} of those" if share["answered"] else ""
    return [
        f"The ensemble answered for {share['answered']:.1%} of the test images{right}. It called "
        f"{share['uncertain']:.1%} uncertain and {share['unlike']:.1%} unlike its training images.",
        f"Its sets of possible classes aim to hold the true one for {aim:.0%} "
        f"of each class. They did for {share['coverage']:.1%} of all images, and for {coverage.min():.1%} of "
        f'"{coverage.idxmin()}", the least.',
    ]


def title(result: Results) -> str:
    classes = result.class_names
    return f"{classes[1]} against {classes[0]}" if len(classes) == 2 else f"A study of {len(classes)} classes"


def _referral_sentences(result: Scored) -> list[str]:
    rows = result.of_split(result.referral_metrics)
    cancers = ", ".join(filter(None, rows["class"].unique()))
    rows = rows[rows["class"].eq("")].dropna(subset="value").set_index(["rule", "metric"])
    if ("referral", "recall") not in rows.index:
        return []
    benign = ("referral", "specificity") in rows.index
    return [
        f"Referring by its risk of malignancy caught {_percent(rows.loc['referral', 'recall'])} of the cancers"
        f" ({cancers})"
        + (f" and spared {_percent(rows.loc['referral', 'specificity'])} of the other lesions" if benign else "")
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


def _percent(estimate: pd.Series, lead: str = "") -> str:
    return f"{estimate['value']:.1%} ({lead}{100 * estimate['ci_low']:.1f} to {100 * estimate['ci_high']:.1f})"


def _decimal(estimate: pd.Series) -> str:
    return f"{estimate['value']:.3f} ({estimate['ci_low']:.3f} to {estimate['ci_high']:.3f})"
