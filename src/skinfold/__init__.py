"""From skin photographs to a leakage-aware, calibrated classification study."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from skinfold.errors import InputError
    from skinfold.report.results import Audit, Study
    from skinfold.study.auditing import audit
    from skinfold.study.opening import open_audit, open_study
    from skinfold.study.pipeline import run
    from skinfold.study.planning import Plan, plan
    from skinfold.study.recipe_files import recipe_text, recipes
    from skinfold.study.synthetic import demo

# Each name is imported when first used, so that `import skinfold` and `--help` are instant.
_HOMES = {
    "Audit": "report.results",
    "InputError": "errors",
    "Plan": "study.planning",
    "Study": "report.results",
    "audit": "study.auditing",
    "demo": "study.synthetic",
    "open_audit": "study.opening",
    "open_study": "study.opening",
    "plan": "study.planning",
    "recipe_text": "study.recipe_files",
    "recipes": "study.recipe_files",
    "run": "study.pipeline",
}
__all__ = [
    "Audit",
    "InputError",
    "Plan",
    "Study",
    "audit",
    "demo",
    "open_audit",
    "open_study",
    "plan",
    "recipe_text",
    "recipes",
    "run",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'skinfold' has no attribute {name!r}")
    return getattr(import_module(f"skinfold.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
