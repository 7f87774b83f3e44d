"""Opening every file of a manifest once."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

import pandas as pd

from skinfold.datasets.manifest import Manifest
from skinfold.errors import InputError
from skinfold.images.decode import Unreadable
from skinfold.images.store import Facts, ImageStore, View
from skinfold.pool import Pool
from skinfold.threads import in_threads

MAX_UNREADABLE = 0.2


def scan_manifest(manifest: Manifest, store: ImageStore, views: Sequence[View], pool: Pool) -> None:
    """Add each file's `Facts` as columns, reject the unreadable, and put the rows in content order.

    Augmented files get no views: their names already say where they belong.
    """

    def scan(row: tuple[str, bool]) -> Facts | str:
        path, augmented = row
        try:
            return store.scan(Path(path), () if augmented else views)
        except Unreadable as error:
            return str(error)

    images = manifest.images
    rows = list(zip(images["path"], images["augmented"], strict=True))
    results = list(pool.map("Reading images", scan, rows))
    failed = [number for number, result in enumerate(results) if isinstance(result, str) and pool.is_remote]
    for number, result in zip(failed, in_threads(scan, (rows[number] for number in failed)), strict=True):
        results[number] = result  # another machine may not see the file
    store.locate(
        {result.key: Path(path) for (path, _), result in zip(rows, results, strict=True) if isinstance(result, Facts)}
    )

    causes = pd.Series({row: result for row, result in enumerate(results) if isinstance(result, str)}, dtype=str)
    if len(causes) > MAX_UNREADABLE * len(images):
        raise InputError(
            f"{len(causes):,} of {len(images):,} images cannot be read, which is over {MAX_UNREADABLE:.0%}. "
            f"The first is {images['path'][causes.index[0]]}: {causes.iloc[0]}. Copy, convert or remove them."
        )
    manifest.reject(causes)
    readable = [result for result in results if isinstance(result, Facts)]
    columns = {each.name: [getattr(facts, each.name) for facts in readable] for each in fields(Facts)}
    order = ["key", "label", "subclass", "path"]
    manifest.images = manifest.images.assign(**columns).sort_values(order, ignore_index=True)
