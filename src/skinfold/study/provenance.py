"""What a reader needs in order to repeat a study."""

import platform
from importlib import metadata
from typing import Any

import cv2

from skinfold.study.cohort import Cohort
from skinfold.study.folder import FORMAT
from skinfold.study.recipe import Recipe
from skinfold.threads import cores
from skinfold.version import __version__

_FOR_STATISTICS = ("numpy", "pandas", "scikit-learn", "scipy")
_FOR_IMAGES = ("faiss-cpu", "onnxruntime", "optuna", "pillow", "timm", "torch")


def provenance(cohort: Cohort, recipe: Recipe, seconds: dict[str, float]) -> dict[str, Any]:
    common = common_provenance(cohort.fingerprint, cohort.classes, seconds)
    common["versions"] |= {name: metadata.version(name) for name in _FOR_IMAGES} | {"opencv": cv2.__version__}
    return common | {
        "sources": {
            name: {"layout": source.layout, "grouping": source.grouping, "without_id": source.without_id}
            for name, source in cohort.manifest.sources.items()
        },
        "distinct_files": len(cohort.distinct_files),
        "seed": recipe.seed,
        "recipe": recipe.model_dump(),
    }


def common_provenance(fingerprint: str, classes: list[str], seconds: dict[str, float]) -> dict[str, Any]:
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


def analysis_provenance(recipe: Recipe, split: str, lead: str) -> dict[str, Any]:
    return {"analysis": {"split": split, "lead": lead, "resamples": recipe.resamples, **recipe.analysis.model_dump()}}
