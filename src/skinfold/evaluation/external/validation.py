"""The tables of an external validation."""

import numpy as np
import pandas as pd

from skinfold.evaluation.audit import image_table, pair_table, rejected_table
from skinfold.evaluation.referral import referral_rows
from skinfold.evaluation.tables import evaluate
from skinfold.leakage.groups import CONFLICT, OVERLAP
from skinfold.leakage.reference_index import ReferenceIndex
from skinfold.recipe.settings import Recipe
from skinfold.results.names import CV, ENSEMBLE, HOLDOUT
from skinfold.results.predictions import Tested, as_arrays, prediction_table, strata_of
from skinfold.results.types import Study
from skinfold.splits.cohort import Cohort
from skinfold.stats.intervals import estimate

OUTSIDE_REASON = "not one of the run's classes"

_CONTRASTED = ["metric", "images", "value", "ci_low", "ci_high"]


def data_tables(
    cohort: Cohort, classes: list[str], matches: pd.DataFrame, seen: ReferenceIndex
) -> dict[str, pd.DataFrame]:
    images = cohort.images
    is_outside = ~images["label"].isin(classes) & ~images["role"].isin([OVERLAP, CONFLICT])
    outside = [
        (row.path, f"{OUTSIDE_REASON}: {row.label}" if row.label else "no label")
        for row in images[is_outside].itertuples()
    ]
    accepted, rejected = image_table(cohort), rejected_table(cohort)
    rejected = pd.concat([rejected, pd.DataFrame(outside, columns=rejected.columns, dtype=str)])

    originals = images[images["is_original"]]
    clean, names = originals[originals["role"].ne(OVERLAP)], [*classes, *sorted(set(originals["label"]) - set(classes))]
    counts = {
        "images": clean["label"].value_counts(),
        "groups": clean.groupby("label")["group"].nunique(),
        "overlap": originals["label"][originals["role"].eq(OVERLAP)].value_counts(),
    }
    by_class = pd.DataFrame({name: each.reindex(names, fill_value=0) for name, each in counts.items()})
    matches = matches.assign(
        path=images["path"].to_numpy()[matches["row"]],
        run_path=np.array(seen.paths)[matches["run_row"].to_numpy(int)],
        score=matches["score"].astype(float).round(4),
    )
    return {
        "images": accepted[~accepted["path"].isin(images["path"][is_outside])].reset_index(drop=True),
        "rejected": rejected.sort_values("path", ignore_index=True),
        "pairs": pair_table(cohort),
        "overlap": matches[["path", "run_path", "kind", "score"]].sort_values(["path", "run_path"], ignore_index=True),
        "classes": by_class.assign(in_run=by_class.index.isin(classes).astype(int)).rename_axis("class").reset_index(),
    }


def score_tables(everything: Tested, cohort: Cohort, study: Study | None, recipe: Recipe) -> dict[str, pd.DataFrame]:
    clean = everything.only(everything.images["role"].ne(OVERLAP).to_numpy())
    scored = clean.scored
    referrals = referral_rows(prediction_table(clean), clean.outcomes(), clean.ensemble.referral, clean.classes)
    own = {"outcomes": scored.outcomes(), "referrals": referrals, "spread": scored.spread()}
    tables = evaluate(prediction_table(scored), cohort.attributes, clean.classes, recipe, ENSEMBLE, **own)

    def estimated(rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows[rows["model"].eq(ENSEMBLE)]
        arrays = as_arrays(rows, clean.classes, strata_of(rows, recipe.analysis))
        found = estimate(arrays, np.zeros(len(rows)), recipe.resamples)
        overall = [(name, len(rows), e.value, e.ci_low, e.ci_high) for (name, of), e in found.items() if of is None]
        return pd.DataFrame(overall, columns=_CONTRASTED)

    external = tables["metrics"][tables["metrics"]["model"].eq(ENSEMBLE)].assign(images=len(scored.images))[_CONTRASTED]
    has_overlap = len(everything.scored.images) > len(scored.images)
    with_overlap = estimated(prediction_table(everything.scored)) if has_overlap else external
    compared = {"external": external, "with_overlap": with_overlap}
    if study and len(internal := study.tested()[lambda rows: rows["label"].isin(scored.images["label"])]):
        compared[study.main_split] = estimated(internal)
    contrast = pd.concat([table.assign(on=name) for name, table in compared.items()], ignore_index=True)
    return tables | {"contrast": _with_gaps(contrast[["on", *_CONTRASTED]])}


def _with_gaps(contrast: pd.DataFrame) -> pd.DataFrame:
    """Each value minus the external one. Between independent samples, the interval is by Zou and Donner (2008)."""
    external = contrast[contrast["on"].eq("external")].set_index("metric").loc[contrast["metric"]]
    value, low, high = (external[name].to_numpy() for name in ("value", "ci_low", "ci_high"))
    gap, is_internal = contrast["value"] - value, contrast["on"].isin([CV, HOLDOUT])
    below = np.hypot(contrast["value"] - contrast["ci_low"], high - value).where(is_internal)
    above = np.hypot(contrast["ci_high"] - contrast["value"], value - low).where(is_internal)
    return contrast.assign(gap=gap, gap_ci_low=gap - below, gap_ci_high=gap + above)
