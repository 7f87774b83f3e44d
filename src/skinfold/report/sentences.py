"""The scores in plain sentences, for the report and the terminal."""

import pandas as pd

from skinfold.errors import counted
from skinfold.report.results import (
    BASELINE,
    ENSEMBLE,
    FEW_GROUPS,
    HOLDOUT,
    MAJORITY,
    POOLED,
    SYNTHETIC,
    OwnScores,
    Results,
    Scores,
    Study,
)

LEVEL = 0.05


def subject(result: Scores) -> str:
    return f"the {result.lead}" if result.lead in (ENSEMBLE, "model") else f'"{result.lead}"'


def answer_sentences(result: Scores, where: str) -> list[str]:
    """How good the lead model is. `where` begins the first sentence."""
    classes, tested = result.class_names, result.tested()
    auc, accuracy, majority = result.metric("auc"), result.metric("accuracy"), result.metric("accuracy", MAJORITY)
    recall = result.of_split(result.class_metrics)
    recall = (
        recall[recall["model"].eq(result.lead) & recall["metric"].eq("recall")]
        .set_index("class")
        .dropna(subset="value")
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
            f'{percent(recall.loc[worst])} of "{worst}", its worst. Its macro F1 was {decimal(result.metric("f1"))}'
        )
    macro, commonest = "macro " * (len(classes) > 2), tested["label"].value_counts().idxmax()
    ranking = (
        f"Its {macro}AUC was {decimal(auc)}, where 0.5 is chance. It was right on {percent(accuracy)} of the "
        f'images; always answering "{commonest}" is right on {majority["value"]:.1%}.'
    )
    return [
        *["These data do not show that the model does better than chance."] * bool(auc["ci_low"] <= 0.5),
        f"{where}, {subject(result)} {found}.",
        *[ranking] * (len(recall) > 1),
        *(_referral_sentences(result) if isinstance(result, OwnScores) else []),
        f"Its stated probabilities were {100 * result.metric('ece')['value']:.1f} percentage points from the observed "
        "rates, on average (ECE).",
        f"This rests on {counted(len(tested), 'image')} in {counted(tested['group'].nunique(), 'independent group')}.",
    ]


def study_sentences(study: Study) -> list[str]:
    *sentences, rests = answer_sentences(study, "On photographs from groups that it never trained on")
    by = f', each leaving out one "{column}"' if (column := study.provenance["recipe"]["folds_by"]) else ""
    folds = f"{rests[:-1]}, tested in {study.provenance['recipe']['folds']} folds{by}."
    return [*sentences, folds, *holdout_sentences(study), *comparison_sentences(study)]


def comparison_sentences(result: Scores) -> list[str]:
    """Whether the lead really beats the next best model, a model that sees no image, and a recorded diagnosis."""
    pairs = result.of_split(result.comparisons)
    pairs = pairs[pairs["fold"].eq(POOLED) & pairs["model_a"].eq(result.lead) & pairs["test"].eq("bootstrap_auc")]
    pairs, name, sentences = pairs.dropna(subset="p").set_index("model_b").sort_values("statistic"), subject(result), []
    for other in [*pairs.index.drop(BASELINE, errors="ignore")[:1], *pairs.index.intersection([BASELINE])]:
        pair = pairs.loc[other]
        rival = f'{"its best member" if isinstance(result, OwnScores) else "the best other model"}, "{other}"'
        if other == BASELINE:
            rival = f"a model that sees no image (AUC {result.metric('auc', BASELINE)['value']:.3f})"
        verdict = _verdict(pair["statistic"], pair["p_adjusted"])
        sentences.append(
            f"{name[0].upper()}{name[1:]} {verdict} {rival}: the difference in AUC is {pair['statistic']:+.3f} "
            f"({pair['ci_low']:+.3f} to {pair['ci_high']:+.3f}; corrected p {p_value(pair['p_adjusted'], '= ')})."
        )
    for row in result.of_split(result.rivals).query("metric == 'accuracy'").dropna(subset="p").itertuples():
        sentences.append(
            f'In accuracy, {name} {_verdict(row.difference, row.p)} the diagnosis in "{row.rival}": '
            f"{row.model:.1%} against {row.value:.1%} on the same {counted(row.images, 'image')}, a difference of "
            f"{100 * row.difference:+.1f} points "
            f"({100 * row.difference_ci_low:+.1f} to {100 * row.difference_ci_high:+.1f})."
        )
    return sentences


