"""Indexing a study's originals by the final model's features, and laying them out on a map. No label is used."""

from dataclasses import replace
from itertools import batched

import numpy as np
import pandas as pd
import scipy

from skinfold.files import digest
from skinfold.members.collection import Members
from skinfold.model.bundle import MemberFiles, distinct_networks
from skinfold.results.fits import SavedFits
from skinfold.results.names import MOST_SUSPECTS
from skinfold.results.neighbours import Neighbours, Projection
from skinfold.results.types import Study
from skinfold.splits.cohort import Cohort
from skinfold.splits.folds import HOLDOUT_FOLD

MOST_IMAGES = 50_000  # rows are in content order, so the first are a fair sample

_SAMPLE, _WIDTH, _LANDMARKS = 1500, 128, 800


def index_neighbours(
    study: Study, cohort: Cohort, members: Members | None, graphs: list[MemberFiles]
) -> Neighbours | None:
    """It is saved in the study's folder. The vectors that are there already serve if the networks are the same."""
    networks, originals = distinct_networks(graphs), _indexed(study, cohort.originals)
    keys = originals["key"].tolist()
    own = {
        "is_training": originals["fold"].ne(HOLDOUT_FOLD).to_numpy(bool),
        "images": {name: originals[name].tolist() for name in ("path", "label", "group")},
        "groups": dict(zip(cohort.images["key"], cohort.images["group"], strict=True)),
        "model": digest([each.network.sha256 for each in networks], keys),
    }
    if (earlier := Neighbours.load(study.folder)) and earlier.model == own["model"]:
        (found := replace(earlier, **own)).save(study.folder)
        return found
    if not (members and networks):
        return None
    saved, fit, parts = SavedFits(study.folder), study.provenance["final_model"], members.parts(study.spec)
    used = [study.parts[each.name] for each in networks]
    fitted = [(parts[part], saved.member(part.fit(fit), part.member)) for part in used]
    projection, vectors = None, []
    for batch in batched(keys, _SAMPLE):
        by_network = [each for member, arrays in fitted if (each := member.embed(arrays, list(batch))) is not None]
        if len(by_network) < len(fitted):
            return None
        features = np.hstack(by_network).astype(np.float32)
        projection = projection or _projection(features)
        vectors.append(projection(features))
    assert projection
    (found := Neighbours(projection, every := np.vstack(vectors), _places(every), **own)).save(study.folder)
    return found


def _indexed(study: Study, originals: pd.DataFrame) -> pd.DataFrame:
    """The sample, and any other image that the review page shows with its similar cases."""
    is_shown = originals["path"].isin([*study.confident_errors["path"], *study.other_suspects["path"][:MOST_SUSPECTS]])
    return originals[is_shown | (np.arange(len(originals)) < MOST_IMAGES)]


def _projection(features: np.ndarray) -> Projection:
    """Principal components, half whitened, so that colour and lighting do not decide alone."""
    spread = features.std(axis=0)
    plain = Projection(features.mean(axis=0), 1 / (spread + 1e-3 * np.median(spread) + 1e-6), np.empty(0))
    own, last = plain.standardised(features), len(features) - 1
    variances, vectors = scipy.linalg.eigh(own @ own.T, subset_by_index=(max(0, last + 1 - _WIDTH), last))
    kept = variances >= 1e-5 * variances[-1]
    return replace(plain, components=own.T @ (vectors[:, kept] / variances[kept].clip(1e-9) ** 0.75))


def _places(vectors: np.ndarray) -> np.ndarray:
    """t-SNE of the first rows, from 0 to 1. To save time, each other row goes among those most like it."""
    from sklearn.manifold import TSNE  # a second to import

    first = vectors[:_LANDMARKS]
    layout = TSNE(perplexity=min(30, (len(first) - 1) / 3), max_iter=500, init="random", random_state=0)
    places = [known := layout.fit_transform(first)]
    for part in np.array_split(rest := vectors[_LANDMARKS:], 1 + len(rest) // 2000):
        similarities = part @ first.T
        weights = scipy.special.softmax(15 * similarities, axis=1)
        weights *= np.linalg.norm(known - known[similarities.argmax(axis=1), None], axis=2) < np.ptp(known) / 8
        places.append(weights @ known / weights.sum(axis=1, keepdims=True).clip(1e-12))
    found = np.vstack(places).astype(np.float32)
    return (found - found.min(axis=0)) / np.ptp(found, axis=0).clip(1e-9)
