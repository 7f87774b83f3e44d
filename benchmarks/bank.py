"""One training set of a dataset and its cached features, for trying ideas on inner folds."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from study import SETS

import skinfold
from skinfold.cache import Cache
from skinfold.files import digest
from skinfold.images.store import ImageStore, square_view
from skinfold.members.backbones import find_backbone
from skinfold.members.device import choose_device
from skinfold.members.frozen.features import Extractor
from skinfold.splits.training_sets import TrainingSet
from skinfold.threads import in_threads

NETWORKS = {
    "dino": "vit_small_patch14_dinov2.lvd142m",
    "dinob": "vit_base_patch14_dinov2.lvd142m",
    "vits": "vit_small_patch16_224.augreg_in21k",
    "ev2": "tf_efficientnetv2_s.in21k",
    "b0": "efficientnet_b0.ra_in1k",
}
MOST_OF_A_CLASS = 550  # of HAM10000, to save time


class Bank:
    """Fold 1's training set under seed 0."""

    def __init__(self, name: str, data: Path, work: Path) -> None:
        folders, options, _ = SETS[name]
        options = options | {"settings": {"audit.content": name == "mpox"}, "quiet": True}
        rows = skinfold.audit([data / each for each in folders], work / name, **options).originals.query("fold > 1")
        if name == "ham":
            groups = rows.groupby("group")["label"].agg(["first", "size"]).sample(frac=1, random_state=0)
            is_kept = groups.groupby("first")["size"].cumsum() <= MOST_OF_A_CLASS
            rows = rows[rows["group"].isin(groups.index[is_kept])]
        labels, self.classes = rows["label"].factorize(True)
        subclasses = rows.get("given_label", rows["label"]).factorize(True)[0]
        self.training = TrainingSet(np.arange(len(rows)), labels, subclasses, rows["fold"].to_numpy(int))
        self._store = ImageStore(Cache())
        self._keys = [self._store.scan(Path(path)).key for path in rows["path"]]

    def squares(self) -> Iterator[np.ndarray]:
        return in_threads(lambda key: self._store.get(square_view(224), key)["rgb"], self._keys)

    def features(self, network: str, views: int = 1, size: int = 224) -> np.ndarray:
        """Images x views x width."""
        return _extractor(network, views, size).features(self._store, self._keys)

    def altered(self, network: str, change: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Images x 1 x width."""
        key, squares = digest(self._keys, change.__name__), self.squares()
        return _extractor(network).remembered(key, lambda: np.stack([change(each) for each in squares]))[:, None]


def _extractor(network: str, views: int = 1, size: int = 224) -> Extractor:
    return Extractor(find_backbone(NETWORKS[network], None), size, choose_device("auto", "fp32"), Cache(), views)
