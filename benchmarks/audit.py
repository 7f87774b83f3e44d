"""What the audit finds, beside pHash and cleanvision, with names and ids hidden; and what it costs.

python benchmarks/audit.py DATA_FOLDER WORK_FOLDER [--only msld pool stamps ham]
"""

import argparse
import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import halves
import numpy as np
import pandas as pd
from peers import METHODS, Pairs
from PIL import Image
from stamps import STAMPS, stamped
from timing import cost_of, machine, yardstick_rate

import skinfold
from skinfold.leakage.groups import components

Row = tuple[str, str, float]  # measure, method, value
STAMPED = 100  # of each source


def hidden(table: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """Copy the images into one folder under meaningless names, which become the table's index."""
    folder.mkdir(parents=True)
    names = [
        hashlib.sha256(f"{path.parent.name}/{path.name}".encode()).hexdigest()[:16] + ".jpg" for path in table["path"]
    ]
    for path, name in zip(table["path"], names, strict=True):
        shutil.copyfile(path, folder / name)
    return table.set_axis(names)


def grouped(table: pd.DataFrame, pairs: Pairs) -> pd.Series:
    a, b = (table.index.get_indexer([pair[side] for pair in pairs]) for side in (0, 1))
    return pd.Series(components(len(table), a, b), table.index)


def msld(data: Path, work: Path) -> Iterator[Row]:
    everything = halves.msld(data)

    def placed(table: pd.DataFrame, name: str) -> pd.DataFrame:
        """By half and method, the share of augmented files in their original's group."""
        table = hidden(table, work / name)
        is_original, hits = table["version"].eq(""), {}
        for method, find in METHODS.items():
            group = grouped(table, find(work / name))
            home = table["original"].map(dict(zip(table["original"][is_original], group[is_original], strict=True)))
            hits[method] = group.eq(home)[~is_original].groupby(table["half"]).mean()
            hits[method]["most originals in one group"] = group[is_original].value_counts().max()
        return pd.DataFrame(hits)

    versions = sorted(set(everything["version"]) - {""})
    singly = sum(placed(everything[everything["version"].isin(["", v])], f"msld-{v}") for v in versions) / len(versions)
    for title, table in {"all augmented files": placed(everything, "msld"), "one augmented file": singly}.items():
        yield from ((f"MSLD, {title}: {row}", method, value) for (row, method), value in table.stack().items())


def pool(data: Path, work: Path) -> Iterator[Row]:
    table = hidden(pd.concat([halves.msld(data).query("version == ''"), halves.msid(data)]), work / "pool")
    is_msld = table["patient"].notna()
    for method, find in METHODS.items():
        group = grouped(table, find(work / "pool"))
        tied = group[is_msld].isin(group[~is_msld])
        yield "MSLD originals tied to MSID, of 228", method, tied.sum()
        yield (
            f"  of the {table['half'].eq(halves.HELD_OUT).sum()} held out",
            method,
            tied[table["half"].eq(halves.HELD_OUT)].sum(),
        )
        yield "Mpox pool: largest group", method, group.value_counts().max()


def stamps(data: Path, work: Path) -> Iterator[Row]:
    """Unrelated means one image from each group that the audit finds before anything is stamped."""
    dermoscopy = halves.ham(data).query("half == @halves.HELD_OUT").drop_duplicates("lesion_id")
    table = hidden(pd.concat([dermoscopy.sample(STAMPED, random_state=1), halves.msid(data)]), work / "unstamped")
    alone = table[~grouped(table, METHODS["skinfold"](work / "unstamped")).duplicated()]
    is_dermoscopy = alone["lesion_id"].notna()
    chosen = pd.concat([alone[is_dermoscopy], alone[~is_dermoscopy].sample(STAMPED, random_state=1)])
    for stamp in STAMPS:
        (work / stamp).mkdir()
        for name, path in chosen["path"].items():
            stamped(Image.open(path), stamp).save(work / stamp / name, quality=90)
        for method, find in METHODS.items():
            yield f"Links among {len(chosen)} strangers with one {stamp}", method, len(find(work / stamp))


def ham(data: Path, work: Path) -> Iterator[Row]:
    everything = halves.ham(data)
    table = hidden(everything, work / "ham")
    tenth = everything["lesion_id"].drop_duplicates().sample(frac=0.1, random_state=0)
    small = hidden(everything[everything["lesion_id"].isin(tenth)], work / "tenth")
    rates = [yardstick_rate()]
    costs = [
        cost_of("audit", work / n, "--out", work / f"{n}-audit", cache=work / f"{n}-cache") for n in ("tenth", "ham")
    ]
    yardstick = len(table) / np.mean([*rates, yardstick_rate()])
    yield "HAM10000: yardstick, seconds", "skinfold", yardstick
    yield "HAM10000: GiB", "skinfold", costs[1].gib
    yield (
        "HAM10000: time an image, against a tenth of it",
        "skinfold",
        costs[1].seconds / len(table) / (costs[0].seconds / len(small)),
    )

    lesion, has_sibling = table["lesion_id"], table["lesion_id"].duplicated(keep=False)
    for method, find in METHODS.items():
        if method == "skinfold":
            found, seconds = skinfold.open_audit(work / "ham-audit").pairs, costs[1].seconds
            pairs = [(Path(a).name, Path(b).name) for a, b in zip(found["path_a"], found["path_b"], strict=True)]
        else:
            start = time.perf_counter()
            pairs, seconds = find(work / "ham"), time.perf_counter() - start
        links = pd.DataFrame(pairs, columns=["a", "b"])
        is_right = links["a"].map(lesion).eq(links["b"].map(lesion))
        linked = pd.Series(table.index.isin(links[is_right].to_numpy().ravel()), table.index)
        for half, members in table.groupby("half").groups.items():
            yield f"HAM10000, linked to a sibling: {half}", method, linked[members][has_sibling[members]].mean()
            ends = links.isin(list(members)).sum(axis=1)  # a link between the halves counts half in each
            yield f"HAM10000, links across lesion ids: {half}", method, ends[~is_right].sum() / ends.sum()
        yield "HAM10000, links across lesion ids: all", method, (~is_right).mean()
        across = links[~is_right].apply(lambda names: names.map(table["age"].astype(str) + table["sex"]))
        yield "  of which share age and sex", method, across["a"].eq(across["b"]).mean()
        yield "HAM10000: largest group", method, grouped(table, pairs).value_counts().max()
        yield "HAM10000: yardsticks", method, seconds / yardstick


TASKS = {task.__name__: task for task in (msld, pool, stamps, ham)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="a new folder")
    parser.add_argument("--only", nargs="+", choices=TASKS, default=list(TASKS))
    given = parser.parse_args()
    given.work.mkdir(parents=True)
    os.environ["SKINFOLD_CACHE"] = str(given.work / "cache")
    print(machine())
    for name in given.only:
        rows = pd.DataFrame(TASKS[name](given.data, given.work), columns=["measure", "method", "value"])
        table = rows.pivot(index="measure", columns="method", values="value").loc[
            rows["measure"].unique(), list(METHODS)
        ]
        print(table.to_string(float_format="{:.4g}".format, na_rep=""), flush=True)


if __name__ == "__main__":
    main()
