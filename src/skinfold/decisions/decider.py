"""Everything between the members' logits and an answer, fitted on held-out logits."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from skinfold.decisions.calibration import Calibration, fit_calibration
from skinfold.decisions.ensemble import Pool, combine, fit_weights, search_weights
from skinfold.decisions.precision import Targets, f1_at_precision
from skinfold.decisions.rule import Goal, decide, fit_class_weights


@dataclass(frozen=True)
class Policy:
    """How to fit. With `random_trials`, whose goal is `Targets`, the ensemble is a plain mean of probabilities."""

    goal: Goal | Targets
    offsets: bool = True
    random_trials: int = 0

    @property
    def targets(self) -> Targets | None:
        return self.goal if isinstance(self.goal, Targets) else None


@dataclass(frozen=True)
class Decider:
    """`calibrations` and `class_weights` have an entry for each member and, last, for the ensemble."""

    calibrations: list[Calibration]
    pool: Pool
    weights: np.ndarray
    class_weights: np.ndarray

    @classmethod
    def fit(cls, logits: np.ndarray, labels: np.ndarray, policy: Policy, seed: int = 0) -> Self:
        """Calibrate the members (members x rows x classes), combine them, then fit each model's decision rule."""
        calibrations = [fit_calibration(member, labels, policy.offsets) for member in logits]
        members = _calibrated(calibrations, logits)
        pool: Pool = "probabilities" if policy.random_trials else "log_probabilities"
        if policy.random_trials and policy.targets:
            weights = search_weights(np.exp(members[..., 1]), labels == 1, policy.targets, policy.random_trials, seed)
            calibrations.append(Calibration.none(logits.shape[2]))
        else:
            weights = fit_weights(members, labels)
            calibrations.append(fit_calibration(combine(members, weights), labels, policy.offsets))
        undecided = cls(calibrations, pool, weights, np.empty(0))
        probabilities = undecided.probabilities(logits)
        if isinstance(policy.goal, Targets):
            threshold = f1_at_precision(probabilities[..., 1], labels == 1, policy.goal).threshold
            return replace(undecided, class_weights=np.stack([threshold, 1 - threshold], axis=1))
        class_weights = [fit_class_weights(each, labels, policy.goal) for each in probabilities]
        return replace(undecided, class_weights=np.array(class_weights))

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Of each member and then of the ensemble."""
        members = _calibrated(self.calibrations[:-1], logits)
        return np.exp([*members, self.calibrations[-1].log_probabilities(combine(members, self.weights, self.pool))])

    def apply(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities and predicted classes, of each member and then of the ensemble."""
        probabilities = self.probabilities(logits)
        return probabilities, np.array(list(map(decide, probabilities, self.class_weights)))

    @property
    def uncalibrated(self) -> Self:
        return replace(self, calibrations=[Calibration.none(len(each.offsets)) for each in self.calibrations])

    def to_json(self) -> dict[str, Any]:
        return {
            "calibrations": [{"scale": each.scale, "offsets": each.offsets.tolist()} for each in self.calibrations],
            "pool": self.pool,
            "weights": self.weights.tolist(),
            "class_weights": self.class_weights.tolist(),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        calibrations = [Calibration(each["scale"], np.array(each["offsets"])) for each in saved["calibrations"]]
        return cls(calibrations, saved["pool"], np.array(saved["weights"]), np.array(saved["class_weights"]))


def _calibrated(calibrations: list[Calibration], logits: np.ndarray) -> np.ndarray:
    return np.array([each.log_probabilities(member) for each, member in zip(calibrations, logits, strict=True)])
