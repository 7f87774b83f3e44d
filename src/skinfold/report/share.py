"""`share/`: predictions and folds under random codes, for a journal or a repository."""

import numpy as np
import pandas as pd

from skinfold.files import write_atomic, write_csv
from skinfold.results.types import Scores

SHARE = "share"

_README = """Test predictions of a skinfold study, with no path, id or column of the original data.

predictions.csv  A row for each image and model: its group, split, fold, label, predicted class and probabilities.
folds.csv        A row for each image: its group, split, fold and label.

Images and groups go by random codes. Images of one patient or lesion share a group. To repeat the statistics:

    skinfold score predictions.csv --set resamples={resamples} --set analysis.within_folds={within} --out scores
"""


def write_share(result: Scores, secret: int) -> None:
    """The codes follow from `secret`. Those of groups keep the groups' order, so that the same resamples are drawn."""
    random, table = np.random.default_rng(secret), result.predictions.drop(columns=f"{result.unit}_id", errors="ignore")

    def codes(names: np.ndarray, letter: str) -> dict[str, str]:
        numbers = np.sort(random.choice(16**10, len(names), replace=False))
        return {name: f"{letter}{number:010x}" for name, number in zip(names, numbers, strict=True)}

    images = codes(random.permutation(np.unique(table["path"].to_numpy(str))), "i")
    coded = table.assign(
        path=table["path"].map(images), group=table["group"].map(codes(np.unique(table["group"].to_numpy(str)), "g"))
    )
    coded = coded.iloc[np.lexsort((coded["path"].to_numpy(str), pd.factorize(coded["model"])[0]))]
    (folder := result.folder / SHARE).mkdir(exist_ok=True)
    write_csv(folder / "predictions.csv", coded)
    write_csv(folder / "folds.csv", coded[["path", "group", "split", "fold", "label"]].drop_duplicates("path"))
    analysis = result.provenance["analysis"]
    within = str(bool(analysis["within_folds"])).lower()
    write_atomic(folder / "README.txt", _README.format(resamples=analysis["resamples"], within=within))
