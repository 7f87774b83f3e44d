"""Reading external data, with its labels matched to a run's classes."""

from collections.abc import Mapping

import pandas as pd

from skinfold.datasets.diagnoses import class_for, nature_of, same_class, usual_name
from skinfold.datasets.labels import OTHER, renamed
from skinfold.datasets.manifest import Manifest
from skinfold.datasets.spelling import spelling_key
from skinfold.errors import InputError, quoted
from skinfold.leakage.groups import tied_by_ids
from skinfold.study.external_tables import OUTSIDE_REASON
from skinfold.study.recipe import Recipe
from skinfold.study.request import Request

_NATURES = ("benign", "premalignant", "malignant", "cancer")


def read_external(request: Request, classes: list[str], label_settings: Mapping[str, str]) -> Manifest:
    def in_the_run(labels: set[str]) -> dict[str, str]:
        return _in_the_run(labels, request.label_map(labels, label_settings), classes, request.recipe)

    manifest = request.read(need_labels=False, how=in_the_run)
    _drop_unlabelled(manifest)
    request.progress.say("\n".join(_described(manifest.images, classes)))
    _check_labels(manifest.images, classes)
    return manifest


def _in_the_run(labels: set[str], label_map: Mapping[str, str], classes: list[str], recipe: Recipe) -> dict[str, str]:
    """Each label's class in the run, treated as the run treated its own. One that has none keeps its usual name."""
    rest = classes[0] if len(classes) == 2 and spelling_key(classes[0]) in (OTHER, f"{OTHER}s") else None
    positive = recipe.detected
    # Classes such as "benign" and "malignant" take any diagnosis of that nature.
    by_nature = {nature_of(name): name for name in classes if spelling_key(name) in _NATURES}

    def class_of(label: str) -> str:
        if (own := same_class(label, recipe.labels)) and not recipe.labels[own]:
            return ""
        name = recipe.labels[own] if own else label
        if found := same_class(name, classes):
            return found
        if positive.asked and positive.covers(name):
            return classes[1]
        if found := class_for(name, classes) or by_nature.get(nature_of(name)):
            return found
        if positive.is_any_cancer and not nature_of(name):  # it cannot be placed on either side
            return usual_name(name)
        is_kept = not recipe.classes or class_for(name, recipe.classes)
        return rest if rest and is_kept and usual_name(name) else usual_name(name)

    # An image that is left out is still read, since it may be what ties its group to the run.
    mapped = renamed(labels, label_map)
    return {label: (name and class_of(name)) or f"{label} (left out)" for label, name in mapped.items()}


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
