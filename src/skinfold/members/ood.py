"""Two out-of-distribution (OOD) scores: how unlike the training images a picture is, from its features.

The first is the log of its Mahalanobis distance from them (Lee et al. 2018), in the blocks of features from the
middle depths that they fill least, which leave the most room to notice. The second is how far it lies towards the
decoys, from 0 at the training images' mean to 1 at theirs. Both discount whatever changes when the same photograph
is saved at another size or quality.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from skinfold.files import Arrays
from skinfold.images import decoys, resaving
from skinfold.jobs.job import OOD
from skinfold.members.scaling import centre_and_scale, standardised

METHOD = (4, decoys.METHOD, resaving.METHOD)  # part of each job's inputs
MOST_ROWS = 2000

_BLOCK, _BLOCKS = 384, 2  # neighbouring features that share a covariance, and how many such blocks are kept
_FILE_WEIGHT = 10.0  # what the file alone changes counts as this many times its variance
_DISTANCE_RIDGE, _SLOPE_RIDGE, _DIRECTION_RIDGE = 0.02, 5.0, 1.0
_DIRECTION_ROWS = 1000
_ROWS_AN_AXIS, _FEWEST_AXES = 32, 4
_TINY = 1e-6


@dataclass(frozen=True)
class OodScorer(ABC):
    mean: torch.Tensor
    scale: torch.Tensor
    direction: torch.Tensor

    def __call__(self, features: torch.Tensor) -> torch.Tensor:
        """Rows x the two scores."""
        scores = standardised(features.clone(), self.mean, self.scale)
        return torch.cat([self.distance(scores), scores @ self.direction], dim=1)

    @abstractmethod
    def distance(self, scores: torch.Tensor) -> torch.Tensor: ...

    def of(self, features: np.ndarray) -> np.ndarray:
        return self(torch.from_numpy(features)).double().numpy()

    def arrays(self) -> Arrays:
        return {OOD + name: each.contiguous().numpy() for name, each in vars(self).items()}

    @staticmethod
    def saved(arrays: Arrays) -> "OodScorer":
        found = {name.removeprefix(OOD): torch.tensor(each) for name, each in arrays.items() if name.startswith(OOD)}
        if "columns" in found:
            return _ByBlocks(**found)
        return _BySums(**{"centres": torch.zeros(1, len(found["whitening"])), "radii": torch.ones(1)} | found)


@dataclass(frozen=True)
class _ByBlocks(OodScorer):
    """Each block has its `columns`, its `whitening` and a weight. `slopes` and `usual` give the expected score."""

    columns: torch.Tensor
    whitening: torch.Tensor
    weights: torch.Tensor
    slopes: torch.Tensor
    usual: torch.Tensor

    def distance(self, scores: torch.Tensor) -> torch.Tensor:
        blocks = scores[:, self.columns].transpose(0, 1)
        found = ((blocks @ self.whitening).square().sum(dim=2) + _TINY).log()
        return (found - (blocks @ self.slopes)[..., 0] - self.usual).T @ self.weights


@dataclass(frozen=True)
class _BySums(OodScorer):
    """As earlier run folders hold it: the distance from the nearest centre, on signed sums of the features."""

    whitening: torch.Tensor
    centres: torch.Tensor
    radii: torch.Tensor

    def distance(self, scores: torch.Tensor) -> torch.Tensor:
        width = len(self.whitening)
        sums = functional.pad(scores, (0, -int(scores.shape[1]) % width)).unflatten(1, (-1, width)).sum(dim=1)
        squares = ((sums @ self.whitening)[:, None] - self.centres).square().mean(dim=2)
        distance, nearest = squares.min(dim=1, keepdim=True)
        return (distance / self.radii[nearest] + _TINY).log()


def fit_ood_scorer(features: np.ndarray, decoy_features: np.ndarray, file_changes: np.ndarray) -> OodScorer:
    """`file_changes` is how a few images' features change when they are saved again."""
    own = torch.tensor(features)
    changes = torch.tensor(file_changes) * (_FILE_WEIGHT / max(1, len(file_changes))) ** 0.5
    mean, scale = centre_and_scale(own, torch.arange(len(own)))
    scale = (scale**-2 + changes.square().sum(dim=0)).rsqrt()
    own, strangers = standardised(own, mean, scale), standardised(torch.tensor(decoy_features), mean, scale)
    changes, width = changes * scale, min(_BLOCK, len(mean))

    middle = range(len(mean) // 4, max(len(mean) // 4 + 1, 3 * len(mean) // 4), width)  # features are in order of depth
    starts = [min(start, len(mean) - width) for start in middle]
    candidates = torch.tensor(starts)[:, None] + torch.arange(width)
    fitted = [_spectrum(own[:, at : at + width], changes[:, at : at + width]) for at in starts]
    kept = torch.stack([variances.log().sum() for variances, _ in fitted]).argsort(stable=True)[:_BLOCKS]
    blocks = [_block(own[:, candidates[n]], strangers[:, candidates[n]], *fitted[n]) for n in kept]
    whitening, weights, slopes, usual = map(torch.stack, zip(*blocks, strict=True))
    direction = _direction(own[:_DIRECTION_ROWS], strangers.mean(dim=0), changes)
    return _ByBlocks(mean, scale, direction, candidates[kept], whitening, weights / len(kept), slopes, usual)


def _spectrum(own: torch.Tensor, changes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The covariance's variances and axes, with the lesser variances made equal (Tipping and Bishop 1999).

    A whole covariance would fit its own rows so well that it gave away which photographs they were.
    """
    variances, axes = torch.linalg.eigh(own.T @ own / len(own) + changes.T @ changes)
    lesser = variances[: max(0, len(variances) - max(_FEWEST_AXES, len(own) // _ROWS_AN_AXIS))]
    lesser.fill_(lesser.mean())
    return variances.clamp(min=0) + _DISTANCE_RIDGE, axes


def _block(
    own: torch.Tensor, strangers: torch.Tensor, variances: torch.Tensor, axes: torch.Tensor
) -> tuple[torch.Tensor, ...]:
    """One block's share of each field of `_ByBlocks` but the columns."""
    whitening = axes * variances.rsqrt() @ axes.T  # symmetric, so that the lesser axes leave no trace
    near, far = (((each @ whitening).square().sum(dim=1, keepdim=True) + _TINY).log() for each in (own, strangers))
    # Some familiar kinds of picture are always far, and would otherwise use up the share that may be flagged.
    slopes = axes / (variances + _SLOPE_RIDGE) @ (axes.T @ (own.T @ (near - near.mean()) / len(own)))
    spread = (near - own @ slopes).std(dim=0, correction=0).clamp(min=0.05)
    # As in a log-likelihood ratio, so that in an ensemble a member that separates better counts for more.
    separation = (far.mean() - near.mean()) / spread
    return whitening, separation.clamp(1, 20) / spread, slopes, near.mean(dim=0)


def _direction(own: torch.Tensor, towards: torch.Tensor, changes: torch.Tensor) -> torch.Tensor:
    """Fisher's discriminant, solved among the rows, which are fewer than the features (Woodbury)."""
    rows = torch.cat([own / len(own) ** 0.5, changes])
    factor = torch.linalg.cholesky(rows @ rows.T + _DIRECTION_RIDGE * torch.eye(len(rows)))
    direction = towards[:, None] - rows.T @ torch.cholesky_solve(rows @ towards[:, None], factor)
    return direction / (towards @ direction + 1e-12)
