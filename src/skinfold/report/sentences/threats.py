"""What threatens a finding, in plain sentences."""

from collections.abc import Iterator
from typing import Any

from skinfold.errors import counted, quoted
from skinfold.report.sentences.audit import grouping_sentences, shortcut_sentences
from skinfold.report.sentences.performance import with_interval
from skinfold.results.names import CV, FEW_TO_QUOTE, HOLDOUT, MALIGNANT, MARGIN
from skinfold.results.types import External, ModelScores, Scores, Study

_PREVALENCE, _NOTABLE, _ENOUGH, _SURE = 0.01, 0.03, 0.9, 0.9
# A large study can be sure of a difference that is too small to matter. A threat must be this large too.
_LEAST_FALL, _LEAST_MISCALIBRATION = 0.01, 0.1
_METRICS = {"auc": "AUC", "balanced_accuracy": "balanced accuracy", "recall": "sensitivity"}


def threats(result: Scores) -> list[str]:
    """The most harmful first: missed cancers, and patients for whom it fails."""
    found = [*_missed_cancers(result), *_subgroups(result)]
    found += _design(result) if isinstance(result, Study) else []
    found += _coverage(result) if isinstance(result, ModelScores) else []
    return [*found, *_by_patient_and_class(result), *_probabilities(result), *_data(result), *_unrecorded(result)]


def _missed_cancers(result: Scores) -> Iterator[str]:
    """Of two classes, the first sentence of the report has said it."""
    if not isinstance(result, ModelScores) or len(result.class_names) == 2:
        return
    recall = result.of_split(result.class_metrics).groupby(["model", "metric"]).get_group((result.lead, "recall"))
    recall = recall[recall["class"].isin(result.referral_scope.classes) & recall["ci_high"].lt(_ENOUGH)]
    missed = (f'{1 - row["value"]:.0%} of "{row["class"]}"' for _, row in recall.sort_values("ci_high").iterrows())
    if named := " and ".join(missed):
        yield f"Its predicted class misses {named}. For triage, use the referral rule and not the class."


def _design(study: Study) -> Iterator[str]:
    for name in ("auc", "balanced_accuracy") if len(study.tested(HOLDOUT)) else ():
        folds, held = study.metric(name, split=CV)["value"], study.metric(name, split=HOLDOUT)
        if _is_below(held["value"], held["ci_high"], folds):
            yield f"On the holdout its {_METRICS[name]} fell from {folds:.3f} to {with_interval(held)}."
    left_out = study.institutions.query("institution != ''")
    for row in left_out.loc[(left_out["auc"] - left_out["cv_auc"]).nsmallest(1).index].itertuples():
        fell = _is_below(row.auc, row.ci_high, row.cv_auc)
        yield (
            f"It {'may not travel' if fell else 'showed no clear fall at another institution'}: "
            f"with institution {row.institution} left out of training, the AUC there was {row.auc:.3f} "
            f"({row.ci_low:.3f} to {row.ci_high:.3f}), against {row.cv_auc:.3f} in cross-validation."
        )
    for row in study.institutions.query("institution == '' and ci_low > 0.6").itertuples():
        yield (
            f"Its features tell the institutions apart (AUC {row.auc:.2f}), so it can learn where a photograph was "
            "taken in place of what it shows."
        )
    if not study.recipe.holdout_by and not study.recipe.folds_by and left_out.empty:
        yield "Nothing here tests another clinic or camera, where it may score lower. The validate command tests that."
    yield from shortcut_sentences(study, only_telling=True)
    yield from grouping_sentences(study, named=False)


def _coverage(result: ModelScores) -> Iterator[str]:
    rows, aim = result.of_split(result.outcome_metrics), result.recipe.abstention.coverage
    rows = rows[rows["metric"].eq("coverage_by_group") & rows["class"].ne("")]
    rows = rows[_is_below(rows["value"], rows["ci_high"], aim) & (rows["images"] >= FEW_TO_QUOTE)]
    for name, value in rows.set_index("class")["value"].nsmallest(1).items():
        yield (
            f'It is too seldom uncertain: its prediction sets held the true class for {value:.1%} of "{name}", '
            f"where the aim is {aim:.0%}."
        )


def _by_patient_and_class(result: Scores) -> Iterator[str]:
    by_image, mean = result.metric("recall")["value"], "mean " * (len(result.class_names) > 2)
    for value in result.of_split(result.units).query("unit == 'group' and metric == 'recall'")["value"]:
        if value < by_image - _NOTABLE:
            yield f"Counting each group once, {mean}sensitivity is {value:.1%}, not the {by_image:.1%} found by image."
    rows = list(result.of_split(result.original_classes).set_index("class").sort_values("specificity").itertuples())
    if rows and (hardest := rows[0]).specificity < (easiest := rows[-1]).specificity - _NOTABLE:
        yield (
            f'Specificity depends on which condition "{result.class_names[1]}" must be told from: '
            f'{easiest.specificity:.1%} against "{easiest.Index}", but {hardest.specificity:.1%} against '
            f'"{hardest.Index}" ({counted(hardest.groups, "group")}).'
        )


