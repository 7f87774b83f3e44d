"""Time and memory of `skinfold score` on a large and a small table, beside a loop over scikit-learn.

python benchmarks/score.py WORK_FOLDER
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn import metrics
from timing import cost_of, machine

import skinfold

RESAMPLES = 2000
SHARES = [0.55, 0.17, 0.13, 0.1, 0.03, 0.01, 0.01]


def make_table(models: int, images: int, classes: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    groups = np.sort(random.integers(images * 3 // 4, size=images))
    labels = random.choice(classes, images, p=np.divide(SHARES[:classes], sum(SHARES[:classes])))[groups]
    known = pd.DataFrame(
        {"image": [f"ISIC_{n:07}" for n in range(images)], "patient_id": groups, "fold": 1 + groups % 5}
    )
    known = known.assign(
        label=[f"class {each}" for each in labels], age=(groups * 7) % 90, sex=np.array(["f", "m"])[groups % 2]
    )
    common = random.normal(size=(images, classes)) + random.normal(size=(images, classes))[groups]
    tables = []
    for model in range(models):
        logits = random.uniform(2.5, 3.5) * np.eye(classes)[labels] + common + random.normal(size=(images, classes))
        stated = pd.DataFrame(softmax(logits, axis=1), columns=[f"p_class {each}" for each in range(classes)])
        tables.append(known.assign(model=f"model {model + 1}").join(stated))
    return pd.concat(tables)


def seconds_in_a_loop(table: pd.DataFrame, timed: int = 30) -> float:
    """Only AUC, accuracy, precision, recall and F1, timed on a few resamples of one model and scaled."""
    rows, random = table[table["model"].eq("model 1")], np.random.default_rng(0)
    labels, stated = rows["label"].str[6:].astype(int).to_numpy(), rows.filter(like="p_").to_numpy()
    members, start = list(rows.groupby("patient_id").indices.values()), time.perf_counter()
    for _ in range(timed):
        drawn = np.concatenate([members[each] for each in random.integers(len(members), size=len(members))])
        y, p = labels[drawn], stated[drawn]
        metrics.roc_auc_score(y, p[:, 1] if p.shape[1] == 2 else p, multi_class="ovr")
        metrics.accuracy_score(y, p.argmax(axis=1))
        metrics.precision_recall_fscore_support(y, p.argmax(axis=1), average="macro")
    return (time.perf_counter() - start) / timed * RESAMPLES * table["model"].nunique()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a new folder")
    work = parser.parse_args().work
    work.mkdir(parents=True)
    print(machine())
    for size in [(27, 20_000, 7), (2, 500, 2)]:
        table, name = make_table(*size), "x".join(map(str, size))
        table.to_csv(work / f"{name}.csv", index=False)
        cost = cost_of("score", work / f"{name}.csv", "--out", work / name, "--quiet", cache=work)
        loop, megabytes = seconds_in_a_loop(table), skinfold.open_scores(work / name).report.stat().st_size / 1e6
        print(
            f"{name}: {cost.seconds:.1f} s, {cost.gib:.2f} GiB, a report of {megabytes:.2f} MB; "
            f"the loop takes {loop:.0f} s, {loop / cost.seconds:.1f} times as long"
        )


if __name__ == "__main__":
    main()
