"""Everything between the members' logits and an answer, fitted on held-out logits."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass, field, replace
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np

from skinfold.decisions.abstention import Abstention
from skinfold.decisions.calibration import Calibration, fit_calibration, soft_targets
from skinfold.decisions.cases import COLUMNS
from skinfold.decisions.precision import Targets, f1_at_precision
from skinfold.decisions.referral import Referral
from skinfold.decisions.rule import Goal, decide, fit_class_weights
from skinfold.decisions.weights import EnsembleSettings, Pool, combine, fit_weights, greedy_weights, search_weights

_FEWEST_TO_BLEND = 20  # held-out cases that have every input of a blend


@dataclass(frozen=True)
class Policy:
    """How to fit. A random search for the ensemble's weights needs `Targets` as the goal."""

    goal: Goal | Targets
    offsets: bool = True
    ensemble: EnsembleSettings = field(default_factory=EnsembleSettings)

    @property
    def targets(self) -> Targets | None:
        return self.goal if isinstance(self.goal, Targets) else None

    @property
    def pool(self) -> Pool:
        return "log_probabilities" if self.ensemble.method == "log_loss" else "probabilities"


class Decision(NamedTuple):
    """One model's probabilities (rows x classes), and the class that it predicts for each row."""

    probabilities: np.ndarray
    predicted: np.ndarray


class Outcomes(NamedTuple):
    """A decision, with its prediction sets (rows x classes), and whether each answer is ok, uncertain or unlike."""

    probabilities: np.ndarray
    predicted: np.ndarray
    sets: np.ndarray
    statuses: np.ndarray


@dataclass(frozen=True)
class Readout:
    """From one model's logits to its decision."""

    calibration: Calibration
    class_weights: np.ndarray

    @classmethod
    def fit(cls, calibration: Calibration, logits: np.ndarray, labels: np.ndarray, goal: Goal | Targets) -> Self:
        probabilities = np.exp(calibration.log_probabilities(logits))
        if not isinstance(goal, Targets):
            return cls(calibration, fit_class_weights(probabilities, labels, goal))
        (threshold,) = f1_at_precision(probabilities[None, :, 1], labels == 1, goal).threshold
        return cls(calibration, np.array([threshold, 1 - threshold]))

    def __call__(self, logits: np.ndarray) -> Decision:
        probabilities = np.exp(self.calibration.log_probabilities(logits))
        return Decision(probabilities, decide(probabilities, self.class_weights))


@dataclass(frozen=True)
class Blend:
    """How the members are combined for a case that has these `inputs`. Those of other inputs have no weight."""

    inputs: list[str]
    weights: np.ndarray
    calibration: Calibration


