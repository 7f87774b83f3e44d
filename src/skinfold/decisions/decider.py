"""Everything between the members' logits and an answer, fitted on held-out logits."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skinfold.decisions.calibration import Calibration, fit_calibration
from skinfold.decisions.ensemble import combine, fit_weights
from skinfold.decisions.rule import Goal, decide, fit_class_weights


@dataclass(frozen=True)
class Decider:
    """`calibrations` and `class_weights` have an entry for each member and, last, for the ensemble."""

    calibrations: list[Calibration]
    weights: np.ndarray
    class_weights: np.ndarray

    @classmethod
    def fit(cls, logits: np.ndarray, labels: np.ndarray, goal: Goal) -> Self:
        """Calibrate the members (members x rows x classes), combine them, then calibrate the ensemble."""
        calibrations = [fit_calibration(member, labels) for member in logits]
        members = _calibrated(calibrations, logits)
        weights = fit_weights(members, labels)
        calibrations.append(fit_calibration(combine(members, weights), labels))
        probabilities = _probabilities(calibrations, weights, logits)
        return cls(calibrations, weights, np.array([fit_class_weights(each, labels, goal) for each in probabilities]))

    def apply(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities and predicted classes, of each member and then of the ensemble."""
        probabilities = _probabilities(self.calibrations, self.weights, logits)
        return probabilities, np.array(list(map(decide, probabilities, self.class_weights)))

    def to_json(self) -> dict[str, Any]:
        return {
            "calibrations": [{"scale": each.scale, "offsets": each.offsets.tolist()} for each in self.calibrations],
            "weights": self.weights.tolist(),
            "class_weights": self.class_weights.tolist(),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        calibrations = [Calibration(each["scale"], np.array(each["offsets"])) for each in saved["calibrations"]]
        return cls(calibrations, np.array(saved["weights"]), np.array(saved["class_weights"]))


def _calibrated(calibrations: list[Calibration], logits: np.ndarray) -> np.ndarray:
    return np.array([each.log_probabilities(member) for each, member in zip(calibrations, logits, strict=True)])


def _probabilities(calibrations: list[Calibration], weights: np.ndarray, logits: np.ndarray) -> np.ndarray:
    members = _calibrated(calibrations[:-1], logits)
    return np.exp([*members, calibrations[-1].log_probabilities(combine(members, weights))])
