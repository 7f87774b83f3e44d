"""Reading a recipe: a TOML file laid over the default, then the user's overrides."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from skinfold.errors import InputError, nearest
from skinfold.files import file_stem
from skinfold.recipe.settings import MemberRecipe, Recipe, architecture
from skinfold.recipe.tuning import Range

_BUILT_IN = Path(__file__).with_name("recipes")
_NAMED_BY_USER = ("labels", "values", "weights")  # tables whose keys may hold dots


def recipes() -> dict[str, str]:
    """The built-in recipes' names and descriptions, the default first."""
    paths = sorted(_BUILT_IN.glob("*.toml"), key=lambda path: (path.stem != "default", path))
    return {path.stem: _read(path)["description"] for path in paths}


def recipe_text(name: str) -> str:
    """A built-in recipe as commented TOML, to edit."""
    return _built_in(name).read_text(encoding="utf-8")


def load_recipe(recipe: str | Path, overrides: Mapping[str, Any]) -> Recipe:
    """`overrides` has dotted keys. A text value is read as TOML where the key does not take text."""
    is_file = str(recipe) not in recipes() and (Path(recipe).suffix or Path(recipe).is_file())
    path = Path(recipe).expanduser() if is_file else _built_in(str(recipe))
    settings = _read(_built_in("default"))
    own = _read(path)
    if own.keys() & {"backbones", "image_size"}:  # the default's members are set for its own backbones and size
        settings["members"] = {}
    for key, value in own.items():
        is_table = isinstance(value, dict) and isinstance(settings.get(key), dict)
        settings[key] = settings[key] | value if is_table else value
    _name_backbones(settings, path.parent)
    _anchor_weights(settings, path.parent)
    return overridden(settings, overrides)


def overridden(settings: dict[str, Any], overrides: Mapping[str, Any]) -> Recipe:
    """The recipe that `settings`, which has every key, becomes."""
    with _explained(""):
        listed = Recipe.model_validate(settings).backbones
    # A member's own settings go last, since a setting for all members removes theirs.
    for key in sorted(overrides, key=lambda key: key.startswith(("members", "search"))):
        _override(settings, key, overrides[key])
    _name_backbones(settings, Path())
    _anchor_weights(settings, Path())
    with _explained(""):
        resolved = Recipe.model_validate(settings)
    backbones = list(dict.fromkeys(resolved.backbones))
    used = {*backbones, *map(architecture, backbones)}
    for table, known in [("weights", set(backbones)), ("members", {*used, *listed, *map(architecture, listed)})]:
        for name in getattr(resolved, table).keys() - known:
            raise InputError(f"{table}.{name} is not for one of the backbones. {nearest(name, backbones)}")
    members = {name: own for name, own in resolved.members.items() if name in used and own}
    resolved = resolved.model_copy(update={"backbones": backbones, "members": members})
    _check_together(resolved)
    return resolved


def _check_together(recipe: Recipe) -> None:
    for name in recipe.members:
        with _explained(f"members.{name}."):
            recipe.member(name)
    for name, values in recipe.search.space.items():
        if isinstance(values, Range) and (values.low > values.high or (values.log and values.low <= 0)):
            raise InputError(f"search.space.{name} needs low <= high, and low > 0 if it has log = true.")
        if not values:
            raise InputError(f"search.space.{name} is an empty list. Give it a value to try.")
        for value in (values.low, values.high) if isinstance(values, Range) else values:
            with _explained("search.space."):
                recipe.finetune.but({name: value})
    if recipe.search.trials and not recipe.fine_tuned:
        raise InputError("--trials is for fine-tuned backbones, and all are frozen. Add --set learner=finetune.")
    if recipe.search.trials and not recipe.search.space:
        raise InputError("search.space is empty, so there is nothing to search. Use --trials 0.")
    if recipe.ensemble.method == "random_search" and recipe.decision != "f1_at_precision":
        raise InputError(
            'ensemble.method = "random_search" scores by F1-at-precision. '
            "Use --set decision=f1_at_precision, or --set ensemble.method=log_loss."
        )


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


