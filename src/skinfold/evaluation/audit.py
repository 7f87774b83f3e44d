"""The audit's results as tables."""

from functools import partial
from itertools import permutations

import numpy as np
import pandas as pd

from skinfold.datasets.institutions import institution_column
from skinfold.datasets.manifest import FIXED, own_columns
from skinfold.images.store import ImageStore
from skinfold.leakage.groups import AUGMENTED, CONFLICT, COPY, EXCLUDED, ORIGINAL, labels_conflict
from skinfold.leakage.phash import PHASH, near_pairs
from skinfold.leakage.shortcuts import shortcut_guesses
from skinfold.recipe.settings import Recipe
from skinfold.results.predictions import strata_of
from skinfold.splits.cohort import Cohort
from skinfold.stats.intervals import estimate
from skinfold.stats.metrics import Predictions
from skinfold.threads import in_threads

CONFLICT_REASON = "copies of this photograph have different labels"

_LEFT_OUT = {CONFLICT: CONFLICT_REASON, EXCLUDED: "left out by the review of labels"}


def audit_tables(cohort: Cohort, recipe: Recipe, store: ImageStore) -> dict[str, pd.DataFrame]:
    return {
        "images": image_table(cohort),
        "rejected": rejected_table(cohort),
        "pairs": pair_table(cohort),
        "classes": class_table(cohort),
        "overlap": overlap_table(cohort),
        "own_splits": own_split_table(cohort),
        "shortcuts": shortcut_table(cohort, recipe),
        "chains": chain_table(cohort),
        "phash_pairs": phash_table(cohort, recipe, store),
    }


def image_table(cohort: Cohort) -> pd.DataFrame:
    images = cohort.images[~cohort.images["role"].isin(_LEFT_OUT)].sort_values("path", ignore_index=True)
    table = images[FIXED].join(own_columns(images))
    return table if images["label"].equals(images["given_label"]) else table.assign(given_label=images["given_label"])


def rejected_table(cohort: Cohort) -> pd.DataFrame:
    left_out = cohort.images[cohort.images["role"].isin(_LEFT_OUT)]
    rows = [*cohort.manifest.rejected, *zip(left_out["path"], left_out["role"].map(_LEFT_OUT), strict=True)]
    return pd.DataFrame(sorted(rows), columns=["path", "reason"], dtype=str)


def pair_table(cohort: Cohort) -> pd.DataFrame:
    pairs = cohort.pairs
    conflict = labels_conflict(cohort.images, pairs["a"].to_numpy(), pairs["b"].to_numpy())
    table = _with_paths(cohort, pairs[["a", "b", "kind", "score"]]).assign(label_conflict=conflict.astype(int))
    return table.sort_values(["path_a", "path_b"], ignore_index=True)


def phash_table(cohort: Cohort, recipe: Recipe, store: ImageStore) -> pd.DataFrame:
    """Near-equal hashes among the distinct files, copies included, as a study without our audit would have them."""
    images = cohort.distinct_files[: None if recipe.audit.phash else 0]
    hashes = np.array([each["bits"][0] for each in in_threads(partial(store.get, PHASH), images["key"])], np.uint64)
    a, b, distance = near_pairs(hashes).T
    path, group, fold = (images[name].to_numpy() for name in ("path", "group", "fold"))
    table = pd.DataFrame({"path_a": path[a], "path_b": path[b], "distance": distance})
    table = table.assign(same_group=(group[a] == group[b]).astype(int), crosses_folds=(fold[a] != fold[b]).astype(int))
    return table.sort_values(["distance", "path_a", "path_b"], ignore_index=True)


def chain_table(cohort: Cohort) -> pd.DataFrame:
    return _with_paths(cohort, cohort.chains[["a", "b", "kind", "score", "group", "group_size", "joined"]])


def class_table(cohort: Cohort) -> pd.DataFrame:
    """For each class (a blank is no label): its originals, their groups, and its other files."""
    images = cohort.images
    names = cohort.classes + [""] * bool(images["label"].eq("").any())
    roles = {ORIGINAL: "images", COPY: "copies", AUGMENTED: "augmented", CONFLICT: "conflicts"}
    table = pd.crosstab(images["label"], images["role"]).reindex(index=names, columns=roles, fill_value=0)
    table.insert(1, "groups", cohort.originals.groupby("label")["group"].nunique().reindex(names, fill_value=0))
    return table.rename(columns=roles).rename_axis(index="class", columns=None).reset_index()


def overlap_table(cohort: Cohort) -> pd.DataFrame:
    """How many of one source's images share a group with another source."""
    images = cohort.images[~cohort.images["augmented"]]
    held = {name: images["group"][images["source"].eq(name)] for name in cohort.manifest.sources}
    rows = [(a, b, len(held[a]), held[a].isin(held[b]).sum()) for a, b in permutations(held, 2)]
    return pd.DataFrame(rows, columns=["source", "other_source", "images", "related"])


def own_split_table(cohort: Cohort) -> pd.DataFrame:
    """How many images of the user's own validation and test sets have a related image in their training set."""
    held = dict(iter(cohort.images.groupby("split")["group"]))
    tested = [name for name in ("validation", "test") if name in held and "train" in held]
    rows = [(name, len(held[name]), held[name].isin(held["train"]).sum()) for name in tested]
    return pd.DataFrame(rows, columns=["split", "images", "related"])


def shortcut_table(cohort: Cohort, recipe: Recipe) -> pd.DataFrame:
    """The AUC of each cue alone, on the study's own folds. Empty where there are too few labels to tell."""
    images = cohort.originals[cohort.originals["label"].ne("")]
    classes, labels = np.unique(images["label"].to_numpy(str), return_inverse=True)
    rows = []
    if len(classes) > 1 and images.groupby("label")["fold"].nunique().min() > 1:
        folds, group = images["fold"].to_numpy(int), images["group"].factorize(sort=True)[0]
        institutions = institution_column(own_columns(images))
        for cue, guess in shortcut_guesses(images, institutions, labels, folds, recipe.seed).items():
            predictions = Predictions(labels, guess.argmax(axis=1), guess, group, strata_of(images, recipe.analysis))
            auc = estimate(predictions, folds, min(recipe.resamples, 400))["auc", None]
            rows.append((cue, auc.value, auc.ci_low, auc.ci_high))
    table = pd.DataFrame(rows, columns=["cue", "auc", "ci_low", "ci_high"])
    return table.sort_values("auc", ascending=False, ignore_index=True)


def _with_paths(cohort: Cohort, links: pd.DataFrame) -> pd.DataFrame:
    paths = cohort.images["path"].to_numpy()
    named = links.assign(a=paths[links["a"]], b=paths[links["b"]], score=links["score"].round(4))
    return named.rename(columns={"a": "path_a", "b": "path_b"}).reset_index(drop=True)
