"""From the user's folders and tables to images with groups, roles and folds."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from skinfold.datasets.manifest import Manifest
from skinfold.errors import InputError, counted, quoted
from skinfold.files import Arrays, Record, digest, read_arrays
from skinfold.images.store import ImageStore
from skinfold.leakage import groups, links
from skinfold.leakage.features import FRAME, as_frame
from skinfold.leakage.review import REJECT, apply_review
from skinfold.progress import Progress
from skinfold.study.dealing import HOLDOUT_FOLD, deal, group_keys
from skinfold.study.design import Design, holdout_test
from skinfold.study.jobs import Job, Tell
from skinfold.study.recipe import Recipe

MAX_CLASSES = 200
_LEAST_GROUPS = 4  # two on each training side, to cross-fit


@dataclass
class Cohort:
    """`images` is the manifest's, with group, role and fold. `links` includes those that the user rejected.

    `earlier` is the design that the study's folder holds, and `as_read` the fingerprint before its labels were applied.
    """

    manifest: Manifest
    images: pd.DataFrame
    links: pd.DataFrame
    classes: list[str]
    earlier: Design | None = None
    as_read: str = ""

    @property
    def pairs(self) -> pd.DataFrame:
        return self.links[self.links["decision"].ne(REJECT)]

    @property
    def originals(self) -> pd.DataFrame:
        return self.images[self.images["role"].eq(groups.ORIGINAL)]

    @property
    def folded(self) -> pd.DataFrame:
        """The originals that are cross-validated."""
        return self.originals[self.originals["fold"].ne(HOLDOUT_FOLD)]

    @property
    def folds(self) -> int:
        return int(self.folded["fold"].nunique())

    @property
    def holdout(self) -> pd.DataFrame:
        return self.originals[self.originals["fold"].eq(HOLDOUT_FOLD)]

    @property
    def distinct_files(self) -> pd.DataFrame:
        """Originals and copies, with byte-identical files once."""
        return self.images[self.images["role"].isin([groups.ORIGINAL, groups.COPY])].drop_duplicates("key")

    @property
    def trainable_augmented(self) -> pd.DataFrame:
        """Augmented files, but for repeats of a picture and any that may come from one with conflicting labels."""
        images, by_ids = self.images, groups.tied_by_ids(self.images)
        is_first = groups.first_alike(images) == np.arange(len(images))
        is_doubtful = np.isin(by_ids, by_ids[images["role"].eq(groups.CONFLICT)])
        return images[images["role"].eq(groups.AUGMENTED) & is_first & ~is_doubtful]

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.images)

    @property
    def secret(self) -> int:
        """Known only to whoever has all the images."""
        return int(digest("secret", self.images["key"].tolist()), 16)

    @cached_property
    def chains(self) -> pd.DataFrame:
        return groups.chain_links(self.images, self.pairs)

    def design(self, recipe: Recipe) -> Design:
        design, tests = Design.of(self.images, self.classes, []), self.earlier.holdout_tests if self.earlier else []
        if len(self.holdout):
            tests = list(dict.fromkeys([*tests, holdout_test(design, recipe.referral)]))
        return replace(design, holdout_tests=tests)

    def group_keys(self, rows: pd.DataFrame) -> np.ndarray:
        return rows["group"].map(group_keys(self.originals)).to_numpy(str)

    def class_numbers(self, rows: pd.DataFrame) -> np.ndarray:
        return pd.Index(self.classes).get_indexer(rows["label"])

    def subclass_numbers(self, rows: pd.DataFrame) -> np.ndarray:
        return pd.Index(np.unique(self.images["subclass"])).get_indexer(rows["subclass"])


def fingerprint(images: pd.DataFrame) -> str:
    """Changes with any image, label or id, but not with where the files are or the order that they came in."""
    described = zip(images["key"], images["label"], images["augmented"].tolist(), strict=True)
    tied = images["key"].groupby(groups.tied_by_ids(images)).transform("first")  # rows are in key order
    return digest(sorted(zip(described, tied, strict=True)))


def find_content_links(
    images: pd.DataFrame, store: ImageStore, saved_at: Path, progress: Progress, keep: bool = False
) -> pd.DataFrame:
    """The audit's links between rows of `images`. They are saved with the study, and cached for other studies.

    With `keep`, the study's own serve even if the audit's method has changed since.
    """
    rows = links.rows_to_search(images)
    if keep and (saved := read_arrays(saved_at)):
        return links.as_table({name: each for name, each in saved.items() if name != "inputs"}, rows)
    keys = images["key"].to_numpy()[rows].tolist()
    inputs = digest(keys, links.METHOD)

    def search(_: Tell) -> Arrays:
        found = store.cache.get("links", inputs)
        if found is None:
            found = links.find_links(lambda n: as_frame(store.get(FRAME, keys[n])), len(keys), progress)
            store.cache.put("links", inputs, found)
        return found

    job = Job(Record(saved_at, inputs), search)
    return links.as_table(job.saved() or job.run(), rows)


def form_cohort(
    manifest: Manifest, found: pd.DataFrame | None, review: pd.DataFrame, recipe: Recipe, earlier: Design | None = None
) -> Cohort:
    """Group by ids, identical pixels and the `found` links as reviewed; then deal the groups into folds."""
    images = manifest.images.copy()
    identical = groups.identical_pairs(images)
    reviewed, absent = apply_review(images, identical[:0] if found is None else found, review)
    all_links = pd.concat([identical.assign(decision=""), reviewed], ignore_index=True).astype({"a": int, "b": int})
    cohort = Cohort(manifest, images, all_links, [], earlier)
    if absent:
        manifest.notes.append(f"The review has {counted(absent, 'decision')} on images that are not in this data.")
    images["group"] = groups.name_groups(images, cohort.pairs)
    images["role"] = groups.assign_roles(images, cohort.pairs)

    rejected, group = all_links[all_links["decision"].eq(REJECT)], images["group"].to_numpy()
    if still_tied := (group[rejected["a"]] == group[rejected["b"]]).sum():
        manifest.notes.append(
            f"The images of {counted(still_tied, 'rejected link')} still share a group, through ids or other links."
        )

    originals = cohort.originals
    counts = originals["label"].value_counts().to_dict()
    names = set(images["label"]) - {""}
    ordered = recipe.ordered({name: counts.get(name, 0) for name in names})
    cohort.classes = earlier.classes if earlier and set(earlier.classes) == names else ordered
    kept = pd.Series(earlier.folds if earlier else pd.NA, images.index, "Int64")
    images["fold"] = deal(images, recipe, kept, manifest.notes)
    return cohort


def check_classes(labels: pd.Series, recipe: Recipe) -> None:
    """What can be refused before any image is opened."""
    classes = labels.unique()
    if len(classes) < 2:
        raise InputError(
            f"All the images are of one class, {quoted(classes)}, and a study needs two. "
            "Give the folder that holds the class folders, or choose the labels with --label-column NAME."
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"There are {len(classes):,} classes ({quoted(classes, 3)}), over the limit of {MAX_CLASSES}. "
            "If these are patients or files rather than diagnoses, give a table with --label-column NAME."
        )
    if len(classes) > 2 and recipe.policy.targets:
        raise InputError(
            f"This recipe decides by F1-at-precision, which needs two classes, and there are {len(classes)} "
            f"({quoted(sorted(classes), 6)}). Name the one to detect with --positive CLASS."
        )


def check_trainable(cohort: Cohort, recipe: Recipe) -> None:
    """Every fold must be able to test, and train on, every class."""
    check_classes(cohort.images["label"], recipe)
    originals, folds = cohort.folded, recipe.folds
    if originals.empty and len(cohort.holdout):
        raise InputError("Every group has an image in the holdout, which leaves none to train on. Narrow --holdout.")
    if originals.empty:
        raise InputError(
            "No original is left: every image is augmented, or a copy under two labels. Add the originals."
        )
    per_class = originals.groupby("label")["group"].nunique().reindex(cohort.classes, fill_value=0)
    name, fewest = per_class.idxmin(), per_class.min()
    if not fewest and recipe.holdout_by and cohort.holdout["label"].eq(name).any():
        raise InputError(f'Every group with "{name}" is in the holdout, so none could be learnt. Change --holdout.')
    if fewest < folds and not recipe.folds_by:
        remedies = [f"Use --folds {fewest}"] if fewest > 1 else ["Add patients"]
        if len(per_class) > 2:
            remedies += [f'merge it with --set "labels.{name}=other"', f'leave it out with --set "labels.{name}="']
        raise InputError(
            f'Class "{name}" has {counted(fewest, "independent group")} (patients, lesions or sets of related '
            f"photographs){' outside the holdout' * bool(len(cohort.holdout))}, too few for {folds} folds. "
            f"{', or '.join(remedies)}."
        )
    if originals["group"].nunique() < _LEAST_GROUPS:
        raise InputError(f"There are fewer than {_LEAST_GROUPS} independent groups, too few to fit on. Add patients.")
    remedy = "Choose another --folds-by" if recipe.folds_by else "Use fewer --folds"
    for fold in range(1, folds + 1):
        for name in set(cohort.classes) - set(originals["label"][originals["fold"].ne(fold)]):
            raise InputError(f'Every group with "{name}" falls in fold {fold}. {remedy}, or add patients.')
