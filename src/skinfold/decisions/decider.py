"""Everything between the members' logits and an answer, fitted on held-out logits."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from skinfold.decisions.abstention import Abstention
from skinfold.decisions.calibration import Calibration, fit_calibration
from skinfold.decisions.ensemble import EnsembleSettings, Pool, combine, fit_weights, greedy_weights, search_weights
from skinfold.decisions.precision import Targets, f1_at_precision
from skinfold.decisions.referral import Referral
from skinfold.decisions.rule import Goal, decide, fit_class_weights


@dataclass(frozen=True)
class Policy:
    """How to fit. A random search for the ensemble's weights needs `Targets` as the goal."""

    goal: Goal | Targets
    offsets: bool = True
    ensemble: EnsembleSettings = field(default_factory=EnsembleSettings)

    @property
    def targets(self) -> Targets | None:
        return self.goal if isinstance(self.goal, Targets) else None


@dataclass(frozen=True)
class Outcomes:
    """The ensemble's, for each row. `sets` is rows x classes."""

    probabilities: np.ndarray
    predicted: np.ndarray
    sets: np.ndarray
    statuses: np.ndarray


@dataclass(frozen=True)
class Decider:
    """`calibrations` and `class_weights` have an entry for each member and, last, for the ensemble."""

    calibrations: list[Calibration]
    pool: Pool
    weights: np.ndarray
    class_weights: np.ndarray
    referral: Referral | None = None
    abstention: Abstention | None = None

    @classmethod
    def fit(cls, logits: np.ndarray, labels: np.ndarray, policy: Policy, seed: int = 0) -> Self:
        """Calibrate the members (members x rows x classes), combine them, then fit each model's decision rule."""
        calibrations = [fit_calibration(member, labels, policy.offsets) for member in logits]
        members = _calibrated(calibrations, logits)
        weights, pool = _weights(members, labels, policy, seed)
        if policy.ensemble.method == "random_search":  # its weights were chosen for the plain mean's threshold
            calibrations.append(Calibration.none(logits.shape[2]))
        else:
            calibrations.append(fit_calibration(combine(members, weights, pool), labels, policy.offsets))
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

    def novelty(self, by_member: np.ndarray) -> np.ndarray:
        """The ensemble's, from members x rows x measures."""
        return np.tensordot(self.weights, by_member, 1)

    def outcomes(self, logits: np.ndarray, novelty: np.ndarray) -> Outcomes:
        assert self.abstention
        probabilities, predicted = (each[-1] for each in self.apply(logits))
        statuses = self.abstention.statuses(probabilities, predicted, self.novelty(novelty))
        return Outcomes(probabilities, predicted, self.abstention.sets(probabilities), statuses)

    def only(self, members: list[int]) -> Self:
        """The same ensemble, where the other members have no weight."""
        kept = [*members, len(self.weights)]
        calibrations, class_weights = [self.calibrations[each] for each in kept], self.class_weights[kept]
        return replace(self, calibrations=calibrations, weights=self.weights[members], class_weights=class_weights)

    @property
    def uncalibrated(self) -> Self:
        return replace(self, calibrations=[Calibration.none(len(each.offsets)) for each in self.calibrations])

    def to_json(self) -> dict[str, Any]:
        return {
            "calibrations": [{"scale": each.scale, "offsets": each.offsets.tolist()} for each in self.calibrations],
            "pool": self.pool,
            "weights": self.weights.tolist(),
            "class_weights": self.class_weights.tolist(),
            "referral": self.referral and asdict(self.referral),
            "abstention": self.abstention and asdict(self.abstention),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        calibrations = [Calibration(each["scale"], np.array(each["offsets"])) for each in saved["calibrations"]]
        referral = saved["referral"] and Referral(**saved["referral"])
        abstention = saved["abstention"] and Abstention(**saved["abstention"])
        weights, class_weights = np.array(saved["weights"]), np.array(saved["class_weights"])
        return cls(calibrations, saved["pool"], weights, class_weights, referral, abstention)


def _weights(members: np.ndarray, labels: np.ndarray, policy: Policy, seed: int) -> tuple[np.ndarray, Pool]:
    settings = policy.ensemble
    if settings.method == "greedy":
        return greedy_weights(np.exp(members), labels, settings.most_members, settings.least_gain), "probabilities"
    if settings.method == "random_search":
        assert policy.targets
        return search_weights(
            np.exp(members[..., 1]), labels == 1, policy.targets, settings.trials, seed
        ), "probabilities"
    return fit_weights(members, labels), "log_probabilities"


def _calibrated(calibrations: list[Calibration], logits: np.ndarray) -> np.ndarray:
    return np.array([each.log_probabilities(member) for each, member in zip(calibrations, logits, strict=True)])
