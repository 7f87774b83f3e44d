"""The scores in plain sentences, for the report and the terminal."""

import numpy as np
import pandas as pd

from skinfold.errors import counted, quoted
from skinfold.report.formats import p_value
from skinfold.results.names import BASELINE, CV, ENSEMBLE, FEW_TO_QUOTE, HOLDOUT, MAJORITY, POOLED
from skinfold.results.types import Adaptation, ModelScores, Results, Scores, Study
from skinfold.stats.intervals import LEAST_IN_A_FOLD, LEAST_OF_A_CLASS, small_folds
from skinfold.stats.metrics import Predictions

LEVEL = 0.05


def subject(result: Scores) -> str:
    if isinstance(result, Adaptation):
        return "the adapted model"
    return f"the {result.lead}" if result.lead in (ENSEMBLE, "model") else f'"{result.lead}"'


def _why_like_chance(result: Scores) -> str:
    """One rare class can widen the macro AUC's interval to 0.5, although the model tells all the others apart."""
    rows = result.of_split(result.class_metrics)
    lows = rows[rows["model"].eq(result.lead) & rows["metric"].eq("auc")].set_index("class")["ci_low"].dropna()
    is_common = result.tested().groupby("label")["group"].nunique().reindex(lows.index) >= FEW_TO_QUOTE
    rare = list(lows.index[~is_common])
    if rare and is_common.sum() > 1 and lows[is_common].gt(0.5).all():
        return (
            f"The macro AUC is very uncertain, because fewer than {FEW_TO_QUOTE} groups have {quoted(rare)}. "
            "For each of the other classes, the model does better than chance."
        )
    return "These data do not show that the model does better than chance."


def answer_sentences(result: Scores, where: str) -> list[str]:
    """How good the primary model is. `where` begins the first sentence."""
    classes, tested = result.class_names, result.tested()
    auc, accuracy, majority = result.metric("auc"), result.metric("accuracy"), result.metric("accuracy", MAJORITY)
    recall = result.of_split(result.class_metrics).groupby(["model", "metric"]).get_group((result.lead, "recall"))
    recall = recall.set_index("class").dropna(subset="value")
    quotable = recall["value"][tested.groupby("label")["group"].nunique().reindex(recall.index) >= FEW_TO_QUOTE]
    quotable = quotable if len(quotable) > 1 else recall["value"]
    best, worst, label = quotable.idxmax(), quotable.idxmin(), "95% interval "
    of_those = f" of those with {FEW_TO_QUOTE} groups or more" * (len(quotable) < len(recall))
    if len(recall) == 1:
        found = f'recognised {_percent(recall.loc[best], label)} of the "{best}" {result.unit}s, the only class here'
    elif len(classes) == 2:
        found = (
            f'found {_percent(result.metric("recall"), label)} of the "{classes[1]}" {result.unit}s (its sensitivity), '
            f"with a specificity of {_percent(result.metric('specificity'))}"
        )
    else:
        found = (
            f'found {_percent(recall.loc[best], label)} of the "{best}" {result.unit}s, its best class, and '
            f'{_percent(recall.loc[worst])} of "{worst}", its worst{of_those}. Its macro F1 '
            "(the mean over classes) was "
            f"{with_interval(result.metric('f1'))}"
        )
    macro, commonest = "macro " * (len(classes) > 2), tested["label"].value_counts().idxmax()
    ranking = (
        f"Its {macro}AUC was {with_interval(auc)}, where 0.5 is chance. It was right on {_percent(accuracy)} of the "
        f'{result.unit}s; always answering "{commonest}" is right on {majority["value"]:.1%}.'
    )
    return [
        *[_why_like_chance(result)] * bool(auc["ci_low"] <= 0.5),
        f"{where}, {subject(result)} {found}.",
        *[ranking] * (len(recall) > 1),
        *(_referral_sentences(result) if isinstance(result, ModelScores) else []),
        f"On average, its predicted probabilities differed from the observed rates by "
        f"{100 * result.metric('ece')['value']:.1f} percentage points (the expected calibration error, ECE).",
        f"This rests on {counted(len(tested), result.unit)} in "
        f"{counted(tested['group'].nunique(), 'independent group')}.",
    ]


