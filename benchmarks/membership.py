"""How well a model folder tells its own training images from new ones, as an AUC. 0.5 is chance.

python benchmarks/membership.py RUN_WITH_A_HOLDOUT
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import skinfold
from skinfold.images.decode import decode, to_square
from skinfold.threads import in_threads

MOST = 300  # of each side


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    run = parser.parse_args().run
    study, model = skinfold.open_study(run), skinfold.load_model(run)
    images = study.originals.assign(is_new=study.originals["path"].isin(study.tested("holdout")["path"]))
    images = images.sample(frac=1, random_state=0).groupby("is_new").head(MOST)

    def signs(path: str, label: str) -> tuple[float, float]:
        pixels = to_square(decode(Path(path).read_bytes()).image, model.description.preprocessing.size)
        found = model.signals([model.seen("", {}, partial(model.features, pixels=pixels))])
        doubt = 1 - model.ensemble.decide(found.logits).probabilities[0, model.classes.index(label)]
        return model.ensemble.ood_scores(found.ood)[0, 0], doubt

    scores = np.array(list(in_threads(lambda row: signs(*row), images[["path", "label"]].to_numpy())))
    for name, column in zip(["By the distance", "By the probability of the true class"], scores.T, strict=True):
        print(f"{name}: {roc_auc_score(images['is_new'], column):.2f}")


if __name__ == "__main__":
    main()
