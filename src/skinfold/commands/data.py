"""The public functions behind `skinfold data`."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from skinfold.datasets.public.catalogue import catalogue, find_dataset
from skinfold.datasets.public.ham20000 import PUBLISHED, merge_ham20000
from skinfold.datasets.public.merging import Merge
from skinfold.errors import InputError, counted
from skinfold.files import absolute, write_csv
from skinfold.options import Data
from skinfold.progress import Progress


@dataclass(frozen=True)
class Built:
    """A merged set: the `table` that `run` reads, a `ledger` of what was dropped and why, and `counts` by stage."""

    table: pd.DataFrame
    ledger: pd.DataFrame
    counts: pd.DataFrame


def known_datasets() -> pd.DataFrame:
    """The public sets that `download` knows, with their size, licence and citation."""
    return pd.DataFrame(map(asdict, catalogue().values()))[["name", "title", "images", "licence", "citation"]]


def download(name: str, out: str | Path, quiet: bool = False) -> Path:
    """Fetch, check and unpack a known set into the folder `out`. Repeat the call to resume."""
    from skinfold.datasets.public.download import download_dataset

    dataset, folder, progress = find_dataset(name), absolute(out), Progress(quiet)
    progress.say(f"{dataset.title}. Licence: {dataset.licence}. Cite: {dataset.citation}.")
    progress.say(f"{counted(download_dataset(dataset, folder, progress), 'image file')} in {folder}.")
    return folder


def build_ham20000(
    data: Data,
    out: str | Path,
    with_bcn: bool = False,
    with_2024: bool = False,
    most_nevi: int | None = None,
    seed: int = 0,
    quiet: bool = False,
) -> Built:
    """Merge the ISIC training sets found in `data` into the table `out`. Their tables alone give the counts."""
    cap = PUBLISHED["NV"] if most_nevi is None else most_nevi
    if cap < 0:
        raise InputError("--most-nevi is a number of images, or 0 for no cap.")
    return _build(lambda paths: merge_ham20000(paths, with_bcn, with_2024, cap, seed), data, out, quiet)


def build_mpox(data: Data, out: str | Path, quiet: bool = False) -> Built:
    """Merge MSLD v1 and v2 into the table `out`, as the mpox benchmark does."""
    from skinfold.datasets.public.mpox import merge_mpox

    return _build(merge_mpox, data, out, quiet)


def _build(merge_from: Callable[[list[Path]], Merge], data: Data, out: str | Path, quiet: bool) -> Built:
    paths, table = [absolute(each) for each in ([data] if isinstance(data, str | Path) else data)], absolute(out)
    if table.suffix.lower() != ".csv":
        raise InputError(f"--out names the table to write, such as {table.name}.csv.")
    ledger = table.with_suffix(".ledger.csv")
    if table.exists() and not ledger.exists():
        raise InputError(f"{table} is there already, and skinfold did not build it. Name another --out.")
    for path in paths:
        if not path.exists():
            raise InputError(f"There is no folder or table at {path}.")
    merge = merge_from(paths)
    counts = pd.DataFrame(merge.counts).T
    dropped = pd.concat(merge.dropped, ignore_index=True)[["image", "dataset", "label", "reason"]].fillna("")
    built = Built(merge.rows.reset_index(drop=True), dropped, counts.assign(All=counts.sum(axis=1)))
    table.parent.mkdir(parents=True, exist_ok=True)
    write_csv(ledger, built.ledger)
    write_csv(table, built.table)

    lines = [built.counts.map("{:,}".format).to_string(), "", *merge.notes]
    lines += [f"Dropped {count:,}: {reason}." for reason, count in dropped["reason"].value_counts(sort=False).items()]
    if merge.absent:
        lines.append(
            f"{merge.absent:,} of the rows have no image here. Build again with their folders, to run on them."
        )
    Progress(quiet).say("\n".join([*lines, "", f"Table:   {table}", f"Ledger:  {ledger}"]))
    return built