def performance_sentences(study: Study) -> list[str]:
    """Of the holdout if there is one, and else of the cross-validation."""
    folds = f"{study.recipe.folds} folds" + (f', each leaving out one "{by}"' if (by := study.recipe.folds_by) else "")
    if study.main_split == HOLDOUT:
        found = answer_sentences(study, "On the holdout, which took no part in training or in any choice")
        tests = study.provenance["holdout_tests"]
        found[-1] = found[-1][:-1] + (
            ", on which the final model was tested once."
            if tests == 1
            else f". The holdout has now been tested {tests} times, after changes to the groups or the referral rule."
        )
        return [*found, split_sentence(study, CV, f"In cross-validation ({folds})"), *fold_sentences(study, CV)]
    found = answer_sentences(study, "On photographs from groups that it never trained on")
    return [*found[:-1], f"{found[-1][:-1]}, tested in {folds}.", *fold_sentences(study, CV)]


def split_sentence(result: Scores, split: str, where: str) -> str:
    """A split other than the main one, in brief."""
    is_binary = len(result.class_names) == 2
    names = {"auc": "AUC", "recall": "sensitivity", "specificity": "specificity"}
    names = names if is_binary else {"auc": "macro AUC", "f1": "macro F1", "accuracy": "accuracy"}
    estimates = {name: result.metric(metric, split=split) for metric, name in names.items()}
    found = ", ".join(f"{name} {with_interval(each)}" for name, each in estimates.items() if pd.notna(each["value"]))
    return f"{where}, on {counted(len(result.tested(split)), result.unit)}: {found}."


def fold_sentences(result: Scores, split: str) -> list[str]:
    """What is done differently where the folds differ in their mix of classes."""
    if not result.is_within_folds or result.tested(split)["fold"].nunique() < 2:
        return []
    found = [
        "Each AUC compares only images of the same fold, because each fold's model was trained on a different mix of "
        "classes."
    ]
    if small := unscored_folds(result, split):
        named = f"{'fold' if len(small) == 1 else 'folds'} {', '.join(map(str, small))}"
        of_a_class = f" or under {LEAST_OF_A_CLASS} of a class" if len(result.class_names) == 2 else ""
        found.append(f"Means over folds leave out {named}, with under {LEAST_IN_A_FOLD} groups{of_a_class}.")
    return found


def unscored_folds(result: Scores, split: str) -> list[int]:
    rows = result.tested(split)
    labels, groups = pd.Index(result.class_names).get_indexer(rows["label"]), rows["group"].factorize()[0]
    arrays = Predictions(labels, labels, np.empty((len(rows), len(result.class_names))), groups)
    return small_folds(arrays, rows["fold"].fillna(0).to_numpy(int)) if result.is_within_folds else []