@dataclass(frozen=True)
class Ensemble:
    """Its methods take the members' logits, as members x rows x classes. `readout` is that of their weighted mean.

    Where members see different `inputs`, a case may lack some, and their logits are then NaN. It is answered by the
    first of `blends` whose inputs it has; `weights` are the first's. A member alone answers it with the class `shares`.
    """

    members: list[Readout]
    readout: Readout
    pool: Pool
    weights: np.ndarray
    referral: Referral | None = None
    abstention: Abstention | None = None
    inputs: list[str] = field(default_factory=list)
    blends: list[Blend] = field(default_factory=list)
    shares: list[float] = field(default_factory=list)

    @classmethod
    def fit(
        cls, logits: np.ndarray, labels: np.ndarray, policy: Policy, seed: int = 0, inputs: Sequence[str] = ()
    ) -> Self:
        """Calibrate the members and combine them, with a decision rule for each and for the whole."""
        members = [_member_readout(each, labels, policy) for each in logits]
        calibrated = _calibrated(members, logits)
        if len(set(inputs)) < 2:
            weights, calibration = _blended(calibrated, labels, policy, seed)
            combined = combine(calibrated, weights, policy.pool)
            return cls(members, Readout.fit(calibration, combined, labels, policy.goal), policy.pool, weights)
        blends = []
        for own in _combinations(inputs):
            is_used, rows = np.isin(inputs, own), _have(own, inputs, logits)
            if len(own) == 1 or rows.sum() >= min(_FEWEST_TO_BLEND, len(labels) / 2):
                weights = np.zeros(len(members))
                weights[is_used], calibration = _blended(calibrated[is_used][:, rows], labels[rows], policy, seed)
                blends.append(Blend(own, weights, calibration))
        shares = soft_targets(labels, logits.shape[2]).mean(axis=0).tolist()
        first, own_inputs = blends[0], list(inputs)
        found = cls(members, members[0], policy.pool, first.weights, inputs=own_inputs, blends=blends, shares=shares)
        rule = Readout.fit(Calibration.none(len(shares)), found.log_probabilities(logits), labels, policy.goal)
        return replace(found, readout=Readout(first.calibration, rule.class_weights))

    def decide(self, logits: np.ndarray) -> Decision:
        calibrated = _calibrated(self.members, logits)
        if not self.blends:
            return self.readout(combine(calibrated, self.weights, self.pool))
        log_p = np.full(logits.shape[1:], np.nan)
        for blend in reversed(self.blends):
            stated = blend.calibration.log_probabilities(combine(calibrated, blend.weights, self.pool))
            log_p = np.where(_have(blend.inputs, self.inputs, logits)[:, None], stated, log_p)
        return Decision(np.exp(log_p), decide(np.exp(log_p), self.readout.class_weights))

    def by_member(self, logits: np.ndarray) -> list[Decision]:
        """What each would say alone."""
        stated = np.exp(_calibrated(self.members, logits))
        stated = np.where(np.isnan(logits), self.shares, stated) if self.shares else stated
        return [Decision(own, decide(own, each.class_weights)) for each, own in zip(self.members, stated, strict=True)]

    def log_probabilities(self, logits: np.ndarray) -> np.ndarray:
        return np.log(self.decide(logits).probabilities.clip(1e-12))

    def ood_scores(self, by_member: np.ndarray) -> np.ndarray:
        """The weighted mean of members x rows x scores; of several kinds of photograph, the highest."""
        kinds = [(each.weights, np.isin(self.inputs, each.inputs)) for each in self.blends if len(each.inputs) == 1]
        means = [np.tensordot(weights[own], by_member[own], 1) for weights, own in kinds]
        return np.fmax.reduce(means) if kinds else np.tensordot(self.weights, by_member, 1)

    def outcomes(self, logits: np.ndarray, ood: np.ndarray) -> Outcomes:
        assert self.abstention
        probabilities, predicted = self.decide(logits)
        statuses = self.abstention.statuses(probabilities, predicted, self.ood_scores(ood))
        return Outcomes(probabilities, predicted, self.abstention.sets(probabilities), statuses)

    def only(self, members: list[int]) -> Self:
        """The same ensemble, where the other members have no weight."""
        return replace(self, members=[self.members[each] for each in members], weights=self.weights[members])

    @property
    def uncalibrated(self) -> Self:
        none = Calibration.none(len(self.readout.class_weights))
        members = [replace(each, calibration=none) for each in self.members]
        blends = [replace(each, calibration=none) for each in self.blends]
        return replace(self, members=members, readout=replace(self.readout, calibration=none), blends=blends)

    def to_json(self) -> dict[str, Any]:
        """The files list each member's calibration and class weights, and then the ensemble's."""
        readouts = [*self.members, self.readout]
        blends = [
            {"inputs": each.inputs, "weights": each.weights.tolist()} | each.calibration.to_json()
            for each in self.blends
        ]
        return {
            "calibrations": [each.calibration.to_json() for each in readouts],
            "pool": self.pool,
            "weights": self.weights.tolist(),
            "class_weights": [each.class_weights.tolist() for each in readouts],
            "referral": self.referral and asdict(self.referral),
            "abstention": self.abstention and dict(zip(("floors", "limits"), astuple(self.abstention), strict=True)),
        } | ({"inputs": self.inputs, "blends": blends, "shares": self.shares} if blends else {})

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        *members, readout = (
            Readout(Calibration.from_json(each), np.array(class_weights))
            for each, class_weights in zip(saved["calibrations"], saved["class_weights"], strict=True)
        )
        referral = saved["referral"] and Referral(**saved["referral"])
        abstention = saved["abstention"] and Abstention(saved["abstention"]["floors"], saved["abstention"]["limits"])
        blends = [
            Blend(each["inputs"], np.array(each["weights"]), Calibration.from_json(each))
            for each in saved.get("blends", [])
        ]
        several = saved.get("inputs", []), blends, saved.get("shares", [])
        return cls(members, readout, saved["pool"], np.array(saved["weights"]), referral, abstention, *several)


def _member_readout(logits: np.ndarray, labels: np.ndarray, policy: Policy) -> Readout:
    if not (rows := ~np.isnan(logits[:, 0])).any():
        return Readout(Calibration.none(logits.shape[1]), np.ones(logits.shape[1]))
    logits, labels = logits[rows], labels[rows]
    return Readout.fit(fit_calibration(logits, labels, policy.offsets), logits, labels, policy.goal)


def _combinations(inputs: Sequence[str]) -> list[list[str]]:
    """The fullest first. Each has a photograph."""
    kinds = [each for each in dict.fromkeys(inputs) if each != COLUMNS]
    chosen = [list(each) for count in range(len(kinds), 0, -1) for each in combinations(kinds, count)]
    return [own for each in chosen for own in ([[*each, COLUMNS], each] if COLUMNS in inputs else [each])]


def _have(wanted: list[str], inputs: Sequence[str], logits: np.ndarray) -> np.ndarray:
    return ~np.isnan(logits[np.isin(inputs, wanted), :, 0]).any(axis=0)


def _blended(members: np.ndarray, labels: np.ndarray, policy: Policy, seed: int) -> tuple[np.ndarray, Calibration]:
    settings = policy.ensemble
    if settings.method == "random_search":  # its weights are chosen for the plain mean's threshold
        assert policy.targets
        weights = search_weights(np.exp(members[..., 1]), labels == 1, policy.targets, settings.trials, seed)
        return weights, Calibration.none(members.shape[2])
    if settings.method == "greedy":
        weights = greedy_weights(np.exp(members), labels, settings.most_members, settings.least_gain)
    else:
        weights = fit_weights(members, labels)
    return weights, fit_calibration(combine(members, weights, policy.pool), labels, policy.offsets)


def _calibrated(members: list[Readout], logits: np.ndarray) -> np.ndarray:
    given = zip(members, np.where(np.isnan(logits), 0, logits), strict=True)
    return np.array([each.calibration.log_probabilities(own) for each, own in given])
