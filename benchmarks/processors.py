"""Whether a model folder repeats its study's probabilities on the holdout, here and on other processors.

python benchmarks/processors.py RUN_WITH_A_HOLDOUT [--python COMMAND...] [--images 8]

Each COMMAND starts a Python that has skinfold, in an emulator or on a machine that sees the same files. It gets the
images that the model is least sure of, since their probabilities move most.
"""

import argparse
import io
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
from timing import machine

import skinfold


def predicted(python: list[str], run: Path, paths: pd.Index) -> pd.DataFrame:
    command = [*python, "-m", "skinfold", "predict", run, *paths]
    table = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return pd.read_csv(io.BytesIO(table), index_col="path").loc[paths]


def largest_difference(first: pd.DataFrame, second: pd.DataFrame) -> float:
    return (first.filter(like="p_") - second.filter(like="p_")).abs().max(axis=None, skipna=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--python", nargs="+", default=[])
    parser.add_argument("--images", type=int, default=8)
    given = parser.parse_args()
    tested = skinfold.open_study(given.run).tested("holdout").set_index("path")
    here = predicted([sys.executable], given.run, tested.index)
    print(f"{machine()}\nThe study, {len(here)} images: {largest_difference(here, tested):.1e}", flush=True)
    hardest = here.loc[here.filter(like="p_").max(axis=1).nsmallest(given.images).index]
    for python in given.python:
        there = predicted(shlex.split(python), given.run, hardest.index)
        gap, changed = largest_difference(hardest, there), there["status"].ne(hardest["status"]).sum()
        print(f"{python}, {len(there)} images: {gap:.1e}; {changed} changed status", flush=True)


if __name__ == "__main__":
    main()
