"""The data of a study that an earlier skinfold finished, which today's might ask about, or find other images in."""

from pathlib import Path

import pandas as pd

from skinfold.commands.reading import read_data
from skinfold.commands.request import Request
from skinfold.datasets.manifest import FIXED, Manifest
from skinfold.datasets.source import Source
from skinfold.errors import InputError, counted
from skinfold.files import read_csv
from skinfold.results import folder, migrations
from skinfold.results.types import Study
from skinfold.splits.design import Design

_KEEPS = "This study keeps its own images and labels. To read the data afresh, name another --out."


def with_its_own_images(study: Study, request: Request) -> Manifest:
    """Today's reading, but of just the study's images, so long as those are still where they were."""
    design = Design.load(study.folder) or migrations.design_of(study.folder, folder.read_marker(study.folder) or {})
    if not design or not all(Path(path).exists() for path in design.paths):
        return read_data(request, need_labels=True)
    stored = _stored(study, design)
    try:
        manifest = read_data(request, need_labels=True)
    except InputError as question:
        stored.notes.append(f"A new study of these data would stop here: {question} {_KEEPS}")
        return stored
    now, before = manifest.images, stored.images
    if not now["path"].isin(design.paths).any():  # they are other files, which may be copies
        return manifest
    new = now["path"][~now["path"].isin(design.paths)]
    reasons = new.map(dict(stored.rejected)).fillna("not in the study when it was first run").astype(str)
    lost = before[~before["path"].isin(now["path"])]
    if changed := len(lost) + (~new.isin(dict(stored.rejected))).sum():
        manifest.notes.append(f"{counted(changed, 'image')} would now be added or left out. {_KEEPS}")
    manifest.reject(reasons)
    manifest.images = pd.concat([manifest.images, lost], ignore_index=True)
    kept = set(lost["path"])
    manifest.rejected = [(path, reason) for path, reason in manifest.rejected if path not in kept]
    return manifest


def _stored(study: Study, design: Design) -> Manifest:
    """images.csv leaves out copies whose labels conflict, so those get any labels that do."""
    table = read_csv(study.folder / "images.csv", "fold").set_index("path").reindex(design.paths)
    sources = {name: Source(each["layout"], each["grouping"]) for name, each in study.provenance["sources"].items()}
    turn = table["label"].isna().groupby(design.groups).cumsum() % len(design.classes)
    labels = table["label"].fillna(turn.map(design.classes.__getitem__))
    given = table.get("given_label", labels).fillna(labels)
    own = table.drop(columns=[*FIXED, "given_label"], errors="ignore").fillna("")
    images = pd.DataFrame(
        {
            "source": table["source"].fillna(next(iter(sources))),
            "label": labels,
            "subclass": given,
            "given_label": given,
            "ids": design.ids,
            "augmented": table["role"].eq("augmented"),
            "split": "",
            "any_but": "",
            "columns": [dict(zip(own.columns, row, strict=True)) for row in own.to_numpy()],
        }
    )
    rejected = [(path, reason) for path, reason in study.rejected.to_numpy() if path not in table.index]
    return Manifest(images.reset_index(), sources, rejected)
