"""How well the label can be guessed from things that are not the skin."""

import numpy as np
import pandas as pd


def shortcut_guesses(
    images: pd.DataFrame, institutions: pd.Series | None, labels: np.ndarray, folds: np.ndarray, seed: int
) -> dict[str, np.ndarray]:
    """Out-of-fold class probabilities from each cue alone. A cue that never varies is left out."""
    from sklearn.ensemble import ExtraTreesClassifier  # a second to import, which a refusal need not wait for

    border = np.array(images["border"].tolist(), float)
    cues = {
        "source": pd.get_dummies(images["source"].factorize()[0]).to_numpy(float),
        "image size": np.log([images["width"], images["height"], images["width"] / images["height"]]).T,
        "file type": pd.get_dummies(images["format"]).to_numpy(float),
        "border colour": np.column_stack([border, np.diff(border)]),
    }
    if institutions is not None:
        cues["institution"] = pd.get_dummies(institutions).to_numpy(float)
    if images["source"].nunique() == labels.max() + 1 == len(set(zip(images["source"], labels, strict=True))):
        del cues["source"]  # each class was given as a folder of its own
    guesses = {}
    for name, values in cues.items():
        if (values == values[0]).all():
            continue
        guesses[name] = np.zeros((len(labels), labels.max() + 1))
        for fold in np.unique(folds):
            test = folds == fold
            # Balanced classes keep a fold's class shares from passing for a signal.
            forest = ExtraTreesClassifier(
                30, min_samples_leaf=max(2, len(labels) // 200), class_weight="balanced", random_state=seed
            ).fit(values[~test], labels[~test])
            guesses[name][np.ix_(test, forest.classes_)] = forest.predict_proba(values[test])
    return guesses
