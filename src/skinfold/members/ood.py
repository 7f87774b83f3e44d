"""Two out-of-distribution (OOD) scores: how unlike the training images a picture is, from its features.

The first is the log of a shrunk Mahalanobis distance, which finds cats, documents and blank frames. The second is how
far the picture lies towards the decoys, from 0 at the training images' mean to 1 at theirs, which finds dermoscopy.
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

METHOD = (1, decoys.METHOD)  # part of each job's inputs
MOST_ROWS = 2000

_WIDTH = 256  # features are summed into this many, with random signs, so that a small study can estimate a covariance
_SHRINKAGE = 0.05
_RIDGE = 30.0  # the direction of the decoys avoids only those in which the training images vary more than this
_NAMES = ("mean", "scale", "whitening", "direction")


@dataclass(frozen=True)
class OodScorer:
    mean: torch.Tensor
    scale: torch.Tensor
    whitening: torch.Tensor
    direction: torch.Tensor

    def __call__(self, features: torch.Tensor) -> torch.Tensor:
        """Rows x the two scores."""
        scores = standardised(features.clone(), self.mean, self.scale)
        distance = (_folded(scores) @ self.whitening).square().mean(dim=1, keepdim=True)
        return torch.cat([(distance + 1e-6).log(), scores @ self.direction], dim=1)

    def of(self, features: np.ndarray) -> np.ndarray:
        return self(torch.from_numpy(features)).double().numpy()

    def arrays(self) -> Arrays:
        return {OOD + name: getattr(self, name).numpy() for name in _NAMES}

    @classmethod
    def saved(cls, arrays: Arrays) -> Self:
        return cls(*(torch.tensor(arrays[OOD + name]) for name in _NAMES))


def fit_ood_scorer(features: np.ndarray, decoy_features: np.ndarray) -> OodScorer:
    own = torch.tensor(features)
    (rows, width), (mean, scale) = own.shape, centre_and_scale(own, torch.arange(len(own)))
    scale *= torch.from_numpy(np.random.default_rng(0).choice(np.array([-1, 1], np.float32), width))
    own = standardised(own, mean, scale)
    folded = _folded(own).double()
    covariance = folded.T @ folded / rows
    covariance += (_SHRINKAGE * covariance.diagonal().mean() + 1e-6) * torch.eye(_WIDTH)
    whitening = torch.linalg.inv(torch.linalg.cholesky(covariance)).T.float()

    def spread(vector: np.ndarray) -> np.ndarray:
        return (own @ torch.tensor(vector) @ own).numpy() / rows + _RIDGE * vector

    towards = standardised(torch.tensor(decoy_features), mean, scale).mean(dim=0).numpy()
    direction = cg(LinearOperator((width, width), spread, dtype=np.float32), towards, rtol=0.01, maxiter=30)[0]
    return OodScorer(mean, scale, whitening, torch.tensor(direction / (direction @ towards + 1e-12))[:, None])


def _folded(scores: torch.Tensor) -> torch.Tensor:
    return functional.pad(scores, (0, -int(scores.shape[1]) % _WIDTH)).unflatten(1, (-1, _WIDTH)).sum(dim=1)
