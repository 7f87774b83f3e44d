"""From skin photographs to a leakage-aware, calibrated classification study."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from skinfold.version import __version__ as __version__

if TYPE_CHECKING:
    from skinfold.commands.adapt import adapt as adapt
    from skinfold.commands.audit import audit as audit
    from skinfold.commands.data import (
        Built as Built,
        build_ham20000 as build_ham20000,
        build_mpox as build_mpox,
        download as download,
        known_datasets as known_datasets,
    )
    from skinfold.commands.demo import demo as demo
    from skinfold.commands.embed import embed as embed
    from skinfold.commands.opening import (
        Adaptation as Adaptation,
        Scores as Scores,
        Study as Study,
        Validation as Validation,
        open_adaptation as open_adaptation,
        open_audit as open_audit,
        open_scores as open_scores,
        open_study as open_study,
        open_validation as open_validation,
    )
    from skinfold.commands.plan import Plan as Plan, plan as plan
    from skinfold.commands.predict import predict as predict
    from skinfold.commands.run import run as run
    from skinfold.commands.score import score as score
    from skinfold.commands.similar import similar as similar
    from skinfold.commands.validate import validate as validate
    from skinfold.errors import InputError as InputError
    from skinfold.model.inputs import Case as Case
    from skinfold.model.predictor import (
        Answer as Answer,
        Embeddings as Embeddings,
        Model as Model,
        load_model as load_model,
    )
    from skinfold.recipe.files import recipe_text as recipe_text, recipes as recipes
    from skinfold.results.types import Audit as Audit
    from skinfold.web.server import serve as serve

# Each name is imported when first used, so that `import skinfold` and `--help` are instant.
_NAMES = {
    "commands.adapt": "adapt",
    "commands.audit": "audit",
    "commands.data": "Built build_ham20000 build_mpox download known_datasets",
    "commands.demo": "demo",
    "commands.embed": "embed",
    "commands.similar": "similar",
    "commands.opening": "Adaptation Scores Study Validation "
    "open_adaptation open_audit open_scores open_study open_validation",
    "commands.plan": "Plan plan",
    "commands.predict": "predict",
    "commands.run": "run",
    "commands.score": "score",
    "commands.validate": "validate",
    "errors": "InputError",
    "model.inputs": "Case",
    "model.predictor": "Embeddings Answer Model load_model",
    "recipe.files": "recipe_text recipes",
    "results.types": "Audit",
    "web.server": "serve",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'skinfold' has no attribute {name!r}")
    return getattr(import_module(f"skinfold.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
