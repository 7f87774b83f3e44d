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

_LIBRARIES = {"numpy", "scipy", "pandas", "pillow", "scikit-learn", "torch", "timm", "faiss-cpu", "optuna"}


def provenance(cohort: Cohort, recipe: Recipe, seconds: dict[str, float]) -> dict[str, Any]:
    libraries = {name: metadata.version(name) for name in sorted(_LIBRARIES)}
    return {
        "format": FORMAT,
        "versions": {
            "skinfold": __version__,
            "python": platform.python_version(),
            **libraries,
            "opencv": cv2.__version__,
        },
        "data_fingerprint": cohort.fingerprint,
        "sources": {name: {"layout": s.layout, "grouping": s.grouping} for name, s in cohort.manifest.sources.items()},
        "distinct_files": len(cohort.distinct_files),
        "classes": cohort.classes,
        "seed": recipe.seed,
        "recipe": recipe.model_dump(),
        "hardware": {"system": platform.system(), "machine": platform.machine(), "cores": cores()},
        "seconds": seconds,
    }
