"""The member that sees the clinical columns, and no photograph."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import scipy  # which imports its slow optimisers only when a fit needs them
from scipy.special import log_softmax

from skinfold.datasets.labels.classes import natural_order
from skinfold.datasets.labels.diagnoses import name_key
from skinfold.decisions.cases import COLUMNS
from skinfold.files import Arrays, digest
from skinfold.members.base import Images, Member, Output
from skinfold.model.columns import ColumnModel, Encoding, encoded, logits_from, number
from skinfold.results.names import LEAST_TO_SHOW
from skinfold.splits.training_sets import Split

_PENALTIES = (1e4, 100, 10, 1)  # on the summed loss; the first all but ignores the columns
_KNOTS = (0.05, 0.275, 0.5, 0.725, 0.95)  # quantiles, as for a spline (Harrell 2015)
_FEW_NUMBERS, _MOST_LEVELS = 6, 50


class ColumnsMember(Member):
    learner = COLUMNS

    def fit(self, split: Split, images: Images) -> Arrays:
        training, classes = split.training, len(images.classes)
        rows, groups = [images.inputs[row] for row in training.rows], images.groups[training.rows]
        encodings = [_encoding(name, [row[name] for row in rows], groups) for name in images.spec.columns]
        terms, targets = encoded(encodings, rows), np.eye(classes)[training.labels]
        held_out = np.empty((len(_PENALTIES), len(rows), classes))
        for out in (training.inner == fold for fold in np.unique(training.inner)):
            held_out[:, out] = [
                logits_from(terms[out], each) for each in ridge_path(terms[~out], targets[~out], _PENALTIES)
            ]
        best = int(np.nansum(-log_softmax(np.nan_to_num(held_out), axis=2) * targets, axis=(1, 2)).argmin())
        model = ColumnModel(
            encodings=encodings, weights=ridge_path(terms, targets, _PENALTIES[: best + 1])[-1].tolist()
        )
        own = _output(held_out[best][np.isin(training.rows, split.held_out.rows)], split.with_ood)
        test = _output(model.logits([images.inputs[row] for row in split.test]), split.with_ood)
        return model.arrays() | own.arrays("held_out") | test.arrays("test")

    def predict(self, fitted: Arrays, images: Images, with_ood: bool) -> Output:
        return _output(ColumnModel.saved(fitted).logits(images.inputs), with_ood)

    def predict_pixels(self, fitted: Arrays, squares: np.ndarray) -> np.ndarray:
        return np.full((len(squares), fitted["held_out"].shape[1]), np.nan)

    def export(self, fitted: Arrays) -> None:
        """The model folder's description holds it."""

    def inputs(self, split: Split, images: Images) -> str:
        return digest(super().inputs(split, images), images.inputs, images.groups, _PENALTIES)


def _output(logits: np.ndarray, with_ood: bool) -> Output:
    return Output(logits, np.full((len(logits), 2), np.nan) if with_ood else None)


def _encoding(name: str, texts: Sequence[str], groups: np.ndarray) -> Encoding:
    """Knots are rounded, and a level needs several groups, so that the model holds no one person's value."""
    numbers, knots, levels = np.array([number(text) for text in texts if text]), list[float](), []
    finite = numbers[~np.isnan(numbers)]
    if len(finite) >= 0.8 * len(numbers) and len(set(finite)) > _FEW_NUMBERS:
        for values in (finite, np.unique(finite)):  # the second, where nearly all are one number
            knots = knots if len(knots) > 1 else sorted({float(f"{each:.3g}") for each in np.quantile(values, _KNOTS)})
    if len(knots) < 2:
        sharing, spelt, knots = defaultdict(set), {text: name_key(text) for text in set(texts) - {""}}, []
        for text, group in zip(texts, groups, strict=True):
            sharing[spelt.get(text)].add(group)
        first = {key: text for text, key in sorted(spelt.items(), reverse=True) if len(sharing[key]) >= LEAST_TO_SHOW}
        commonest = sorted(first, key=lambda key: (-len(sharing[key]), key))[:_MOST_LEVELS]
        levels = sorted((first[key] for key in commonest), key=natural_order)
    plain = Encoding(name=name, knots=knots, levels=levels, centre=[0.0] * (len(levels) or max(0, len(knots) - 1)))
    return plain.model_copy(update={"centre": np.nanmean(plain(texts), axis=0).round(3).tolist()})


def ridge_path(terms: np.ndarray, targets: np.ndarray, penalties: Sequence[float]) -> list[np.ndarray]:
    """The weights for each penalty. Each fit starts from the last, and rows that are alike are worked out once."""
    distinct, places = np.unique(np.nan_to_num(terms), axis=0, return_inverse=True)
    counts = np.zeros((len(distinct), targets.shape[1]))
    np.add.at(counts, places, targets)
    weights, found = np.zeros((terms.shape[1], targets.shape[1])), []
    weights[0] = np.log(counts.sum(axis=0) + 0.1)

    def loss(parameters: np.ndarray, own: np.ndarray, units: np.ndarray) -> tuple[float, np.ndarray]:
        now = parameters.reshape(weights.shape) * units
        log_p = log_softmax(distinct @ now, axis=1)
        gradient = distinct.T @ (np.exp(log_p) * counts.sum(axis=1, keepdims=True) - counts) + own * now
        return (own * now**2).sum() / 2 - (counts * log_p).sum(), (gradient * units).ravel()

    for penalty in penalties:
        own = np.append(0.01, np.full(len(weights) - 1, penalty))[:, None]
        shares = counts.sum(axis=0) / counts.sum()
        units = (own + np.outer(counts.sum(axis=1) @ distinct**2, shares * (1 - shares))) ** -0.5  # for fewer steps
        best = scipy.optimize.minimize(loss, (weights / units).ravel(), (own, units), "L-BFGS-B", True, tol=1e-7)
        found.append(weights := best.x.reshape(weights.shape) * units)
    return found
