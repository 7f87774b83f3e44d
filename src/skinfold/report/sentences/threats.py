"""What threatens a finding, in plain sentences."""

from skinfold.errors import counted
from skinfold.report.sentences.audit import grouping_sentences, shortcut_sentences
from skinfold.report.sentences.performance import decimal
from skinfold.results.names import CV, HOLDOUT, MALIGNANT, MARGIN, TITLES
from skinfold.results.types import ModelScores, Scores, Study

_PREVALENCE, _NOTABLE = 0.01, 0.03


def threats(result: Scores) -> list[str]:
    found = []
    if isinstance(result, Study):
        found += _elsewhere(result)
        found += [*shortcut_sentences(result, only_telling=True), *grouping_sentences(result, named=False)]
    if isinstance(result, ModelScores):
        found += _coverage(result)
    return found + [
        text
        for say in (_by_patient, _hardest_class, _subgroups, _unrecorded, _prevalence, _calibration, _labels, _size)
        for text in say(result)
    ]


def naive_sentences(study: Study) -> list[str]:
    if study.provenance["fine_tuned"]:
        return []
    if study.naive.empty:
        return ["No two images share a group, so a naive split by image would have been no different."]
    auc, accuracy = (study.naive.set_index("metric").loc[name] for name in ("auc", "accuracy"))
    is_inflated = max(auc["gain_ci_low"], accuracy["gain_ci_low"]) > 0
    cause = "That gain is from mixing what the folds keep apart." if study.recipe.folds_by else "That gain is leakage."
    return [
        f"In cross-validation, a naive split by image would have claimed an AUC of {auc['naive']:.3f} in place of "
        f"{auc['honest']:.3f}, and an accuracy of {accuracy['naive']:.1%} in place of {accuracy['honest']:.1%}. "
        + (cause if is_inflated else "Here that is no clear gain.")
    ]


def _elsewhere(study: Study) -> list[str]:
    recipe, found = study.provenance["recipe"], []
    for name in ("auc", "balanced_accuracy") if len(study.tested(HOLDOUT)) else ():
        folds, held = study.metric(name, split=CV)["value"], study.metric(name, split=HOLDOUT)
        if held["ci_high"] < folds:
            found.append(f"On the holdout its {_named(name)} fell from {folds:.3f} to {decimal(held)}.")
    if not recipe["holdout_by"] and not recipe["folds_by"]:
        found.append(
            "Nothing here tests another clinic or camera, where it may score lower. The validate command does."
        )
    return found


def _coverage(result: ModelScores) -> list[str]:
    rows, aim = result.of_split(result.outcome_metrics), result.provenance["recipe"]["abstention"]["coverage"]
    rows = rows[rows["metric"].eq("coverage_by_group") & rows["class"].ne("") & rows["ci_high"].lt(aim)]
    return [
        f'It is too seldom uncertain: its sets held the true class for {row.value:.1%} of "{row[1]}", not {aim:.0%}.'
        for row in rows.nsmallest(1, "value").itertuples(index=False)
    ]


def _named(metric: str) -> str:
    return TITLES[metric] if metric == "auc" else TITLES[metric].lower()


def _by_patient(result: Scores) -> list[str]:
    rows = result.of_split(result.units).query("unit == 'group' and metric == 'recall'")
    by_image, mean = result.metric("recall")["value"], "mean " * (len(result.class_names) > 2)
    return [
        f"Counting each group once, {mean}sensitivity is {value:.1%}, not {by_image:.1%}."
        for value in rows["value"]
        if value < by_image - _NOTABLE
    ]


def _hardest_class(result: Scores) -> list[str]:
    rows = list(result.of_split(result.original_classes).sort_values("specificity").itertuples(index=False))
    if not rows or rows[0].specificity == rows[-1].specificity:
        return []
    return [
        f'Specificity depends on what "{result.class_names[1]}" is told from: {rows[-1].specificity:.1%} against '
        f'"{rows[-1][1]}", but {rows[0].specificity:.1%} against "{rows[0][1]}" ({counted(rows[0].groups, "group")}).'
    ]


def _subgroups(result: Scores) -> list[str]:
    table = result.of_split(result.subgroups)
    metrics = ["auc", "recall", "specificity"] if len(result.class_names) == 2 else ["auc", "recall"]
    large = table[table["small"].eq(0) & table["metric"].isin(metrics)]
    large = large.assign(overall=[result.metric(name)["value"] for name in large["metric"]])
    worse = large[large["ci_high"] < large["overall"]].eval("gap = value - overall").sort_values("gap")
    named = [
        f'{row.column} "{row.subgroup}" ({_named(row.metric)} {row.value:.3f}, against {row.overall:.3f} in all)'
        for row in worse.drop_duplicates("column")[:3].itertuples()
    ]
    looked_at = len(large.drop_duplicates(["column", "subgroup"]))
    return [
        f"It did worse for {'; '.join(named)}. "
        f"Of {looked_at} subgroups, some may differ by chance or by their mix of classes."
    ] * bool(named)


def _unrecorded(result: Scores) -> list[str]:
    is_unknown = set(result.characteristics["column"]) <= {"", "source"}
    return ["No sex, age, skin type or site was recorded, so it is not known whom it serves worse."] * is_unknown


def _prevalence(result: Scores) -> list[str]:
    rows = result.of_split(result.predictive_values).dropna(subset="ppv")
    rows = rows[rows["class"].eq(MALIGNANT) | (len(result.class_names) == 2)]
    name = MALIGNANT if len(result.class_names) > 2 else f'"{result.class_names[1]}"'
    return [
        f"If {100 * row.prevalence:g}% of cases had {name}, {row.ppv:.1%} of its positive answers would be right "
        f"({100 * row.ppv_ci_low:.1f} to {100 * row.ppv_ci_high:.1f})."
        for row in rows.iloc[(rows["prevalence"] - _PREVALENCE).abs().argsort()[:1]].itertuples()
    ]


def _calibration(result: Scores) -> list[str]:
    rows, found = result.of_split(result.calibration), []
    for row in rows[rows["class"].eq(MALIGNANT) | (len(result.class_names) == 2)].itertuples():
        if row.slope_ci_high < 1 or row.slope_ci_low > 1:
            kind = "extreme" if row.slope < 1 else "timid"
            found.append(
                f"Its probabilities are too {kind}: the calibration slope is {row.slope:.2f}, where 1 is right."
            )
        if row.intercept_ci_high < 0 or row.intercept_ci_low > 0:
            kind = "high" if row.intercept < 0 else "low"
            found.append(
                f"Its probabilities are too {kind}: the calibration intercept is {row.intercept:.2f}, where 0 is right."
            )
    return found


def _labels(result: Scores) -> list[str]:
    suspects = result.mistakes["suspect"].sum()
    text = f"It was wrong, yet at least 90% sure, on {counted(suspects, 'image')}. Check their labels, in mistakes.csv."
    return [text] * bool(suspects)


def _size(result: Scores) -> list[str]:
    rows = result.of_split(result.sample_size).nlargest(1, "half_width")
    return [
        f'Sensitivity for "{row[1]}" is known to about ±{100 * row.half_width:.0f} points, from '
        f"{counted(row.groups, 'group')}. ±{100 * MARGIN:.0f} would take about {row.groups_needed:,}."
        for row in rows[rows["half_width"].round(2) > MARGIN].itertuples(index=False)
    ]
