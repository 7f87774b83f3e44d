"""Adapting a model to a clinic: choosing a correction by cross-validation, and fitting its thresholds again."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from skinfold.decisions.abstention import (
    Abstention,
    AbstentionSettings,
    conformal_quantile,
    one_of_each,
    ood_thresholds,
)
from skinfold.decisions.calibration import Calibration, log_softmax
from skinfold.decisions.correction import CHANGES, UNCHANGED, USUAL, Basis, Change, Correction, fit_change
from skinfold.decisions.ensemble import Ensemble, Readout
from skinfold.decisions.referral import Referral
from skinfold.decisions.rule import Goal, fit_class_weights

OUTSIDE = -1  # the label of a diagnosis that is none of the classes

_ROBUST_SDS = 4.0  # above the median OOD score; a stray picture among the local ones must not set the threshold


@dataclass(frozen=True)
class Local:
    """A clinic's images as the model sees them, with their class numbers and group numbers."""

    log_p: np.ndarray
    features: np.ndarray
    ood: np.ndarray
    labels: np.ndarray
    is_cancer: np.ndarray
    groups: np.ndarray

    def only(self, wanted: np.ndarray) -> "Local":
        return Local(*(each[wanted] for each in vars(self).values()))


@dataclass(frozen=True)
class Adapted:
    """`ensemble` has one member, whose logits are the corrected ones."""

    change: Change
    correction: Correction
    ensemble: Ensemble

    def logits(self, local: Local) -> np.ndarray:
        return self.correction(local.log_p, local.features)[None]


@dataclass(frozen=True)
class Adapter:
    """`cancers` are the classes to refer, and `shares` gives the clinic's true class shares from the sample's.

    `folds` takes labels and groups, and gives each row a fold. Unless it `can_refer`, every image is referred.
    """

    original: Ensemble
    classes: int
    cancers: list[int]
    can_refer: bool
    goal: Goal
    sensitivity: float
    abstention: AbstentionSettings
    folds: Callable[[np.ndarray, np.ndarray], np.ndarray]
    shares: Callable[[np.ndarray], np.ndarray] | None = None

    def fit(self, local: Local) -> Adapted:
        basis, folds = Basis.of(local.features), self.folds(local.labels, local.groups)
        changes = [each for each in CHANGES if each.name != UNCHANGED or self.classes == local.log_p.shape[1]]
        targets, held_out = self.targets(local), np.empty((len(changes), len(local.labels), self.classes))
        for out in (folds == each for each in np.unique(folds)):
            for number, change in enumerate(changes):
                fitted = fit_change(change, local.log_p[~out], basis.scores[~out], targets[~out])
                held_out[number, out] = fitted(local.log_p[out], basis.scores[out])
        best = _chosen(changes, -(log_softmax(held_out) * targets).sum(axis=2), local.groups)
        correction = basis.correction(fit_change(changes[best], local.log_p, basis.scores, targets))
        return Adapted(changes[best], correction, self._ensemble(local, held_out[best]))

    def targets(self, local: Local) -> np.ndarray:
        """A group counts once for each of its classes, however many images it has."""
        marks = local.labels[:, None] == np.arange(self.classes)
        cells = np.unique(local.groups * (self.classes + 1) + local.labels, return_inverse=True)[1]
        return marks / np.bincount(cells)[cells, None]

    def _ensemble(self, local: Local, logits: np.ndarray) -> Ensemble:
        """Its rules, from out-of-fold logits."""
        is_known, none = local.labels != OUTSIDE, Calibration.none(self.classes)
        sample = np.exp(log_softmax(logits[is_known])).mean(axis=0)
        ratios = self.shares(sample) / sample if self.shares else np.ones(self.classes)
        calibration = Calibration(1.0, np.log(ratios))
        stated = np.exp(calibration.log_probabilities(logits))
        # The decision rule is for the clinic's population, so each row stands for as many cases as it would be there.
        known, labels = stated[is_known], local.labels[is_known]
        reach = ratios[labels].cumsum() / ratios[labels].sum()
        rows = np.searchsorted(reach, np.linspace(0, 1, 20 * len(labels), endpoint=False), "right")
        readout = Readout(calibration, fit_class_weights(known[rows], labels[rows], self.goal))
        ensemble = Ensemble([Readout(none, np.ones(self.classes))], readout, "log_probabilities", np.ones(1))
        return replace(
            ensemble, referral=self._referral(local, stated), abstention=self._abstention(local, stated, ratios)
        )

    def _referral(self, local: Local, stated: np.ndarray) -> Referral | None:
        rule = Referral(self.cancers, 0.0)
        if self.can_refer and local.is_cancer.any():
            groups = local.groups[local.is_cancer]
            risks = rule.risk(stated)[local.is_cancer][one_of_each(groups, 0 * groups, 0)]
            rule = replace(rule, threshold=conformal_quantile(risks, 1 - self.sensitivity, risks.min()))
        return rule if self.cancers else None

    def _abstention(self, local: Local, stated: np.ndarray, ratios: np.ndarray) -> Abstention:
        assert self.original.abstention
        old, chosen = self.original.abstention, one_of_each(local.groups, local.labels + 1, 0)
        chosen = chosen[local.labels[chosen] != OUTSIDE]
        thresholds = _set_thresholds(stated[chosen], local.labels[chosen], ratios, 1 - self.abstention.coverage)
        median = np.median(local.ood, axis=0)
        highest = median + _ROBUST_SDS * 1.4826 * np.median(np.abs(local.ood - median), axis=0)
        local_ones = ood_thresholds(np.maximum(local.ood, old.ood_thresholds), self.abstention.unlike)
        return Abstention(thresholds, np.maximum(old.ood_thresholds, np.minimum(local_ones, highest)).tolist())


def _chosen(changes: list[Change], losses: np.ndarray, groups: np.ndarray) -> int:
    """From losses as changes x rows. So few labels choose noisily, so each step needs a gain that is over its error."""

    def is_better(new: int, old: int) -> bool:
        gains = np.bincount(np.unique(groups, return_inverse=True)[1], losses[old] - losses[new])
        return gains.mean() > gains.std(ddof=1) / np.sqrt(len(gains))

    best, usual = int(losses.sum(axis=1).argmin()), changes.index(USUAL)
    if changes[0].name == UNCHANGED and not is_better(best, 0):
        return 0
    is_safe = changes[0].name != UNCHANGED or is_better(usual, 0)
    return usual if is_safe and not is_better(best, usual) else best


def _set_thresholds(stated: np.ndarray, labels: np.ndarray, ratios: np.ndarray, miss: float) -> list[float]:
    """One conformal quantile for all the classes, since a hundred labels cannot give one for each.

    Each class's threshold is in proportion to the root of its mean probability, so that rare ones are not all missed.
    """
    weights = ratios[labels] / ratios[labels].mean()
    units = np.sqrt(np.average(stated, axis=0, weights=weights)).clip(1e-6)
    scores = (stated / units)[np.arange(len(labels)), labels]
    order = np.argsort(scores)
    rank = np.searchsorted(weights[order].cumsum(), miss * (len(labels) + 1) + 1e-9)
    return (units * scores[order][max(0, rank - 1)]).tolist()