def comparison_sentences(result: Scores, with_models: bool = True) -> list[str]:
    """Whether the primary model beats the next best model, a model that sees no image, and a recorded diagnosis."""
    pairs = result.of_split(result.comparisons)
    pairs = pairs[pairs["fold"].eq(POOLED) & pairs["model_a"].eq(result.lead) & pairs["test"].eq("bootstrap_auc")]
    pairs, name, sentences = pairs.dropna(subset="p").set_index("model_b").sort_values("statistic"), subject(result), []
    for other in [*pairs.index.drop(BASELINE, errors="ignore")[:with_models], *pairs.index.intersection([BASELINE])]:
        pair = pairs.loc[other]
        comparator = f'{"its best member" if isinstance(result, ModelScores) else "the best other model"}, "{other}"'
        if not isinstance(result, ModelScores) and len(result.models) == 2:
            comparator = f'"{other}"'
        if other == BASELINE:
            comparator = f"a model that sees no image (AUC {result.metric('auc', BASELINE)['value']:.3f})"
        verdict = _verdict(pair["statistic"], pair["p_adjusted"])
        sentences.append(
            f"{name[0].upper()}{name[1:]} {verdict} {comparator}: the difference in AUC is {pair['statistic']:+.3f} "
            f"({pair['ci_low']:+.3f} to {pair['ci_high']:+.3f}; corrected p {p_value(pair['p_adjusted'], '= ')})."
        )
    for row in result.of_split(result.rivals).query("metric == 'accuracy'").dropna(subset="p").itertuples():
        sentences.append(
            f'In accuracy, {name} {_verdict(row.difference, row.p)} the diagnosis in "{row.rival}": '
            f"{row.model:.1%} against {row.value:.1%} on the same {counted(row.images, result.unit)}, a difference of "
            f"{100 * row.difference:+.1f} points "
            f"({100 * row.difference_ci_low:+.1f} to {100 * row.difference_ci_high:+.1f})."
        )
    return sentences


def _verdict(difference: float, p: float) -> str:
    return "is not shown to beat" if p >= LEVEL else "beats" if difference > 0 else "is worse than"


def outcome_sentences(result: ModelScores) -> list[str]:
    """How often the ensemble answers, and how often its prediction sets hold the truth."""
    table = result.of_split(result.outcome_metrics)
    overall, by_class = table[table["class"].eq("")].set_index("metric"), table[table["class"].ne("")]
    coverage, share = by_class[by_class["metric"].eq("coverage")].set_index("class")["value"], overall["value"]
    aim, whom = result.recipe.abstention.coverage, "all cases" if "adaptation" in result.provenance else "each class"
    right = f", and was right on {_percent(overall.loc['accuracy_answered'])} of those" if share["answered"] else ""
    return [
        f"The ensemble answered for {share['answered']:.1%} of the test {result.unit}s{right}. It called "
        f"{share['uncertain']:.1%} uncertain, and flagged {share['unlike']:.1%} as unlike its training images "
        "(out-of-distribution).",
        f"Each {result.unit} also gets a prediction set: the classes that cannot be ruled out. It aims to hold the "
        f"true class for {aim:.0%} of {whom}. This coverage was {share['coverage']:.1%} over all {result.unit}s, and "
        f'lowest for "{coverage.idxmin()}", at {coverage.min():.1%}.',
    ]


def title(result: Results) -> str:
    classes = result.class_names
    return f"{classes[1]} against {classes[0]}" if len(classes) == 2 else f"A study of {len(classes)} classes"


def _referral_sentences(result: ModelScores) -> list[str]:
    rows, scope = result.of_split(result.referral_metrics), result.referral_scope
    cancers = ", ".join(filter(None, rows["class"].unique()))
    rows = rows[rows["class"].eq("")].dropna(subset="value").set_index(["rule", "metric"])
    if ("referral", "recall") not in rows.index:
        return scope.sentences
    found = f"The referral rule referred {_percent(rows.loc['referral', 'recall'])} of the cancers ({cancers})"
    if ("referral", "specificity") in rows.index:
        found += f", with a specificity of {_percent(rows.loc['referral', 'specificity'])}"
    by_class = rows["value"]["predicted_class", "recall"]
    found += f". Referring only when the predicted class is a cancer would find {by_class:.1%}."
    if rows["value"].get(("referral", "specificity")) == 0:
        found += " The rule refers every image, as it does when there are too few cancers to set its threshold."
    return [found, " ".join(scope.sentences)]


def _percent(estimate: pd.Series, label: str = "") -> str:
    return f"{estimate['value']:.1%} ({label}{100 * estimate['ci_low']:.1f} to {100 * estimate['ci_high']:.1f})"


def with_interval(estimate: pd.Series) -> str:
    return f"{estimate['value']:.3f} ({estimate['ci_low']:.3f} to {estimate['ci_high']:.3f})"
