"""The tables of what training did: what each fit chose and scored, every epoch and trial, and each network's size."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from skinfold.decisions.ensemble import Readout
from skinfold.decisions.precision import CASES, f1_at_precision
from skinfold.decisions.rule import threshold
from skinfold.decisions.scores import SCORES
from skinfold.members.base import Row
from skinfold.members.collection import Members
from skinfold.recipe.settings import Recipe
from skinfold.results.names import ENSEMBLE, MOST_LIKELY, ONE_VIEW, REPORTED, UNCALIBRATED
from skinfold.splits.cohort import Cohort
from skinfold.splits.training_sets import FINAL
from skinfold.stats.curves import confusion
from skinfold.stats.metrics import Predictions, measure
from skinfold.training.ensembles import FittedSplit

TRAINING_TABLES = (
    "fold_metrics",
    "choices",
    "epochs",
    "trials",
    "networks",
    "naive",
    "learning_curve",
    "institutions",
    "inputs",
    "revised_labels",
)

_OF_MEMBERS = {
    "epochs": ["fit", "model", "epoch", "stage", "rate", "loss", *SCORES],
    "trials": ["fit", "model", "trial", "generation", "feasible", "chosen", *SCORES],
    "networks": ["model", "timm", "family", "parameters", "gmacs", "ms_a_view", "memory_mib"],
}


def training_tables(
    fitted: list[FittedSplit], cohort: Cohort, recipe: Recipe, members: Members
) -> dict[str, pd.DataFrame]:
    rows = defaultdict[str, list[Row]](list)
    for number, (part, member) in enumerate(members.parts(cohort.spec).items()):
        fits = {part.fit(each.split.name): each.fits[number] for each in fitted}
        for name, own in member.tables(fits, len(cohort.classes)).items():
            rows[name] += [row | {"model": part.name, "fit": row.get("fit", "").partition("/")[0]} for row in own]
    columns = _OF_MEMBERS | {"trials": _OF_MEMBERS["trials"] + list(recipe.search.space) * bool(rows["trials"])}
    tables = {name: pd.DataFrame(rows[name], columns=columns[name]) for name in columns}
    return tables | {
        "epochs": tables["epochs"].astype({"stage": int}),
        "choices": pd.DataFrame(row for each in fitted for row in _choices(each, recipe, cohort, members)),
        "fold_metrics": _fold_table([each for each in fitted if each.split.name != FINAL], cohort, recipe),
    }


def _choices(fitted: FittedSplit, recipe: Recipe, cohort: Cohort, members: Members) -> Iterator[Row]:
    def rule(readout: Readout, probabilities: np.ndarray) -> Row:
        row: Row = {"logit_scale": readout.calibration.scale}
        if len(cohort.classes) > 2:
            weights = zip(cohort.classes, readout.class_weights, strict=True)
            return row | {f"class_weight_{name}": each for name, each in weights}
        row["threshold"] = threshold(readout.class_weights)
        if targets := recipe.policy.targets:
            met = f1_at_precision(probabilities[None, :, 1], split.held_out.labels == 1, targets)
            row["targets_met"] = CASES[met.case[0]]
        return row

    split, ensemble = fitted.split, fitted.ensemble
    alone = ensemble.by_member(fitted.held_out.logits)
    for number, (part, member) in enumerate(members.parts(cohort.spec).items()):
        row = {"fit": split.name, "model": part.name, "weight": ensemble.weights[number]}
        row |= member.choices(fitted.fits[number], replace(split, name=part.fit(split.name)))
        yield row | rule(ensemble.members[number], alone[number].probabilities)
    yield {"fit": split.name, "model": ENSEMBLE} | rule(ensemble.readout, fitted.held_out_probabilities)


def _fold_table(by_fold: list[FittedSplit], cohort: Cohort, recipe: Recipe) -> pd.DataFrame:
    """Each model's metrics in each test fold: as reported, and with one step left out."""
    rows = []
    for fold, fitted in enumerate(by_fold, 1):
        tested = fitted.tested(cohort)
        reported, raw = tested.arrays(), replace(tested, ensemble=tested.ensemble.uncalibrated).arrays()
        likeliest = {name: replace(each, predicted=each.probabilities.argmax(1)) for name, each in reported.items()}
        uncalibrated = {name: replace(each, probabilities=raw[name].probabilities) for name, each in reported.items()}
        variants = {REPORTED: reported, MOST_LIKELY: likeliest, UNCALIBRATED: uncalibrated}
        if any(each.test.plain is not None for each in by_fold):
            plain = FittedSplit.of(fitted.split, fitted.fits, recipe, cohort.spec, plain=True)
            variants[ONE_VIEW] = plain.tested(cohort).arrays()
        rows += [
            {"model": model, "variant": variant, "fold": fold, "images": len(each.labels)} | _measured(each)
            for variant, models in variants.items()
            for model, each in models.items()
        ]
    return pd.DataFrame(rows)


def _measured(rows: Predictions) -> dict[str, float]:
    values = {name: each[0] for name, each in measure(rows, np.ones((1, 1)))[0].items()}
    if rows.classes > 2:
        return values
    (tn, fp), (fn, tp) = confusion(rows.labels, rows.predicted, 2)
    return values | {"tp": tp, "fp": fp, "tn": tn, "fn": fn}
