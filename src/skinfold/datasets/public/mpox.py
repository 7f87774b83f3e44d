"""The mpox benchmark's merge of MSLD v1 and v2."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from skinfold.datasets.labels.classes import OTHER, Positive
from skinfold.datasets.labels.resolver import for_a_study, read_labels
from skinfold.datasets.layouts import msld
from skinfold.datasets.manifest import read_manifest
from skinfold.datasets.public.merging import Merge
from skinfold.datasets.source import Reading
from skinfold.errors import InputError
from skinfold.options import ReadOptions, with_defaults
from skinfold.threads import in_threads

CLASSES = [msld.MPOX, OTHER]
PUBLISHED = dict(zip(CLASSES, [339, 537], strict=True))


def merge_mpox(paths: Sequence[Path]) -> Merge:
    """Mpox against the rest, without v2's Test folders, and byte-identical files once."""
    mpox = Positive([msld.MPOX])
    options = Reading(**with_defaults(ReadOptions, {}), values={})
    manifest = read_manifest(
        paths, options, lambda texts: for_a_study(read_labels(texts), (), mpox), msld_v2_test=False
    )
    for name, source in manifest.sources.items():
        if not msld.versions_in(source.layout):
            raise InputError(f"{name} is not laid out as MSLD v1 or v2 is. To pool other data, give it to `run` too.")
    found = {version for source in manifest.sources.values() for version in msld.versions_in(source.layout)}
    images = manifest.images.sort_values("augmented", kind="stable")
    rows = images.rename(columns={"path": "image", "source": "dataset", "given_label": "original_class"})
    rows["bytes"] = list(in_threads(lambda path: hashlib.sha256(Path(path).read_bytes()).digest(), rows["image"]))

    # Two patients who share a file are one, which would be forgotten with the dropped file.
    patient = rows["ids"].str[0].str.rpartition("\n")[2].fillna(rows["image"].map(lambda path: Path(path).stem))
    patients = DisjointSet(patient)
    for own, first in zip(patient, patient.groupby(rows["bytes"]).transform("first"), strict=True):
        patients.merge(own, first)
    rows["patient_id"] = [min(patients.subset(name)) for name in patient]

    merge = Merge(rows, [f"{version} was not found." for version in (msld.V1, msld.V2) if version not in found])
    merge.dropped.append(pd.DataFrame(manifest.rejected, columns=["image", "reason"]))
    merge.count("Originals", CLASSES, ~merge.rows["augmented"])
    merge.drop(merge.rows.groupby("bytes")["label"].transform("nunique") > 1, "the same file has both labels")
    merge.drop(merge.rows["bytes"].duplicated(), "the same bytes as another file")
    merge.count("Distinct originals", CLASSES, ~merge.rows["augmented"])
    merge.counts["Published originals"] = PUBLISHED
    merge.count("Augmented files", CLASSES, merge.rows["augmented"])
    merge.rows = merge.rows[["image", "label", "patient_id", "original_class", "dataset"]]
    return merge
