"""Accuracy, time and memory of a recipe, from an empty cache and then with other seeds.

python benchmarks/study.py mpox|ham DATA_FOLDER WORK_FOLDER [--recipe NAME]
"""

import argparse
from pathlib import Path
from statistics import mean

import pandas as pd
from stopwatch import CLI, Stopwatch
from timing import machine, yardstick_rate

import skinfold

SETS = {  # the folders, the options, and the number of originals
    "mpox": (["msld_v1", "msid"], {"positive": "Monkeypox"}, 991),
    "ham": (["ham10000"], {}, 10_015),
}


def scores_of(study: skinfold.Study) -> dict[str, float]:
    scores = {name: study.metric(name)["value"] for name in ("auc", "f1", "accuracy", "ece")}
    return scores | {
        f"naive_{row.metric}": row.naive for row in study.naive.itertuples() if row.metric in ("auc", "f1")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="a new folder, for the cache and the studies")
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103], help="development used seed 0")
    given = parser.parse_args()
    given.work.mkdir(parents=True)
    folders, options, images = SETS[given.set]
    data, options = [given.data / name for name in folders], options | {"recipe": given.recipe}

    rates, rows = [yardstick_rate()], []
    for seed in given.seeds:
        job, out = "another seed" if rows else "empty cache", given.work / f"seed-{seed}"
        cost = Stopwatch().time(job, images, CLI, given.work / "cache", "run", data, **options, seed=seed, out=out)
        rows.append({"seed": seed, **vars(cost), **scores_of(skinfold.open_study(out))})
        if len(rates) == 1:
            rates.append(yardstick_rate())

    table = pd.DataFrame(rows).set_index("seed")
    table.insert(1, "yardsticks", table["seconds"] * mean(rates) / images)
    print(f"{machine()}; yardstick {rates[0]:.1f} images a second before the first study, {rates[1]:.1f} after")
    print(table.round(4).to_string())


if __name__ == "__main__":
    main()
