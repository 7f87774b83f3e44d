"""provenance.json: what a reader needs in order to repeat a study. Each command writes the keys that apply to it."""

import platform
from importlib import metadata
from typing import Any, NotRequired, TypedDict, cast

import cv2

from skinfold.leakage.review import ACCEPT, EXCLUDE, MANUAL, REJECT, RELABEL
from skinfold.recipe.settings import Recipe
from skinfold.splits.cohort import Cohort
from skinfold.threads import cores
from skinfold.version import __version__

FORMAT = 2  # of the output folder

_FOR_STATISTICS = ("numpy", "pandas", "scikit-learn", "scipy")
_FOR_IMAGES = ("faiss-cpu", "onnxruntime", "optuna", "pillow", "timm", "torch")


class Weights(TypedDict):
    """`timm` is the full name, in any library."""

    timm: str
    sha256: str
    library: NotRequired[str]
    revision: NotRequired[str]


class SourceSummary(TypedDict):
    layout: str
    grouping: str
    without_id: NotRequired[int]


class Analysis(TypedDict):
    """`split` is the hardest test, and `lead` the primary model. The rest of the recipe's [analysis] is here too."""

    split: str
    lead: str
    resamples: int
    within_folds: bool | None
    fold_tests: bool


class Exported(TypedDict):
    """Each member of `model/` with its weight and licence, and the `failure` that left the study without one."""

    members: dict[str, dict[str, Any]]
    failure: NotRequired[str]


class Adapting(TypedDict):
    """The `change` that was chosen, and that of each fold; and the groups that the referral threshold rests on."""

    change: str
    by_fold: list[str]
    new_classes: list[str]
    borrowed: list[str]
    shares: dict[str, float] | None
    cancers: int
    cancers_needed: int
    sensitivity_range: list[float] | None


class Provenance(TypedDict, total=False):
    format: int
    versions: dict[str, str]
    data_fingerprint: str
    classes: list[str]
    hardware: dict[str, Any]
    seconds: dict[str, float]
    checksums: dict[str, str]
    # Where images were read:
    sources: dict[str, SourceSummary]
    distinct_files: int
    seed: int
    recipe: dict[str, Any]
    # Where predictions were scored:
    analysis: Analysis
    referral: dict[str, Any]
    # Of `run`; the first three are by member:
    weights: dict[str, Weights]
    fine_tuned: dict[str, dict[str, Any]]
    frozen_views: dict[str, int]
    resaved: dict[str, int]
    subclasses: int
    final_model: str
    trained_in_format: int
    holdout_tests: int
    notes: list[str]
    model: Exported
    review: dict[str, int]
    cases: dict[str, Any]
    label_headings: list[str]
    pictures: list[str]
    # Of `validate` and `adapt`:
    run: dict[str, Any]
    adaptation: Adapting
    # Of `score`:
    grouping: list[str]
    lead_by: str


def cohort_provenance(cohort: Cohort, recipe: Recipe, seconds: dict[str, float]) -> Provenance:
    common = common_provenance(cohort.fingerprint, cohort.classes, seconds)
    common["versions"] |= {name: metadata.version(name) for name in _FOR_IMAGES} | {"opencv": cv2.__version__}
    sources = {
        name: SourceSummary(layout=source.layout, grouping=source.grouping, without_id=source.without_id)
        for name, source in cohort.manifest.sources.items()
    }
    own = Provenance(sources=sources, distinct_files=len(cohort.distinct_files), cases=cohort.spec.model_dump())
    decisions, is_added = cohort.links["decision"], cohort.links["kind"].eq(MANUAL)
    counts = {"accepted": decisions[~is_added].eq(ACCEPT), "rejected": decisions[~is_added].eq(REJECT)}
    revisions = cohort.images.drop_duplicates("photograph")["revision"]
    counts |= {"added": decisions[is_added].eq(ACCEPT)}
    counts |= {"relabelled": revisions.str.startswith(RELABEL), "excluded": revisions.eq(EXCLUDE)}
    own["review"] = {name: int(each.sum()) for name, each in counts.items()}
    return common | own | Provenance(seed=recipe.seed, recipe=recipe.model_dump())


def common_provenance(fingerprint: str, classes: list[str], seconds: dict[str, float]) -> Provenance:
    libraries = {name: metadata.version(name) for name in _FOR_STATISTICS}
    return {
        "format": FORMAT,
        "versions": {"skinfold": __version__, "python": platform.python_version(), **libraries},
        "data_fingerprint": fingerprint,
        "classes": classes,
        "hardware": hardware(),
        "seconds": seconds,
    }


def hardware() -> dict[str, Any]:
    return {"system": platform.system(), "machine": platform.machine(), "cores": cores()}


def analysis_provenance(recipe: Recipe, split: str, primary: str) -> Provenance:
    own = {"split": split, "lead": primary, "resamples": recipe.resamples}
    return {"analysis": cast(Analysis, own | recipe.analysis.model_dump())}
