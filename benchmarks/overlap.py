"""What `validate`'s search finds, beside the audit's, and how long the command takes from an empty cache.

python benchmarks/overlap.py HAM_RUN EXTERNAL WORK
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from timing import cost_of, yardstick_rate

import skinfold
from skinfold.cache import Cache
from skinfold.leakage.links import cached_index, find_links
from skinfold.leakage.reference_index import ReferenceIndex
from skinfold.pool import Pool

HELD_BACK = 456


def recall(run: Path, work: Path) -> None:
    """One photograph each of some lesions is taken out of the run, and then searched for as external data."""
    study, seen = skinfold.open_study(run), ReferenceIndex.load(run)
    paths = np.array(seen.paths)[seen.searched]
    lesions = pd.Series(study.images.set_index("path")["lesion_id"][paths].to_numpy())
    new = lesions[lesions.duplicated()].drop_duplicates().sample(HELD_BACK, random_state=101).index.to_numpy()
    order = np.concatenate([known := lesions.index.difference(new), new])
    index = cached_index([seen.keys[n] for n in known], lambda n: seen.frame(known[n]), Cache(work / "index"))
    start, groups = time.perf_counter(), pd.factorize(lesions[known])[0].tolist()
    links = find_links(lambda n: seen.frame(order[n]), len(order), Pool(), groups, index)
    print(f"The search took {time.perf_counter() - start:.1f} s.")
    audited = study.pairs[["path_a", "path_b"]].apply(pd.Index(paths).get_indexer).to_numpy()
    for name, pairs in {"validate": order[links["pairs"]], "audit": audited[(audited >= 0).all(axis=1)]}.items():
        pairs = pairs[np.isin(pairs, new).any(axis=1)]
        is_same = np.equal(*lesions.to_numpy()[pairs].T)
        print(f"{name}: {np.isin(new, pairs[is_same]).mean():.3f} found; {(~is_same).sum()} links to other lesion ids")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("run", "external", "work"):
        parser.add_argument(name, type=Path)
    given, before = parser.parse_args(), yardstick_rate()
    cost = cost_of("validate", given.run, given.external, "--out", given.work / "out", cache=given.work / "cache")
    result, rate = skinfold.open_validation(given.work / "out"), (before + yardstick_rate()) / 2
    yardsticks = cost.seconds * rate / len(result.images)
    print(f"{len(result.images)} images: {cost.seconds:.1f} s, {yardsticks:.2f} yardsticks, {cost.gib:.1f} GiB")
    print(result.provenance["seconds"], flush=True)
    recall(given.run, given.work)


if __name__ == "__main__":
    main()
