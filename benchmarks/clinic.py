"""What a model folder gives for another clinic's images, kept as arrays so that many adaptations can be tried."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import skinfold
from skinfold.commands.external import Origin, read_against
from skinfold.commands.request import resolve
from skinfold.datasets.labels.diagnoses import is_cancer
from skinfold.datasets.manifest import attributes
from skinfold.datasets.scan import scan_manifest
from skinfold.decisions.adaptation import Local
from skinfold.leakage.groups import tied_by_ids
from skinfold.options import AdaptOptions
from skinfold.pool import Pool
from skinfold.training.saved import apply_graphs


@dataclass(frozen=True)
class Clinic:
    """`images` has a path, a label and the table's columns for each row of `local`."""

    images: pd.DataFrame
    local: Local
    logits: np.ndarray
    ood: np.ndarray

    @classmethod
    def read(cls, folder: Path, data: Path, kind: str = "") -> "Clinic":
        """The images of the model's classes, grouped by their ids. `kind` chooses by the column image_type."""
        origin, model = Origin.open(folder), skinfold.load_model(folder)
        request = resolve(data, None, {"quiet": True}, AdaptOptions, saved=origin.recipe)
        manifest = read_against(request, origin)
        images = manifest.images
        is_wanted = images["label"].isin(model.classes) & ~images["augmented"]
        manifest.images = images[is_wanted & (attributes(images)["image_type"].eq(kind) if kind else True)]
        manifest.images = manifest.images.reset_index(drop=True)
        scan_manifest(manifest, request.store, [], Pool(request.progress))
        images = manifest.images
        tested, features = apply_graphs(model, images, images.assign(row=images.index), request.store, request.progress)
        local = Local(
            model.ensemble.log_probabilities(tested.logits),
            features,
            model.ensemble.ood_scores(tested.ood),
            pd.Index(model.classes).get_indexer(images["label"]),
            images["label"].map(is_cancer).to_numpy(bool),
            tied_by_ids(images),
        )
        return cls(images[["path", "label"]].join(attributes(images)), local, tested.logits, tested.ood)

    def drawn(self, size: int, seed: int) -> np.ndarray:
        """Which rows are in `size` random groups. For one seed, a larger draw holds every smaller one."""
        return np.isin(self.local.groups, np.random.default_rng(seed).permutation(np.unique(self.local.groups))[:size])


def scores(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    """Accuracy and ECE (15 bins) are of the most probable class. AUC is the mean over the classes present."""
    is_right, confidence = probabilities.argmax(axis=1) == labels, probabilities.max(axis=1)
    return {
        "accuracy": is_right.mean(),
        "auc": np.mean([roc_auc_score(labels == each, probabilities[:, each]) for each in set(labels)]),
        "ece": np.abs(np.bincount((confidence * 15).astype(int).clip(0, 14), is_right - confidence)).sum()
        / len(labels),
        "log_loss": -np.log(probabilities[np.arange(len(labels)), labels].clip(1e-12)).mean(),
    }
