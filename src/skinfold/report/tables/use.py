"""What the primary model would do in use: its probabilities, thresholds, referrals and abstentions."""

from decimal import ROUND_FLOOR, Context

from skinfold.report.formats import count, decimal, percent
from skinfold.report.tables.table import Cell, Table, emphasised, estimates, interval
from skinfold.results.names import EXTERNAL, HOLDOUT
from skinfold.results.types import ModelScores, Scores

_RULES = {
    "referral": emphasised("the risk reaches the threshold, or the image is unlike"),
    "predicted_class": Cell("the predicted class is a cancer"),
}
_OUTCOMES = {
    "answered": "Answered",
    "accuracy_answered": "Accuracy when answered",
    "uncertain": "Uncertain",
    "unlike": "Unlike",
    "coverage": "Coverage of images",
    "coverage_by_group": "Coverage of groups",
}


def calibration(result: Scores, split: str) -> Table:
    fitted = result.of_split(result.calibration, split).iterrows()
    rows = [[row["class"], interval(row, "slope", 2), interval(row, "intercept", 2)] for _, row in fitted]
    return Table("Calibration slope and intercept", ["Probability of", "Slope", "Intercept"], rows)


def operating_points(result: Scores, split: str) -> Table:
    points = result.of_split(result.operating_points, split).groupby("class", sort=False)
    rows = [[name, *own.apply(interval, axis=1)] for name, own in points if own["ci_low"].notna().any()]
    levels = [percent(level) for level in result.provenance["analysis"]["levels"]]  # type: ignore[typeddict-item]
    headings = ["Finding", *(f"Sensitivity at {level} specificity" for level in levels)]
    return Table("Operating points", headings + [f"Specificity at {level} sensitivity" for level in levels], rows)


def thresholds(result: Scores, split: str) -> Table:
    is_unused, rows = split in (HOLDOUT, EXTERNAL) and isinstance(result, ModelScores), []
    for _, rule in result.of_split(result.thresholds, split).iterrows():
        if rule["guarantee"] == "too_few":
            cells = ["", "", Cell("not possible", (f"too few cases; it needs {count(rule['groups_needed'])} groups",))]
        else:
            threshold = Context(3, ROUND_FLOOR).create_decimal(rule["threshold"])  # rounding up would miss cases
            firm = "guaranteed" if is_unused else "conditional"
            promise = "approximate" if rule["guarantee"] == "approximate" else firm
            cells = [f"{threshold:g}", interval(rule, "specificity"), promise]
        rows.append([rule["class"], count(rule["groups"]), *cells])
    headings = ["Finding", "Groups", "Threshold", "Specificity", "The promise is"]
    return Table("A threshold that holds its sensitivity", headings, rows)


def predictive_values(result: Scores, split: str) -> Table:
    rows = []
    for name, own in result.of_split(result.predictive_values, split).groupby("class", sort=False):
        for kind in ("ppv", "npv"):
            cells = [interval(row, kind, 4 if row[kind] > 0.999 else 3) for _, row in own.iterrows()]
            rows.append([f"{kind.upper()} for {name}", *cells])
    prevalences = result.provenance["analysis"]["prevalences"]  # type: ignore[typeddict-item]
    return Table("Predictive values", ["At a prevalence of", *map(percent, prevalences)], rows)


def referral(result: Scores, split: str) -> Table:
    if not isinstance(result, ModelScores):
        return Table("Referral", [], [])
    metrics, rows = ["recall", "specificity", "precision"], []
    measured = result.of_split(result.referral_metrics, split)
    cancers = measured[measured["class"].ne("")].groupby("class", sort=False)["images"].first()
    for rule, own in measured.groupby("rule", sort=False):
        by_cancer = [estimates(own[own["class"].eq(name)], ["recall"])[0] for name in cancers.index]
        rows.append([_RULES[rule], *estimates(own[own["class"].eq("")], metrics), *by_cancer])
    headings = [f"Sensitivity for {name} ({images:.0f})" for name, images in cancers.items()]
    return Table("Referral", ["Refer when", *metrics, *headings], rows)


def abstention(result: ModelScores, split: str) -> Table:
    by_class, rows = dict(list(result.of_split(result.outcome_metrics, split).groupby("class"))), []
    for name in [each for each in [*result.class_names, ""] if each in by_class]:
        images = by_class[name].set_index("metric").loc["coverage", "images"]
        rows.append([name or emphasised("All"), count(images), *estimates(by_class[name], list(_OUTCOMES))])
    return Table("When it does not answer", ["Class", result.cases_heading, *_OUTCOMES.values()], rows)


def sample_size(result: Scores, split: str) -> Table:
    rows = [
        [row["class"], count(row["groups"]), f"±{decimal(100 * row['half_width'], 1)}", count(row["groups_needed"])]
        for _, row in result.of_split(result.sample_size, split).iterrows()
    ]
    headings = ["Sensitivity for", "Groups now", "Known to (points)", "Groups for ±5 points"]
    return Table("Patients needed", headings, rows)
