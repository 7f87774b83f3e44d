"""Accuracy, time and memory of the default recipe, from an empty cache and then with other seeds.

python benchmarks/study.py mpox|ham DATA_FOLDER WORK_FOLDER
"""

import argparse
from pathlib import Path
from statistics import mean, median

import pandas as pd
from timing import cost_of, machine, yardstick_rate

import skinfold

SETS = {"mpox": (["msld_v1", "msid"], ["--positive", "Monkeypox"]), "ham": (["ham10000"], [])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="a new folder, for the cache and the studies")
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103], help="development used seed 0")
    parser.add_argument("--set", dest="settings", action="append", default=[], help="passed on to skinfold")
    given = parser.parse_args()
    given.work.mkdir(parents=True)
    folders, flags = SETS[given.set]
    arguments = [*(given.data / name for name in folders), *flags, *(f"--set={each}" for each in given.settings)]

    rates, rows = [yardstick_rate()], []
    for seed in given.seeds:
        out = given.work / f"seed-{seed}"
        cost = cost_of("run", *arguments, "--seed", seed, "--out", out, cache=given.work / "cache")
        study = skinfold.open_study(out)
        scores = {name: study.metric(name)["value"] for name in ("auc", "f1", "accuracy", "ece")}
        naive = {f"naive_{row.metric}": row.naive for row in study.naive.itertuples() if row.metric in ("auc", "f1")}
        rows.append({"seed": seed, "cache": "warm" if rows else "empty", **vars(cost), **scores, **naive})
    rates.append(yardstick_rate())

    images = study.classes[["images", "copies", "conflicts"]].to_numpy().sum()
    table = pd.DataFrame(rows).set_index("seed")
    table.insert(2, "yardsticks", table["seconds"] * mean(rates) / images)
    print(f"{machine()}; {images:,} images; yardstick {rates[0]:.1f} images a second before, {rates[1]:.1f} after")
    print(table.round(4).to_string())
    print(f"--help: {median(cost_of('--help', cache=given.work).seconds for _ in range(5)):.2f} s")


if __name__ == "__main__":
    main()
