"""One training side of a dataset, with its features kept on disk, for trying ideas on inner folds."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from study import SETS

import skinfold
from skinfold.cache import Cache
from skinfold.images.decode import decode, to_square
from skinfold.threads import in_threads
from skinfold.training.backbones import find_backbone
from skinfold.training.device import choose_device
from skinfold.training.features import Extractor

NETWORKS = {
    "dino": "vit_small_patch14_dinov2.lvd142m",
    "dinob": "vit_base_patch14_dinov2.lvd142m",
    "vits": "vit_small_patch16_224.augreg_in21k",
    "ev2": "tf_efficientnetv2_s.in21k",
    "cnx22": "convnext_tiny.fb_in22k",
    "b0": "efficientnet_b0.ra_in1k",
}
MOST_OF_A_CLASS = 550  # of HAM10000, to save time


class Bank:
    """Fold 1's training side under seed 0. A view is a number of quarter turns, or 4 for the mirror image; then `y`
    for the middle three quarters, or `c` for colour constancy."""

    def __init__(self, name: str, data: Path, work: Path) -> None:
        self.name, self._work, file = name, work, work / f"{name}.csv"
        if not file.exists():
            folders, options, _ = SETS[name]
            options = options | {"settings": {"audit.content": name == "mpox"}, "quiet": True}
            side = skinfold.audit([data / each for each in folders], work / name, **options).originals.query("fold > 1")
            if name == "ham":
                groups = side.groupby("group")["label"].agg(["first", "size"]).sample(frac=1, random_state=0)
                is_kept = groups.groupby("first")["size"].cumsum() <= MOST_OF_A_CLASS
                side = side[side["group"].isin(groups.index[is_kept])]
            side[["path", "label", "group", "fold"]].to_csv(file, index=False)
        side = pd.read_csv(file)
        self._paths, self.labels, self.folds = side["path"], side["label"].factorize(True)[0], side["fold"].to_numpy()

    def squares(self, size: int = 224, view: str = "0") -> Iterator[np.ndarray]:
        return in_threads(
            lambda path: _view(to_square(decode(Path(path).read_bytes(), size).image, size), view), self._paths
        )

    def features(self, network: str, views: str = "0", size: int = 224) -> np.ndarray:
        """Images x views x width."""
        files = {view: self._work / f"{self.name}-{network}-{size}-{view}.npy" for view in views.split()}
        for view, file in files.items():
            if not file.exists():
                extractor = Extractor(
                    find_backbone(NETWORKS[network], None), size, choose_device("auto", "auto"), Cache()
                )
                np.save(file, np.concatenate(list(extractor.embed(self.squares(size, view), 1))))
        return np.stack([np.load(file) for file in files.values()], axis=1)


def _view(square: np.ndarray, view: str) -> np.ndarray:
    if "y" in view:
        margin = len(square) // 8
        square = cv2.resize(square[margin:-margin, margin:-margin], square.shape[:2])
    if "c" in view:  # Shades of Grey, with the sixth power (Finlayson and Trezzi 2004)
        light = (square.astype(np.float32) ** 6).mean(axis=(0, 1)) ** (1 / 6) + 1e-6
        square = (square * (np.linalg.norm(light) / 3**0.5 / light)).clip(0, 255).astype(np.uint8)
    return np.ascontiguousarray(square[:, ::-1] if view[0] == "4" else np.rot90(square, int(view[0])))
