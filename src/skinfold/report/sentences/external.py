"""A model at another clinic, in plain sentences: how far it fell and why, and what adapting it has done."""

from collections.abc import Iterator

import pandas as pd

from skinfold.decisions.correction import CORRECTED, RECALIBRATED, UNCHANGED
from skinfold.errors import counted, quoted
from skinfold.results.names import CV, EXTERNAL, FEW_TO_QUOTE, HOLDOUT
from skinfold.results.types import Adaptation, External, Validation

UNCHECKED = (
    "Overlap with the model's training images could not be checked, because only its model folder was given. If any of "
    "these photographs or patients were among them, the figures here are too good."
)

_NOTABLE = 0.05
_CHANGES = {
    UNCHANGED: "Its probabilities were left as they were, because no correction clearly improved them.",
    RECALIBRATED: "Its probabilities were recalibrated, with a temperature and an offset for each class.",
    CORRECTED: "Its probabilities were recalibrated, and given a small correction from the features of each image.",
}


def fall(result: Validation) -> Iterator[str]:
    """Only a change that is outside its interval, and large enough to matter, counts."""
    if result.shift.empty:
        return
    figures, by_class = _figures(result)
    if figures["home"].isna().all():
        yield "This model folder does not record how the model did at home, so only its results here are given."
    elif falls := _falls(figures, by_class):
        yield f"The model did worse here than at home: {'; '.join(falls)}."
        yield from _causes(result)
    else:
        yield "These data show no clear fall from how the model did at home."
    if (unlike := figures.loc["unlike"])["ci_low"] > 2 * result.recipe.abstention.unlike:
        at_home = "" if pd.isna(unlike["home"]) else f", against {unlike['home']:.0%} at home"
        yield f"It flagged {unlike['here']:.0%} of these images as unlike its training images{at_home}."
    people = result.shift.query("kind == 'population' and level != 'not recorded' and here - home >= 0.25")
    if len(people):
        listed = (
            f'{row.name} "{row.level}" ({row.here:.0%} of the images here, {row.home:.0%} at home)'
            for row in people.itertuples()
        )
        yield f"As they are recorded, the two populations differ. Far commoner here: {'; '.join(listed)}."


def what_to_do(result: Validation) -> str:
    figures, by_class = _figures(result)
    if figures["home"].notna().any() and not _falls(figures, by_class) and figures.loc["ece", "ci_low"] < _NOTABLE:
        return "Nothing here calls for changing the model. Check that the intervals are narrow enough for your purpose."
    return (
        "Before you rely on this model here, adapt it: `skinfold adapt MODEL DATA --out DIR` takes the same data, "
        "sets the probabilities and thresholds for this clinic, and says whether the model is then better."
    )


def _figures(result: Validation) -> list[pd.DataFrame]:
    return [result.shift[result.shift["kind"].eq(kind)].set_index("name") for kind in ("metric", "sensitivity")]


def _falls(figures: pd.DataFrame, by_class: pd.DataFrame) -> list[str]:
    names = {"referral_recall": "the share of cancers referred", "accuracy": "accuracy"}
    names["referral_specificity"] = "the share of other lesions that were spared a referral"
    rows = [(text, figures.loc[name]) for name, text in names.items() if name in figures.index]
    by_class = by_class[by_class["groups"] >= FEW_TO_QUOTE].eval("gap = here - home").sort_values("gap")
    rows += [(f'sensitivity for "{name}"', row) for name, row in by_class[:3].iterrows()]
    fallen = [(text, row) for text, row in rows if row["home"] > max(row["ci_high"], row["here"] + _NOTABLE)]
    return [f"{text} fell from {row['home']:.0%} to {row['here']:.0%}" for text, row in fallen]


def _causes(result: Validation) -> Iterator[str]:
    points = 100 * result.shift.query("kind == 'cause'").set_index("name")["here"]
    if len(points) and points.sum() > 100 * _NOTABLE:
        mix = f"{points['class mix']:.0f} are explained by the different mix of classes"
        if points["class mix"] < 0.5:
            mix = f"none is explained by the mix of classes, which would have added {-points['class mix']:z.0f}"
        rest = f" The other {points['the rest']:.0f} are lost because it tells the classes apart less well here."
        yield (
            f"Of the {points.sum():.0f} points of accuracy that it lost, {mix}. Recalibrating would win back "
            f"{points['calibration']:.0f}.{rest if points['the rest'] >= 1.5 else ''}"
        )