def _verdict(difference: float, p: float) -> str:
    return "is not shown to beat" if p >= LEVEL else "beats" if difference > 0 else "is worse than"


def p_value(p: float, equals: str = "") -> str:
    return "undefined" if pd.isna(p) else "< 0.001" if p < 0.001 else f"{equals}{p:.{3 if p < 0.1 else 2}f}"


def holdout_sentences(study: Study) -> list[str]:
    if not len(held := study.of_split(study.predictions, HOLDOUT)):
        return []
    accuracy, f1 = (study.metric(name, split=HOLDOUT) for name in ("accuracy", "f1"))
    return [
        f"The final model, tested once on a holdout of {counted(held['path'].nunique(), 'other image')}, was right "
        f"on {percent(accuracy)}, with {'macro ' * (len(study.class_names) > 2)}F1 {decimal(f1)}."
    ]


def outcome_sentences(result: OwnScores) -> list[str]:
    """How often the ensemble answers, and how often its sets hold the truth."""
    table = result.of_split(result.outcome_metrics)
    overall, by_class = table[table["class"].eq("")].set_index("metric"), table[table["class"].ne("")]
    coverage, share = by_class[by_class["metric"].eq("coverage")].set_index("class")["value"], overall["value"]
    aim = result.provenance["recipe"]["abstention"]["coverage"]
    right = f", and was right on {percent(overall.loc['accuracy_answered'])} of those" if share["answered"] else ""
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


def _referral_sentences(result: OwnScores) -> list[str]:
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
    recipe, sentences = result.provenance.get("recipe"), [SYNTHETIC] * result.is_synthetic
    if recipe and not recipe["audit"]["content"]:
        sentences.append("The content audit was switched off, so edited copies may lie on both sides of a split.")
    if isinstance(result, Scores):
        if recipe and (random := [name for name, file in recipe["weights"].items() if file == "random"]):
            sentences.append(f"Random weights were asked for in place of pretrained ones: {', '.join(random)}.")
        groups = result.tested().groupby("label")["group"].nunique()
        if groups.min() < FEW_GROUPS:
            sentences.append(
                f'"{groups.idxmin()}" has only {counted(groups.min(), "group")}, so its figures are rough, '
                "and intervals on so few groups may be too narrow."
            )
    return sentences


def metric_lines(result: Scores) -> list[str]:
    metrics = result.of_split(result.metrics)
    table = metrics.pivot(index="model", columns="metric", values="value")
    shown = {"auc": "AUC", "f1": "F1", "accuracy": "accuracy", "ece": "ECE"}
    width = table.index.str.len().max()
    lines = [" " * (width + 2) + "".join(f"{title:>10}" for title in shown.values())]
    for model in metrics["model"].unique():
        cells = ("undefined" if pd.isna(value) else f"{value:.3f}" for value in table.loc[model, list(shown)])
        lines.append(f"  {model:<{width}}" + "".join(f"{cell:>10}" for cell in cells))
    return lines


def percent(estimate: pd.Series, lead: str = "") -> str:
    return f"{estimate['value']:.1%} ({lead}{100 * estimate['ci_low']:.1f} to {100 * estimate['ci_high']:.1f})"


def decimal(estimate: pd.Series) -> str:
    return f"{estimate['value']:.3f} ({estimate['ci_low']:.3f} to {estimate['ci_high']:.3f})"
