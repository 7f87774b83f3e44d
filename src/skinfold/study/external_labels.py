"""Reading external data, with its labels matched to a run's classes."""

from collections.abc import Mapping

import pandas as pd

from skinfold.datasets.manifest import Manifest
from skinfold.datasets.resolver import Resolution, for_a_model
from skinfold.errors import InputError, quoted
from skinfold.leakage.groups import tied_by_ids
from skinfold.study.external_tables import OUTSIDE_REASON
from skinfold.study.request import Request


def read_external(request: Request, classes: list[str], label_settings: Mapping[str, str]) -> Manifest:
    """Labels go through the map that is given now, and then through the run's own."""
    recipe = request.recipe

    def in_the_run(texts: list[str]) -> Resolution:
        labels = request.labels_of(texts, label_settings).mapped(recipe.labels)
        return for_a_model(labels, classes, recipe.classes, recipe.detected)

    manifest = request.read(need_labels=False, resolve=in_the_run)
    _drop_unlabelled(manifest)
    request.progress.say("\n".join(_described(manifest.images, classes) + manifest.notes))
    _check_labels(manifest.images, classes)
    return manifest


def _drop_unlabelled(manifest: Manifest) -> None:
    """But for those that an id ties to a labelled image."""
    is_labelled = manifest.images["label"].ne("")
    is_wanted = is_labelled.groupby(tied_by_ids(manifest.images)).transform("any")
    manifest.reject(pd.Series("no label", manifest.images.index[~is_wanted], dtype=str))


def _check_labels(images: pd.DataFrame, classes: list[str]) -> None:
    if images.empty:
        raise InputError("No image has a label. Give a folder for each class, or a table and its --label-column NAME.")
    if not images["label"].isin(classes).any():
        raise InputError(
            f"None of these labels ({quoted(sorted(set(images['label'])))}) is one of the run's classes "
            f"({quoted(classes)}). Map them with --label-map FILE, or --set labels.OLD=NEW."
        )


def _described(images: pd.DataFrame, classes: list[str]) -> list[str]:
    counts = images[~images["augmented"] & images["label"].ne("")].value_counts(["given_label", "label"])
    width = max(len(given) for given, _ in counts.index) if len(counts) else 0
    return [
        f"  {given:<{width}} {count:>8,}   {f'as {label}' if label in classes else OUTSIDE_REASON}"
        for (given, label), count in counts.items()
    ]
