"""HAM20000, rebuilt by rule from the ISIC training tables. The study's own list of images is unpublished."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from skinfold.datasets.labels.diagnoses import SEVEN
from skinfold.datasets.layouts import isic
from skinfold.datasets.public.merging import Merge
from skinfold.datasets.tables.reader import read_table
from skinfold.datasets.walk import walk
from skinfold.errors import InputError
from skinfold.files import digest

PUBLISHED = dict(zip(SEVEN, [5025, 6851, 3307, 1052, 3087, 393, 253], strict=True))

_ORDER = [isic.ISIC_2017, isic.ISIC_2018, isic.HAM10000, isic.ISIC_2019, isic.ISIC_2020, isic.ISIC_2024]
_NEEDED = [[isic.ISIC_2017], [isic.HAM10000, isic.ISIC_2018], [isic.ISIC_2019], [isic.ISIC_2020]]
_IDS = ["patient_id", "lesion_id"]
_DETAILS = {
    **{name: [name] for name in [*_IDS, "sex"]},
    "age": ["age", "age_approx", "age_approximate"],
    "site": ["localization", "anatom_site_general", "anatom_site_general_challenge"],
}


def merge_ham20000(paths: Sequence[Path], with_bcn: bool, with_2024: bool, most_nevi: int, seed: int) -> Merge:
    """`paths` are folders or tables. Images are looked for under the folders, and need not be there."""
    found = [walk(path) for path in paths if path.is_dir()]
    tables = sorted({*(table for each in found for table in each.tables), *(p for p in paths if not p.is_dir())})
    labelled, details, repeats, exported = _read(tables)
    layouts = set(labelled["dataset"])
    notes = [f"No {' or '.join(each)} training table was found." for each in _NEEDED if not layouts & {*each}]
    if isic.ISIC_2020 in layouts and not repeats:
        notes.append("ISIC 2020's list of duplicates was not found, so they stay; the audit will count them once.")
    is_bcn = details.index[details["lesion_id"].str.startswith("BCN_")].union(exported)
    if isic.ISIC_2019 in layouts and is_bcn.empty:
        raise InputError("ISIC 2019's lesion ids are in ISIC_2019_Training_Metadata.csv, which was not found. Add it.")
    if (
        with_2024
        and not (details.reindex(labelled["image"][labelled["dataset"].eq(isic.ISIC_2024)])["patient_id"] > "").any()
    ):
        raise InputError("ISIC 2024 needs its Supplement table and the metadata.csv in its images' folder. Add both.")

    merge = Merge(labelled.join(details, on="image").fillna(""), notes)
    merge.drop(merge.rows["dataset"].eq(isic.ISIC_2024) & (not with_2024), "ISIC 2024 is not dermoscopy")
    merge.drop(merge.rows["image"].duplicated(keep="last"), "listed again in a later table")
    merge.drop(merge.rows["label"].eq(""), "no diagnosis")
    merge.drop(~merge.rows["label"].isin(SEVEN), "outside the seven classes")
    merge.drop(merge.rows["image"].isin(repeats), "in ISIC 2020's list of duplicates")
    merge.count("Union", SEVEN)
    if not with_bcn:
        merge.drop(merge.rows["image"].isin(is_bcn), "in BCN20000, which stays external")
        merge.count("Without BCN20000", SEVEN)
    merge.drop(_over_the_cap(merge.rows, most_nevi, seed), f"over the cap of {most_nevi:,} nevi")
    merge.count("Built", SEVEN)
    merge.counts["Published"] = PUBLISHED

    files: dict[str, Path] = {}
    for path in (path for each in found for path in each.images):
        # Of two files with one id, the larger: some later sets hold a reduced copy.
        name = isic.image_id(path.stem)
        files[name] = max(files.get(name, path), path, key=lambda each: each.stat().st_size if each.exists() else 0)
    merge.absent = int((~merge.rows["image"].isin(files)).sum())
    merge.rows["image"] = [str(files.get(name, listed)) for name, listed in merge.rows[["image", "listed"]].to_numpy()]
    merge.rows = merge.rows[["image", "label", *_DETAILS, "dataset"]]
    return merge


def _read(paths: list[Path]) -> tuple[pd.DataFrame, pd.DataFrame, set[str], pd.Index]:
    """The training rows in order, what any table says of each image, 2020's repeats, and BCN20000's ids."""
    labelled, details, repeats, exported = [], [], set(), pd.Index([], dtype=str)
    for path in paths:
        is_other_part = any(word in path.name.lower() for word in ("test", "validation", "hmnist_"))
        if is_other_part or path.suffix.lower() != ".csv":
            continue
        table = read_table(path)
        column = next((name for name in table if table[name][:20].map(isic.image_id).ne("").all()), None)
        if column is None or table.empty:
            continue
        ids, known = table[column].map(isic.image_id), isic.read_isic(table)
        if list(table.columns) == isic.DUPLICATES:
            repeats |= set(table[isic.DUPLICATES[1]])
        elif known and known.layout == isic.ARCHIVE:
            if "attribution" in table:
                exported = exported.union(ids[table["attribution"].str.contains("Barcelona")])
        else:
            own = {name: table[next(iter(table.columns.intersection(each)), column)] for name, each in _DETAILS.items()}
            details.append(pd.DataFrame({k: v for k, v in own.items() if v.name != column}, table.index).set_axis(ids))
            if known:
                rows = {"image": ids, "listed": table[column], "label": known.labels, "dataset": known.layout}
                labelled.append(pd.DataFrame(rows))
    if not labelled:
        raise InputError("No ISIC training table was found. Give the folders that `skinfold data download` made.")
    stacked = pd.concat(sorted(labelled, key=lambda rows: _ORDER.index(rows["dataset"].iloc[0])), ignore_index=True)
    said = pd.concat(details).reindex(columns=list(_DETAILS)).astype(object).replace({"": None, "unknown": None})
    return stacked, said.groupby(level=0).last().fillna("").astype(str), repeats, exported


def _over_the_cap(rows: pd.DataFrame, most: int, seed: int) -> pd.Series:
    """Whole lesions are taken in a seeded order, each if it still fits. A `most` of 0 is no cap."""
    lesion = rows["lesion_id"].where(rows["lesion_id"].ne(""), rows["image"])
    sizes, kept, room = lesion[rows["label"].eq("NV")].value_counts().to_dict(), set(), most or len(rows)
    for name in sorted(sizes, key=lambda name: digest(seed, name)):
        if sizes[name] <= room:
            kept.add(name)
            room -= sizes[name]
    return rows["label"].eq("NV") & ~lesion.isin(kept)
