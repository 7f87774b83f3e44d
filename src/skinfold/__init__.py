"""From skin photographs to a leakage-aware, calibrated classification study."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from skinfold.version import __version__ as __version__

if TYPE_CHECKING:
    from skinfold.errors import InputError
    from skinfold.model.answers import predict
    from skinfold.model.predictor import Answer, Model, load_model
    from skinfold.report.results import Audit, Scores, Study, Validation
    from skinfold.study.auditing import audit
    from skinfold.study.data import Built, build_ham20000, build_mpox, download, known_datasets
    from skinfold.study.foreign import score
    from skinfold.study.opening import open_audit, open_scores, open_study, open_validation
    from skinfold.study.pipeline import run
    from skinfold.study.planning import Plan, plan
    from skinfold.study.recipe_files import recipe_text, recipes
    from skinfold.study.synthetic import demo
    from skinfold.study.validation import validate
    from skinfold.web.server import serve

# Each name is imported when first used, so that `import skinfold` and `--help` are instant.
_HOMES = {
    "Answer": "model.predictor",
    "Audit": "report.results",
    "Built": "study.data",
    "InputError": "errors",
    "Model": "model.predictor",
    "Plan": "study.planning",
    "Scores": "report.results",
    "Study": "report.results",
    "Validation": "report.results",
    "audit": "study.auditing",
    "build_ham20000": "study.data",
    "build_mpox": "study.data",
    "demo": "study.synthetic",
    "download": "study.data",
    "known_datasets": "study.data",
    "load_model": "model.predictor",
    "open_audit": "study.opening",
    "open_scores": "study.opening",
    "open_study": "study.opening",
    "open_validation": "study.opening",
    "plan": "study.planning",
    "predict": "model.answers",
    "recipe_text": "study.recipe_files",
    "recipes": "study.recipe_files",
    "run": "study.pipeline",
    "score": "study.foreign",
    "serve": "web.server",
    "validate": "study.validation",
}
__all__ = [
    "Answer",
    "Audit",
    "Built",
    "InputError",
    "Model",
    "Plan",
    "Scores",
    "Study",
    "Validation",
    "audit",
    "build_ham20000",
    "build_mpox",
    "demo",
    "download",
    "known_datasets",
    "load_model",
    "open_audit",
    "open_scores",
    "open_study",
    "open_validation",
    "plan",
    "predict",
    "recipe_text",
    "recipes",
    "run",
    "score",
    "serve",
    "validate",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'skinfold' has no attribute {name!r}")
    return getattr(import_module(f"skinfold.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