def _subgroups(result: Scores) -> Iterator[str]:
    table = result.of_split(result.subgroups)
    metrics = ["auc", "recall", "specificity"] if len(result.class_names) == 2 else ["auc", "recall"]
    rows = table[table["metric"].isin(metrics)]
    rows = rows.assign(overall=[result.metric(name)["value"] for name in rows["metric"]])
    # A small subgroup counts too, if even the top of its interval is low. A mean over classes needs a large one.
    is_judged = rows["small"].eq(0) | (len(result.class_names) == 2)
    is_worse = _is_below(rows["value"], rows["ci_high"], rows["overall"])
    worse = rows[is_judged & is_worse].eval("gap = value - overall").sort_values("gap")
    if named := "; ".join(
        f'{row.column} "{row.subgroup}" ({_METRICS.get(row.metric, row.metric)} {row.value:.3f}, against '
        f"{row.overall:.3f} overall)"
        for row in worse.drop_duplicates("column")[:3].itertuples()
    ):
        seen = len(rows[is_judged].drop_duplicates(["column", "subgroup"]))
        yield f"It did worse for {named}. Of {seen} subgroups, some may differ by chance or by their mix of classes."


def _unrecorded(result: Scores) -> Iterator[str]:
    if set(result.characteristics["column"]) <= {"", "source"}:
        yield "No sex, age, skin type or site was recorded, so it is not known whether it does worse for some patients."


def _probabilities(result: Scores) -> Iterator[str]:
    is_binary, rows = len(result.class_names) == 2, result.of_split(result.predictive_values).dropna(subset="ppv")
    rows, name = rows[rows["class"].eq(MALIGNANT) | is_binary], f'"{result.class_names[1]}"' if is_binary else MALIGNANT
    for row in rows.iloc[(rows["prevalence"] - _PREVALENCE).abs().argsort()[:1]].itertuples():
        yield (
            f"If {100 * row.prevalence:g}% of cases had {name}, {row.ppv:.1%} of its positive answers would be right "
            f"({100 * row.ppv_ci_low:.1f} to {100 * row.ppv_ci_high:.1f}). That is its positive predictive value."
        )
    rows = result.of_split(result.calibration)
    if not (is_binary or rows["class"].eq(MALIGNANT).any()):
        for _, row in rows[rows["slope_ci_high"] < _ENOUGH].nsmallest(1, "slope").iterrows():
            yield (
                f"Its probabilities are too extreme: the calibration slope for {quoted([row['class']])} is "
                f"{row['slope']:.2f} and should be 1."
            )
    for row in rows[rows["class"].eq(MALIGNANT) | is_binary].itertuples():
        if _is_off(row.slope, row.slope_ci_low, row.slope_ci_high, 1):
            kind = "extreme" if row.slope < 1 else "moderate"
            yield f"Its probabilities are too {kind}: the calibration slope is {row.slope:.2f} and should be 1."
        if _is_off(row.intercept, row.intercept_ci_low, row.intercept_ci_high, 0):
            kind = "high" if row.intercept < 0 else "low"
            yield f"Its probabilities are too {kind}: the calibration intercept is {row.intercept:.2f} and should be 0."


def _data(result: Scores) -> Iterator[str]:
    if (sure := result.of_split(result.mistakes)["p_predicted"].ge(_SURE).sum()) and not isinstance(result, External):
        cases = counted(sure, result.unit)
        yield f"It was wrong, yet at least 90% sure, on {cases}. Check the labels in mistakes.csv."
    rows = result.of_split(result.sample_size).set_index("class").nlargest(1, "half_width")
    for row in rows[rows["half_width"].round(2) > MARGIN].itertuples():
        yield (
            f'Sensitivity for "{row.Index}" is known to about ±{100 * row.half_width:.0f} points, from '
            f"{counted(row.groups, 'group')}. An interval of ±{100 * MARGIN:.0f} points would need about "
            f"{row.groups_needed:,} groups."
        )


def _is_below(value: Any, ci_high: Any, expected: Any) -> Any:
    """Of numbers, or of columns of them."""
    return (ci_high < expected) & (value <= expected - _LEAST_FALL)


def _is_off(value: float, ci_low: float, ci_high: float, ideal: float) -> bool:
    return (ci_high < ideal or ci_low > ideal) and abs(value - ideal) >= _LEAST_MISCALIBRATION