def against_the_run(result: Validation) -> Iterator[str]:
    contrast = result.contrast.set_index(["on", "metric"])
    for split in {CV, HOLDOUT} & set(result.contrast["on"]):
        own, external = contrast.loc[split, "balanced_accuracy"], contrast.loc[EXTERNAL, "balanced_accuracy"]
        yield (
            f"On the classes present, balanced accuracy went from {own['value']:.1%} in the run's own test to "
            f"{external['value']:.1%} here: a change of {-100 * own['gap']:+.1f} points "
            f"({-100 * own['gap_ci_high']:+.1f} to {-100 * own['gap_ci_low']:+.1f})."
        )
    yield from overlap(result)
    if result.classes["overlap"].sum():
        left_in, without = contrast["value"][:, "accuracy"][["with_overlap", EXTERNAL]]
        yield f"With the overlap left in, accuracy would have been {left_in:.1%} in place of {without:.1%}."


def overlap(result: External) -> Iterator[str]:
    if count := result.classes["overlap"].sum():
        was, overlap = "was" if count == 1 else "were", counted(count, "original overlaps", "originals overlap")
        yield f"{overlap} with the run's own data, and {was} set aside."
    elif result.provenance["run"].get("overlap_checked", "all") == "all":
        yield "No image was found to overlap with the run's own data."


def verdict(result: Adaptation) -> Iterator[str]:
    changes, how = result.changes.query("subgroup == ''").set_index("metric"), result.provenance["adaptation"]
    loss, accuracy = changes.loc["log_loss"], changes.loc["accuracy"]
    judged = "is better here than" if loss["ci_high"] < 0 else "is worse here than" if loss["ci_low"] > 0 else None
    yield (
        f"The adapted model {judged or 'is not shown to be better here than'} the original. Its most probable class "
        f"was right for {accuracy['after']:.1%} of the {result.unit}s, against {accuracy['before']:.1%} before "
        f"({_points(accuracy)}). Its log loss, where lower is better, went from {loss['before']:.3f} to "
        f"{loss['after']:.3f} (a change of {loss['ci_low']:+.3f} to {loss['ci_high']:+.3f})."
    )
    yield _CHANGES[how["change"]] + " Its decision rule and its thresholds were set again on these photographs."
    if "referral_recall" in changes.index:
        found = changes.loc["referral_recall"]
        yield f"It referred {found['after']:.1%} of cancers, against {found['before']:.1%} before ({_points(found)})."
    yield from promise(result)
    yield from limits(result)


def promise(result: Adaptation) -> Iterator[str]:
    how, aim = result.provenance["adaptation"], f"{100 * result.recipe.referral.sensitivity:g}%"
    cancers = counted(how["cancers"], "group")
    if result.referral_scope.classes and (reach := how["sensitivity_range"]):
        yield (
            f"The referral threshold aims at {aim} of cancers, and rests on {cancers} with one. For new patients like "
            f"these, expect it to refer between {reach[0]:.0%} and {reach[1]:.0%} of cancers (with 90% confidence)."
        )
    elif result.referral_scope.classes:
        yield (
            f"The adapted model refers every image. A threshold that finds {aim} of cancers needs at least "
            f"{how['cancers_needed']:,} patients or lesions with a cancer, and these data have {how['cancers']:,}."
        )


def limits(result: Adaptation) -> Iterator[str]:
    how = result.provenance["adaptation"]
    if how["new_classes"]:
        yield f"The original model lacked {quoted(how['new_classes'])}, which it has now learnt from these images."
    if how["borrowed"]:
        yield (
            f"There were too few local cases of {quoted(how['borrowed'], 20)} to learn much from. For those it "
            "borrows from the original, and its prediction sets may miss them more often than the commoner classes."
        )
    if shares := how["shares"]:
        listed = ", ".join(f'"{name}" {share:.1%}' for name, share in shares.items())
        yield f"Its probabilities are for a clinic with these class shares: {listed}."
    else:
        yield (
            "Its probabilities are for the mix of classes in these diagnosed photographs. If those are mostly "
            "biopsies, cancer is rarer among all patients and its probability is too high; give the true mix "
            "with --shares."
        )


def more_labels(result: Adaptation) -> str:
    half, whole = (result.learning_curve.iloc[place] for place in (-2, -1))
    groups, gain = result.tested()["group"].nunique(), half["log_loss"] - whole["log_loss"]
    if gain < 0.01:
        bought = "The second half of these labels improved the probabilities little, so more are unlikely to add much"
    else:
        bought = (
            f"The second half of these labels lowered the log loss by {gain:.3f}, and changed accuracy by "
            f"{100 * (whole['accuracy'] - half['accuracy']):+z.1f} points. "
            f"Another {groups:,} would probably add somewhat less"
        )
    return f"{bought}. Twice as many would make every interval about 30% narrower."


def _points(row: pd.Series) -> str:
    return "a change of {:+z.1f} points, {:+z.1f} to {:+z.1f}".format(*100 * row[["difference", "ci_low", "ci_high"]])