def _name_backbones(settings: dict[str, Any], folder: Path) -> None:
    """A folder, or NAME=FILE, becomes a name and its `weights`, so that no path reaches a report or a model."""
    given = [settings["backbones"]] if isinstance(settings["backbones"], Path) else settings["backbones"]
    if not (isinstance(given, list | tuple) and isinstance(settings["weights"], dict)):
        return
    names, located = [], dict[str, str]()
    for text in (str(each) if isinstance(each, Path) else each for each in given):
        if not isinstance(text, str) or text in settings["weights"]:
            names.append(text)
            continue
        name, _, file = re.sub(r"^(hf[-_]hub:|https://huggingface.co/)", "", text).partition("=")
        path, is_path = folder / Path(text).expanduser(), text.startswith(("/", ".", "~")) or "\\" in text
        if path.is_dir() and (is_path or "/" in text or any(path.glob("*config.json"))):
            name, file = file_stem(Path(os.path.abspath(path)).name).lstrip(".-"), str(path)
        elif path.is_file() and path.suffix:
            raise InputError(
                f"--backbone {text} is a bare checkpoint. Name its timm architecture too, as in resnet50={text}."
            )
        elif is_path:
            raise InputError(f"--backbone: there is no folder at {text}.")
        if file and located.setdefault(name, file) != file:
            raise InputError(
                f'Two backbones would both be called "{name}". Rename one\'s folder, or use it in another run.'
            )
        names.append(name)
    settings["backbones"], settings["weights"] = names, located | settings["weights"]


def _anchor_weights(settings: dict[str, Any], folder: Path) -> None:
    if isinstance(settings["weights"], dict):
        for name, file in settings["weights"].items():
            if isinstance(file, str | Path) and file != "random":
                settings["weights"][name] = os.path.abspath(folder / Path(file).expanduser())


def _override(settings: dict[str, Any], key: str, value: Any) -> None:
    first, _, rest = key.partition(".")
    if first == "members" and "." in rest:
        member, _, name = rest.rpartition(".")
        table = settings[first].setdefault(member, {})
    elif first == "values" and "." in rest:
        column, _, name = rest.partition(".")
        table = settings[first].setdefault(column, {})
    elif first == "values" and isinstance(value, str):
        raise InputError(f'--set {key}: name the column and the value, as in --set "values.hospital.RLH=Royal London".')
    else:
        table, name = settings, key
        while "." in name and isinstance(table.get(name.partition(".")[0]), dict):
            table, name = table[name.partition(".")[0]], name.partition(".")[2]
    is_list = isinstance(table.get(name), list) or key in ("referral.classes", "referral.malignant")
    is_text = first in _NAMED_BY_USER or isinstance(table.get(name), str)
    if key == "positive":
        is_list = isinstance(value, str) and value.startswith("[") and value.endswith("]")
        is_text = not is_list
    if isinstance(value, str) and not is_text:
        try:
            value = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            value = [part.strip() for part in value.strip("[]").split(",")] if is_list else value
    table[name] = [value] if is_list and not isinstance(value, list | tuple | dict) else value
    if first in ("finetune", "learner", "frozen_views", "image_size"):  # else a member's own, or the search, would win
        for other in (*settings["members"].values(), settings["search"]["space"]):
            other.pop("frozen_size" if first == "image_size" else name, None)


@contextmanager
def _explained(prefix: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise InputError(" ".join(_explain(each, prefix) for each in error.errors()[:3])) from None


def _explain(error: Any, prefix: str) -> str:
    key = prefix + ".".join(map(str, error["loc"]))
    if error["type"] == "missing":
        return f"Recipe key {key} is missing."
    if error["type"] != "extra_forbidden":
        return f"Recipe key {key} is {error['input']!r}: {error['msg'][0].lower()}{error['msg'][1:]}."
    if prefix:
        valid = [prefix + name for name in MemberRecipe.model_fields]
    else:
        tables = {name: getattr(field.annotation, "model_fields", {}) for name, field in Recipe.model_fields.items()}
        valid = [*tables, *(f"{table}.{name}" for table, names in tables.items() for name in names)]
    return f'There is no recipe key "{key}". {nearest(key, valid)}'
