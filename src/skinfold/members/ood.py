"""Two out-of-distribution (OOD) scores: how unlike the training images a picture is, from its features.

The first is the log of its distance from the nearest cluster of training images, in units of that cluster's radius.
The second is how far it lies towards the decoys, from 0 at the training images' mean to 1 at theirs. Both discount
whatever changes when the same photograph is saved at another size or quality.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, cg
from torch.nn import functional

from skinfold.files import Arrays
from skinfold.images import decoys
from skinfold.jobs.job import OOD
from skinfold.members.scaling import centre_and_scale, standardised

METHOD = (2, decoys.METHOD)  # part of each job's inputs
MOST_ROWS = 2000
RESAVED = 48  # training images that are saved again, to learn what the file alone changes

_WIDTH = 512  # features are summed into this many, with random signs, which keeps distances and saves time
_FILE_WEIGHT, _FILE_DIRECTIONS, _FILE_COST = 10.0, 16, 1.0
_CLUSTERS, _ROUNDS = 32, 8
_FEWEST_IMAGES, _FEWEST_FOLDS = 5, 3  # in a cluster, so that no centre in a model folder describes one person
_RIDGE = 30.0  # the direction of the decoys avoids only those in which the training images vary more than this


@dataclass(frozen=True)
class OodScorer:
    mean: torch.Tensor
    scale: torch.Tensor
    whitening: torch.Tensor
    direction: torch.Tensor
    centres: torch.Tensor
    radii: torch.Tensor  # squared

    def __call__(self, features: torch.Tensor) -> torch.Tensor:
        """Rows x the two scores."""
        scores = standardised(features.clone(), self.mean, self.scale)
        points = _folded(scores, len(self.whitening)) @ self.whitening
        distance, nearest = (points[:, None] - self.centres).square().mean(dim=2).min(dim=1, keepdim=True)
        return torch.cat([(distance / self.radii[nearest] + 1e-6).log(), scores @ self.direction], dim=1)

    def of(self, features: np.ndarray) -> np.ndarray:
        return self(torch.from_numpy(features)).double().numpy()

    def arrays(self) -> Arrays:
        return {OOD + name: each.numpy() for name, each in vars(self).items()}

    @classmethod
    def saved(cls, arrays: Arrays) -> Self:
        """Format 1 had one cluster, at the mean."""
        found = {name.removeprefix(OOD): torch.tensor(each) for name, each in arrays.items() if name.startswith(OOD)}
        return cls(**{"centres": torch.zeros(1, len(found["whitening"])), "radii": torch.ones(1)} | found)


def fit_ood_scorer(
    features: np.ndarray, folds: np.ndarray, decoy_features: np.ndarray, file_changes: np.ndarray
) -> OodScorer:
    """`folds` never split a group. `file_changes` is how a few images' features change when they are saved again."""
    own, changes = torch.tensor(features), torch.tensor(file_changes)
    (rows, width), (mean, scale) = own.shape, centre_and_scale(own, torch.arange(len(own)))
    signs = torch.from_numpy(np.random.default_rng(0).choice(np.array([-1, 1], np.float32), width))
    scale = signs * (scale**-2 + _FILE_WEIGHT * changes.square().sum(dim=0) / max(1, len(changes))).rsqrt()
    own, changes = standardised(own, mean, scale), changes * scale
    ignored = torch.linalg.svd(_folded(changes, _WIDTH), full_matrices=False).Vh[: min(_FILE_DIRECTIONS, width // 8)]
    whitening = torch.eye(_WIDTH) - ignored.T @ ignored

    def spread(vector: np.ndarray) -> np.ndarray:
        along = torch.tensor(vector)
        return (own @ along @ own / rows + _FILE_COST * changes @ along @ changes).numpy() + _RIDGE * vector

    towards = standardised(torch.tensor(decoy_features), mean, scale).mean(dim=0).numpy()
    direction = cg(LinearOperator((width, width), spread, dtype=np.float32), towards, rtol=0.01, maxiter=30)[0]
    direction = torch.tensor(direction / (direction @ towards + 1e-12))[:, None]
    return OodScorer(mean, scale, whitening, direction, *_clusters(_folded(own, _WIDTH) @ whitening, folds))


def _clusters(points: torch.Tensor, folds: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    """By k-means from the first rows, which are in content order. A small cluster's radius leans to the usual one."""
    centres = points[: max(1, min(_CLUSTERS, len(points) // 10))]
    in_fold = torch.tensor(np.unique(folds)[:, None] == folds).float()
    for _ in range(_ROUNDS):
        members = functional.one_hot(torch.cdist(points, centres).argmin(dim=1), len(centres)).float()
        counts = in_fold @ members
        kept = (counts.sum(dim=0) >= _FEWEST_IMAGES) & (counts.count_nonzero(dim=0) >= _FEWEST_FOLDS)
        members = members[:, kept] if kept.any() else torch.ones(len(points), 1)
        centres = members.T @ points / members.sum(dim=0)[:, None]
    distance, nearest = torch.cdist(points, centres).square().div(_WIDTH).min(dim=1)
    total, count = (torch.bincount(nearest, each, len(centres)) for each in (distance, None))
    return centres, ((total + 3 * distance.mean()) / (count + 2)).clamp(min=1e-6)


def _folded(scores: torch.Tensor, width: int) -> torch.Tensor:
    return functional.pad(scores, (0, -int(scores.shape[1]) % width)).unflatten(1, (-1, width)).sum(dim=1)
