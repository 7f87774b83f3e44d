"""A command's arguments, resolved into a recipe and checked. No data is read here."""

import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from skinfold.cache import Cache
from skinfold.datasets.source import Reading
from skinfold.errors import InputError, quoted
from skinfold.files import absolute
from skinfold.images.store import ImageStore
from skinfold.jobs.placement import Placement
from skinfold.options import AnalysisOptions, Data, RunOptions, declared, with_defaults
from skinfold.progress import Progress
from skinfold.recipe.files import load_recipe, overridden, recipes
from skinfold.recipe.settings import Recipe
from skinfold.results.folder import FREE_SETTINGS, read_marker

_COLUMN_LISTS = tuple(declared(AnalysisOptions))
_USUAL_SIZE = 224
_LATER_SETTINGS = "values", "unit", "kind_column", "inputs"  # which a folder of format 1 does not record


@dataclass(frozen=True)
class Request:
    """`options` has every keyword of `run`, or its default. Only a dry run may have no `folder`."""

    data: list[str | Path]
    folder: Path | None
    recipe: Recipe
    options: RunOptions
    placement: Placement
    progress: Progress
    store: ImageStore

    @property
    def out(self) -> Path:
        assert self.folder
        return self.folder

    @property
    def reading(self) -> Reading:
        return cast(Reading, {**self.options, "values": self.recipe.values})

    @property
    def settings(self) -> dict[str, Any]:
        """What makes one study another."""
        unused = ["folds"] * bool(self.recipe.folds_by)
        unused += [name for name in _LATER_SETTINGS if getattr(self.recipe, name) in ({}, [], "", "image")]
        return self.recipe.model_dump(exclude={*FREE_SETTINGS, *unused})

    def with_own_size(self) -> "Request":
        """A backbone from the hub or a folder sets the size of the images, unless the user or the recipe has."""
        recipe = self.recipe
        if recipe.image_size != _USUAL_SIZE or "image_size" in (self.options["settings"] or {}):
            return self
        from skinfold.members.published import own_size  # the hub's client is slow to import

        if (size := own_size(recipe.backbones, recipe.weights) or _USUAL_SIZE) != _USUAL_SIZE:
            self.progress.say(
                f"Images are resized to {size} px, as a backbone asks. For another size, --set image_size=N."
            )
        return replace(self, recipe=recipe.model_copy(update={"image_size": size}))

    def as_begun(self) -> "Request":
        """A study that was begun with no `frozen_size` goes on without the one that a built-in recipe has since."""
        marker, asked = self.folder and read_marker(self.folder), self.options["settings"] or {}
        if not marker or self.options["recipe"] not in recipes() or any("frozen_size" in key for key in asked):
            return self
        members = self.recipe.members.items()
        plain = {name: own for name, each in members if (own := {k: v for k, v in each.items() if k != "frozen_size"})}
        is_plain = marker["settings"].get("members") == plain
        return replace(self, recipe=self.recipe.model_copy(update={"members": plain})) if is_plain else self

    def with_folds(self, count: int) -> "Request":
        """Folds by a column are as many as it turns out to have values."""
        return replace(self, recipe=self.recipe.model_copy(update={"folds": count})) if self.recipe.folds_by else self


def resolve(
    data: Data,
    out: str | Path | None,
    given: Mapping[str, Any],
    kind: Any = RunOptions,
    changeable: Sequence[str] = (),
    saved: Mapping[str, Any] | None = None,
) -> Request:
    """`changeable` limits the recipe keys that `settings` may have, and `saved` is a finished run's recipe."""
    options = with_defaults(RunOptions, {}) | with_defaults(kind, given)
    progress = Progress(options["quiet"])
    overrides = _overrides(options, changeable, progress)
    if options["folds_by"] and options["folds"]:
        raise InputError("--folds-by makes a fold of each value, so leave out --folds.")
    if saved:  # what named a column of the run's own table does not apply to other data
        cleared: dict[str, Any] = {"holdout_by": "", "folds_by": "", "kind_column": "", "analysis.fold_tests": False}
        cleared |= {f"analysis.{name}": [] for name in _COLUMN_LISTS}
        overrides = {key: each for key, each in overrides.items() if not key.startswith("labels.")}
        recipe = overridden(deepcopy(dict(saved)) | {"values": {}}, cleared | overrides)
    else:
        recipe = load_recipe(options["recipe"], overrides)
    if recipe.analysis.within_folds is None and not changeable:
        recipe = recipe.with_analysis(within_folds=bool(recipe.folds_by))
    paths, folder = [data] if isinstance(data, str | Path) else list(data), None if out is None else absolute(out)
    return Request(paths, folder, recipe, options, Placement.asked(options), progress, ImageStore(Cache()))


def _overrides(options: Mapping[str, Any], changeable: Sequence[str], progress: Progress) -> dict[str, Any]:
    """The recipe keys that the options set."""
    overrides = dict(options["settings"] or {})
    for key in overrides:
        if changeable and key.partition(".")[0] not in changeable:
            raise InputError(f"{key} cannot change here, where no model is trained. --set takes {quoted(changeable)}.")
    given = {name: each for name, (_, each) in declared(RunOptions).items() if options[name] is not None}
    by_option = {key: options[name] for name, each in given.items() for key in each.sets}
    for key in by_option.keys() & {"positive", "referral.malignant"}:  # one name, whatever it holds, or several
        by_option[key] = [by_option[key]] if isinstance(by_option[key], str) else list(by_option[key])
    for name in filter(options.get, (*_COLUMN_LISTS, "inputs")):
        texts = [options[name]] if isinstance(options[name], str) else options[name]
        key = f"analysis.{name}" if name in _COLUMN_LISTS else name
        by_option[key] = [part.strip() for text in texts for part in re.split(r",(?![^(]*\))", text)]
    if (holdout := options["holdout"]) is not None:
        is_share = re.fullmatch(r"[-\d.]+", str(holdout))
        by_option |= {"holdout": holdout, "holdout_by": ""} if is_share else {"holdout": 0, "holdout_by": holdout}
    for key in sorted(by_option.keys() & overrides.keys()):
        if str(by_option[key]) not in (str(overrides[key]), str([overrides[key]])):
            progress.say(
                f"--set {key}={overrides[key]} has no effect, because another option sets it to {by_option[key]!r}."
            )
    return overrides | by_option
