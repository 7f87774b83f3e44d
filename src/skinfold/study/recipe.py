"""A recipe: every setting of a study, from a TOML file laid over the default and the user's overrides."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from skinfold.decisions.rule import Goal
from skinfold.errors import InputError, nearest

_BUILT_IN = Path(__file__).with_name("recipes")
_NAMED_BY_USER = ("labels", "weights")  # tables whose keys may hold dots


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class AuditRecipe(_Table):
    content: bool


class HeadRecipe(_Table):
    hidden: int = Field(ge=1, le=8192)
    dropout: list[Annotated[float, Field(ge=0, le=0.95)]] = Field(min_length=1)
    epochs: int = Field(ge=1, le=10_000)
    learning_rate: float = Field(gt=0, le=0.1)
    weight_decay: float = Field(ge=0, le=10)
    class_weighting: float = Field(ge=0, le=1)


class Recipe(_Table):
    description: str
    seed: int = Field(ge=0, lt=2**32)
    folds: int = Field(ge=2, le=100)
    positive: str | None = None
    backbones: list[str] = Field(min_length=1)
    image_size: int = Field(ge=32, le=1024)
    precision: Literal["auto", "fp32", "bf16"]
    decision: Goal
    resamples: int = Field(ge=100, le=100_000)
    audit: AuditRecipe
    head: HeadRecipe
    labels: dict[str, str]
    weights: dict[str, str]

    def to_toml(self) -> str:
        return tomli_w.dumps(self.model_dump(exclude_none=True))


def recipes() -> dict[str, str]:
    """The built-in recipes' names and descriptions."""
    return {path.stem: _read(path)["description"] for path in sorted(_BUILT_IN.glob("*.toml"))}


def recipe_text(name: str) -> str:
    """A built-in recipe as commented TOML, to edit."""
    return _built_in(name).read_text(encoding="utf-8")


def load_recipe(recipe: str | Path, overrides: Mapping[str, Any]) -> Recipe:
    """`overrides` has dotted keys. A text value is read as TOML where the key does not take text."""
    is_file = str(recipe) not in recipes() and (Path(recipe).suffix or Path(recipe).is_file())
    path = Path(recipe).expanduser() if is_file else _built_in(str(recipe))
    settings = _read(_built_in("default"))
    for key, value in _read(path).items():
        is_table = isinstance(value, dict) and isinstance(settings.get(key), dict)
        settings[key] = settings[key] | value if is_table else value
    _anchor_weights(settings, path.parent)
    for key, value in overrides.items():
        _override(settings, key, value)
    _anchor_weights(settings, Path())
    try:
        resolved = Recipe.model_validate(settings)
    except ValidationError as error:
        raise InputError(" ".join(map(_explain, error.errors()))) from None
    for name in resolved.weights.keys() - resolved.backbones:
        raise InputError(f"weights.{name} is not for one of the backbones. {nearest(name, resolved.backbones)}")
    return resolved.model_copy(update={"backbones": list(dict.fromkeys(resolved.backbones))})


def _built_in(name: str) -> Path:
    if name not in recipes():
        raise InputError(f'There is no recipe "{name}". {nearest(name, recipes())} A recipe may also be a .toml file.')
    return _BUILT_IN / f"{name}.toml"


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot open the recipe {path}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path.name} is not valid TOML: {error}.") from None


def _anchor_weights(settings: dict[str, Any], folder: Path) -> None:
    if isinstance(settings["weights"], dict):
        for name, file in settings["weights"].items():
            if isinstance(file, str | Path) and file != "random":
                settings["weights"][name] = os.path.abspath(folder / Path(file).expanduser())


def _override(settings: dict[str, Any], key: str, value: Any) -> None:
    first, dot, rest = key.partition(".")
    table, name = (settings[first], rest) if dot and isinstance(settings.get(first), dict) else (settings, key)
    is_list = isinstance(table.get(name), list)
    if isinstance(value, str) and first not in (*_NAMED_BY_USER, "positive") and not isinstance(table.get(name), str):
        try:
            value = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            value = [part.strip() for part in value.strip("[]").split(",")] if is_list else value
    table[name] = [value] if is_list and not isinstance(value, list | tuple) else value


def _explain(error: Any) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] != "extra_forbidden":
        return f"Recipe key {key} is {error['input']!r}: {error['msg'][0].lower()}{error['msg'][1:]}."
    tables: dict[str, type[_Table]] = {"": Recipe, "audit.": AuditRecipe, "head.": HeadRecipe}
    valid = [prefix + name for prefix, table in tables.items() for name in table.model_fields]
    return f'There is no recipe key "{key}". {nearest(key, valid)}'
