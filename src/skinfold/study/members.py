"""The recipe's backbones, found and checked before any slow work."""

from collections.abc import Mapping
from dataclasses import dataclass

from skinfold.cache import Cache
from skinfold.errors import InputError
from skinfold.study.recipe import Recipe
from skinfold.training.backbones import RANDOM, Backbone, find_backbone
from skinfold.training.device import Device, choose_device
from skinfold.training.features import Extractor
from skinfold.training.network import Blueprint


@dataclass(frozen=True)
class Members:
    """`notes` names any setting that a backbone cannot follow."""

    device: Device
    backbones: list[Backbone]
    frozen: list[Extractor]
    tuned: list[Blueprint]
    notes: list[str]

    def check(self, cache: Cache) -> None:
        """Try each frozen backbone that has not run before. Measuring the others has tried them."""
        for extractor in self.frozen:
            if not cache.has_any(extractor.kind):
                extractor.check()


def find_members(recipe: Recipe, device_name: str, download: bool = True) -> Members:
    device = choose_device(device_name, recipe.precision)
    backbones = [
        find_backbone(name, recipe.weights.get(name), recipe.member(name).tag, download) for name in recipe.backbones
    ]
    frozen = [
        Extractor(each, recipe.image_size, device, Cache(), recipe.member(each.name).frozen_views)
        for each in backbones
        if each.name not in recipe.fine_tuned
    ]
    tuned = [Blueprint(each, recipe.image_size) for each in backbones if each.name in recipe.fine_tuned]
    for each in tuned:
        each.early(recipe.tuning_of(each.backbone.name).freeze)  # refuses now what cannot be frozen
    is_searched = recipe.search.trials and "drop_path" in recipe.search.space
    notes = list(device.notes) + [
        f"{each.backbone.name} has no drop path, so that setting has no effect on it."
        for each in tuned
        if not each.size.has_drop_path and (is_searched or recipe.tuning_of(each.backbone.name).drop_path)
    ]
    return Members(device, backbones, frozen, tuned, notes)


def members_of_run(recipe: Recipe, device_name: str, weights: Mapping[str, Mapping[str, str]]) -> Members:
    """A finished run's members. It saved its fine-tuned networks whole; frozen ones need the weights that it had."""
    members = find_members(
        recipe.model_copy(update={"weights": recipe.weights | dict.fromkeys(recipe.fine_tuned, RANDOM)}), device_name
    )
    for backbone in (extractor.backbone for extractor in members.frozen):
        used = weights[backbone.name]
        if backbone.sha256 != used["sha256"]:
            raise InputError(
                f"The weights of {backbone.name} here are not those that the run used ({used['timm']}, SHA-256 "
                f"{used['sha256'][:12]}). Name that file with --set weights.{backbone.name}=FILE."
            )
    return members
