"""Everything between the members' logits and an answer, fitted on held-out logits."""

from dataclasses import asdict, astuple, dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from skinfold.decisions.abstention import Abstention
from skinfold.decisions.calibration import Calibration, fit_calibration
from skinfold.decisions.precision import Targets, f1_at_precision
from skinfold.decisions.referral import Referral
from skinfold.decisions.rule import Goal, decide, fit_class_weights
from skinfold.decisions.weights import EnsembleSettings, Pool, combine, fit_weights, greedy_weights, search_weights


@dataclass(frozen=True)
class Policy:
    """How to fit. A random search for the ensemble's weights needs `Targets` as the goal."""

    goal: Goal | Targets
    offsets: bool = True
    ensemble: EnsembleSettings = field(default_factory=EnsembleSettings)

    @property
    def targets(self) -> Targets | None:
        return self.goal if isinstance(self.goal, Targets) else None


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
class Ensemble:
    """Its methods take the members' logits, as members x rows x classes. `readout` is that of their weighted mean."""

    members: list[Readout]
    readout: Readout
    pool: Pool
    weights: np.ndarray
    referral: Referral | None = None
    abstention: Abstention | None = None

    @classmethod
    def fit(cls, logits: np.ndarray, labels: np.ndarray, policy: Policy, seed: int = 0) -> Self:
        """Calibrate the members and combine them, with a decision rule for each and for the whole."""
        goal, offsets = policy.goal, policy.offsets
        members = [Readout.fit(fit_calibration(each, labels, offsets), each, labels, goal) for each in logits]
        calibrated = _calibrated(members, logits)
        weights, pool = _weights(calibrated, labels, policy, seed)
        combined = combine(calibrated, weights, pool)
        if policy.ensemble.method == "random_search":  # its weights were chosen for the plain mean's threshold
            calibration = Calibration.none(logits.shape[2])
        else:
            calibration = fit_calibration(combined, labels, policy.offsets)
        return cls(members, Readout.fit(calibration, combined, labels, policy.goal), pool, weights)

    def decide(self, logits: np.ndarray) -> Decision:
        return self.readout(combine(_calibrated(self.members, logits), self.weights, self.pool))

    def log_probabilities(self, logits: np.ndarray) -> np.ndarray:
        return np.log(self.decide(logits).probabilities.clip(1e-12))

    def ood_scores(self, by_member: np.ndarray) -> np.ndarray:
        """The weighted mean of members x rows x scores."""
        return np.tensordot(self.weights, by_member, 1)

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
        return replace(self, members=members, readout=replace(self.readout, calibration=none))

    def to_json(self) -> dict[str, Any]:
        """The files list each member's calibration and class weights, and then the ensemble's."""
        readouts = [*self.members, self.readout]
        return {
            "calibrations": [
                {"scale": each.calibration.scale, "offsets": each.calibration.offsets.tolist()} for each in readouts
            ],
            "pool": self.pool,
            "weights": self.weights.tolist(),
            "class_weights": [each.class_weights.tolist() for each in readouts],
            "referral": self.referral and asdict(self.referral),
            "abstention": self.abstention and dict(zip(("floors", "limits"), astuple(self.abstention), strict=True)),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        *members, readout = (
            Readout(Calibration(each["scale"], np.array(each["offsets"])), np.array(class_weights))
            for each, class_weights in zip(saved["calibrations"], saved["class_weights"], strict=True)
        )
        referral = saved["referral"] and Referral(**saved["referral"])
        abstention = saved["abstention"] and Abstention(saved["abstention"]["floors"], saved["abstention"]["limits"])
        return cls(members, readout, saved["pool"], np.array(saved["weights"]), referral, abstention)


def _weights(members: np.ndarray, labels: np.ndarray, policy: Policy, seed: int) -> tuple[np.ndarray, Pool]:
    settings = policy.ensemble
    if settings.method == "greedy":
        return greedy_weights(np.exp(members), labels, settings.most_members, settings.least_gain), "probabilities"
    if settings.method == "random_search":
        assert policy.targets
        positive = np.exp(members[..., 1])
        return search_weights(positive, labels == 1, policy.targets, settings.trials, seed), "probabilities"
    return fit_weights(members, labels), "log_probabilities"


def _calibrated(members: list[Readout], logits: np.ndarray) -> np.ndarray:
    return np.array([each.calibration.log_probabilities(own) for each, own in zip(members, logits, strict=True)])
