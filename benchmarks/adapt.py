"""What adapting gains. Each draw adapts on some groups of a clinic's images, and is tested on all the others.

python benchmarks/adapt.py MODEL DATA [--kind dermoscopic] [--labels 100 ...] [--draws 10] [--seed 0]
                           [--intervals] [--not-skin FOLDER] [--time]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from clinic import Clinic, scores
from scipy.special import softmax
from sklearn.metrics import roc_curve
from stopwatch import API, CLI, Stopwatch

import skinfold
from skinfold.commands.adapt import adapter_for
from skinfold.commands.external import Origin
from skinfold.decisions.abstention import OK, UNLIKE
from skinfold.decisions.adaptation import Adapted, Adapter, Local
from skinfold.decisions.ensemble import Ensemble
from skinfold.evaluation.tables import evaluate
from skinfold.recipe.files import load_recipe
from skinfold.splits.stratify import assign_folds
from skinfold.training.adaptation import CrossAdapted


class Trial:
    def __init__(self, folder: Path, clinic: Clinic) -> None:
        self.folder, self.clinic = folder, clinic
        self.model, self.scope = skinfold.load_model(folder), Origin.open(folder).scope

    def adapter(self, local: Local) -> Adapter:
        return adapter_for(local, self.model.ensemble, self.model.classes, self.scope, load_recipe("default", {}))

    def draw(self, size: int, seed: int) -> tuple[Adapted, np.ndarray]:
        """The adapted model, and which rows it never saw."""
        is_local = self.clinic.drawn(size, seed)
        local = self.clinic.local.only(is_local)
        return self.adapter(local).fit(local), ~is_local

    def before_and_after(self, size: int, seed: int) -> list[dict[str, object]]:
        adapted, is_test = self.draw(size, seed)
        test, clinic = self.clinic.local.only(is_test), self.clinic
        before = self.answers(self.model.ensemble, clinic.logits[:, is_test], clinic.ood[:, is_test], is_test)
        after = self.answers(adapted.ensemble, adapted.logits(test), test.ood[None], is_test)
        false, true, _ = roc_curve(test.is_cancer, before.pop("risk"))
        before["specificity_as_sensitive"] = 1 - false[np.searchsorted(true, after["cancers_referred"])]
        del after["risk"]
        return [{"labels": size, "model": "before", **before}, {"labels": size, "model": "after", **after}]

    def answers(self, ensemble: Ensemble, logits: np.ndarray, ood: np.ndarray, is_test: np.ndarray) -> dict:
        test, found = self.clinic.local.only(is_test), ensemble.outcomes(logits, ood)
        risk, is_unlike = ensemble.referral.risk(found.probabilities), found.statuses == UNLIKE
        is_referred = (risk >= ensemble.referral.threshold) | is_unlike
        own = scores(test.labels, found.probabilities) | {
            "cancers_referred": is_referred[test.is_cancer].mean(),
            "specificity": 1 - is_referred[~test.is_cancer].mean(),
            "coverage": found.sets[np.arange(len(risk)), test.labels].mean(),
            "answered": (found.statuses == OK).mean(),
            "unlike": is_unlike.mean(),
            "risk": np.where(is_unlike, 2, risk),
        }
        tones = self.clinic.images[is_test].get("skin_tone_class", pd.Series(dtype=str))
        for tone in sorted(set(tones) - {""}):
            is_tone = tones.eq(tone).to_numpy()
            own[f"unlike, tone {tone}"] = is_unlike[is_tone].mean()
            own[f"cancers_referred, tone {tone}"] = pd.Series(is_referred[is_tone & test.is_cancer]).mean()
        return own

    def intervals_cover(self, size: int, seed: int) -> dict[str, bool]:
        """Whether the report's intervals hold what the adapted model scores on the other images."""
        adapted, is_test = self.draw(size, seed)
        local, test, classes = self.clinic.local.only(~is_test), self.clinic.local.only(is_test), self.model.classes
        folds = 1 + assign_folds(local.labels, local.groups, 5, 0)
        stated, predicted = np.empty((len(folds), len(classes))), np.empty(len(folds), int)
        for out, each in CrossAdapted.fit(self.adapter(local), local, folds).by_fold:
            stated[out], predicted[out] = each.ensemble.decide(each.logits(local.only(out)))
        images = self.clinic.images[~is_test].assign(group=local.groups.astype(str), fold=folds, split="cv", model="a")
        table = images.assign(
            predicted=np.array(classes)[predicted], **dict(zip(map("p_{}".format, classes), stated.T, strict=True))
        )
        recipe = load_recipe("default", {"resamples": 500})
        attributes = images.set_index("path")[["label"]].rename(columns={"label": "given_label"})
        metrics = evaluate(table, attributes, classes, recipe, "a")["metrics"]
        found = metrics[metrics["model"].eq("a")].set_index("metric")
        truth = scores(test.labels, softmax(adapted.logits(test)[0], axis=1))
        truth["accuracy"] = (adapted.ensemble.decide(adapted.logits(test)).predicted == test.labels).mean()
        return {
            name: found["ci_low"][name] <= truth[name] <= found["ci_high"][name]
            for name in ("accuracy", "auc", "log_loss")
        }

    def command(self, size: int, seed: int, not_skin: Path | None) -> None:
        """The whole command from an empty cache, beside `predict` of the same images."""
        images, watch = self.clinic.images[self.clinic.drawn(size, seed)], Stopwatch()
        with tempfile.TemporaryDirectory() as name:
            images[["path", "label"]].to_csv(table := Path(name, "clinic.csv"), index=False)
            for way in (CLI, API):
                out = Path(name, way)
                watch.time("adapt", len(images), way, Path(name, f"cache-{way}"), "adapt", self.folder, table, out=out)
            watch.time("predict", len(images), CLI, Path(name), "predict", out, table, out=Path(name, "answers.csv"))
            if not_skin:
                pictures = [*sorted(not_skin.rglob("*.png"))[::10], *not_skin.rglob("*.jpg")]
                statuses = skinfold.load_model(out).predict(pictures).query("status != 'unreadable'")["status"]
                print(f"{statuses.eq(UNLIKE).sum()} of {len(statuses)} pictures that are not skin are unlike")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--kind", default="")
    parser.add_argument("--labels", type=int, nargs="+", default=[100])
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--intervals", action="store_true")
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--not-skin", type=Path)
    given = parser.parse_args()
    trial = Trial(given.model, Clinic.read(given.model, given.data, given.kind))
    seeds, size = range(given.seed, given.seed + given.draws), given.labels[0]
    if given.time:
        trial.command(size, given.seed, given.not_skin)
    elif given.intervals:
        print(pd.DataFrame(trial.intervals_cover(size, seed) for seed in seeds).mean().to_string())
    else:
        rows = [row for size in given.labels for seed in seeds for row in trial.before_and_after(size, seed)]
        print(pd.DataFrame(rows).groupby(["labels", "model"], sort=False).mean().T.round(3).to_string())


if __name__ == "__main__":
    main()
