"""From the user's folders and tables to images with groups, roles and folds."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from skinfold.datasets.labels.diagnoses import name_key
from skinfold.datasets.manifest import Manifest, attributes
from skinfold.datasets.spelling import spelling_key
from skinfold.decisions.cases import CaseSpec
from skinfold.errors import InputError, counted
from skinfold.files import digest
from skinfold.leakage import groups
from skinfold.leakage.review import EXCLUDE, REJECT, RELABEL, apply_review, label_revisions
from skinfold.recipe.settings import Recipe
from skinfold.splits.cases import choose_leads
from skinfold.splits.design import Design, holdout_test
from skinfold.splits.folds import HOLDOUT_FOLD, cohort_folds, group_keys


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
    spec: CaseSpec = field(default_factory=CaseSpec)
    unrevised: "Cohort | None" = None  # as it would be if a review had changed no label
    source_titles: list[str] = field(default_factory=list)

    @property
    def pairs(self) -> pd.DataFrame:
        return self.links[self.links["decision"].ne(REJECT)]

    @property
    def originals(self) -> pd.DataFrame:
        return self.images[self.images["role"].eq(groups.ORIGINAL)]

    @property
    def cases(self) -> pd.DataFrame:
        """One original for each case, which stands for it wherever cases are counted."""
        return self.images[self.images["role"].eq(groups.ORIGINAL) & self.images["leads"]]

    def photographs(self, cases: pd.DataFrame) -> pd.DataFrame:
        """All those of `cases`, with the position of each one's case as its `row`."""
        rows = pd.Series(pd.Index(cases["case"]).get_indexer(self.images["case"]), self.images.index)
        return self.images.assign(row=rows)[rows >= 0].sort_values("row", kind="stable")

    @property
    def folded(self) -> pd.DataFrame:
        """The cases that are cross-validated."""
        return self.cases.loc[lambda cases: cases["fold"].ne(HOLDOUT_FOLD)]

    @property
    def folded_copies(self) -> pd.DataFrame:
        """Where each image is a case."""
        is_copy = self.images["role"].eq(groups.COPY) & self.images["leads"]
        return self.images[is_copy & self.images["group"].isin(self.folded["group"])]

    @property
    def folds(self) -> int:
        return int(self.folded["fold"].nunique())

    @property
    def holdout(self) -> pd.DataFrame:
        return self.cases.loc[lambda cases: cases["fold"].eq(HOLDOUT_FOLD)]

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

    @property
    def attributes(self) -> pd.DataFrame:
        """By path, as a report may show them."""
        titles = dict(zip(self.manifest.sources, self.source_titles, strict=True))
        return attributes(self.images.assign(source=self.images["source"].map(titles))).set_axis(self.images["path"])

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
        if self.unrevised:  # the labels that it keeps are the data's own
            revised = self.images["revision"].tolist()
            design = replace(design, labels=self.unrevised.images["label"].tolist(), revisions=revised)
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
    """Changes with any image, label, id or input, but not with where the files are or the order that they came in."""
    described = zip(images["key"], images["label"], images["augmented"].tolist(), strict=True)
    tied = images["key"].groupby(groups.tied_by_ids(images)).transform("first")  # rows are in key order
    found = digest(sorted(zip(described, tied, strict=True)))
    if "inputs" not in images:
        return found
    values = images["inputs"].map(lambda row: [name_key(each) for each in row.values()])
    cases = images["key"].groupby(images["case"].mask(images["case"].eq(""), images["path"])).transform("first")
    return digest(found, sorted(zip(images["key"], cases, images["kind"].map(spelling_key), values, strict=True)))


def form_cohort(
    manifest: Manifest, found: pd.DataFrame | None, review: pd.DataFrame, recipe: Recipe, earlier: Design | None = None
) -> Cohort:
    """Group by ids, identical pixels and the `found` links as reviewed; then assign the groups to folds."""
    images = manifest.images.copy()
    identical = groups.identical_pairs(images)
    reviewed, notes = apply_review(images, identical[:0] if found is None else found, review)
    all_links = pd.concat([identical.assign(decision="", decided_at=""), reviewed], ignore_index=True).astype(
        {"a": int, "b": int}
    )
    cohort = Cohort(manifest, images, all_links, [], earlier, spec=CaseSpec(**manifest.cases))
    manifest.notes += notes
    images["group"] = groups.name_groups(images, cohort.pairs)
    images["photograph"] = groups.photograph_numbers(images, cohort.pairs)
    images["role"] = groups.assign_roles(images)
    as_given = images
    images = cohort.images = choose_leads(_revised(cohort, review), cohort.spec, recipe.referral.malignant)
    cohort.source_titles = source_titles(len(manifest.sources), recipe.analysis.source_names)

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
    images["fold"] = cohort_folds(images, recipe, kept, manifest.notes)
    if images["revision"].ne("").any():
        unrevised = choose_leads(as_given, cohort.spec, recipe.referral.malignant)
        cohort.unrevised = replace(cohort, images=unrevised.assign(fold=images["fold"].fillna(kept)))
    return cohort


def source_titles(count: int, given: list[str]) -> list[str]:
    """What a report calls the sources. Their own names are the user's folders, so they go by numbers unless given."""
    if given and (len(given) != count or len(set(given)) < count):
        raise InputError(f"--source-names needs a different name for each of the {counted(count, 'source')}, in order.")
    return given or [f"no. {number}" for number in range(1, count + 1)]


def _revised(cohort: Cohort, review: pd.DataFrame) -> pd.DataFrame:
    """With the review's labels. A revision covers a photograph's copies, and its lesion if that is the case."""
    images = cohort.images
    together = images["photograph"].to_numpy()
    if cohort.spec.unit == "lesion":
        lesions = pd.factorize(images["case"])[0]
        together = groups.components(2 * len(images), together, len(images) + lesions)[together]
    revisions, notes = label_revisions(images, review, together)
    cohort.manifest.notes += notes
    labels = revisions["revision"].str.removeprefix(f"{RELABEL}:").where(revisions["revision"].str.startswith(RELABEL))
    is_same = labels.eq(images["label"]).groupby(together).transform("all")
    images = images.join(revisions.assign(revision=revisions["revision"].mask(is_same, "")))
    if images["revision"].eq("").all():
        return images
    is_changed = labels.notna() & labels.ne(images["label"])
    images = images.assign(
        **{name: images[name].mask(is_changed, labels) for name in ("label", "subclass", "given_label")}
    )
    images["any_but"] = images["any_but"].mask(is_changed, "")
    by_ids = groups.tied_by_ids(images)  # an augmented file may be of a revised photograph
    is_stale = images["augmented"] & np.isin(by_ids, by_ids[images["revision"].ne("")])
    roles = pd.Series(groups.assign_roles(images), images.index)
    return images.assign(role=roles.mask(images["revision"].eq(EXCLUDE) | is_stale, groups.EXCLUDED))
