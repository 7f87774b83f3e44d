"""The recipe's backbones, found and checked before any slow work."""

from dataclasses import dataclass

from skinfold.cache import Cache
from skinfold.study.recipe import Recipe
from skinfold.training.backbones import Backbone, find_backbone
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
    frozen = [Extractor(each, recipe.image_size, device) for each in backbones if each.name not in recipe.fine_tuned]
    tuned = [Blueprint(each, recipe.image_size) for each in backbones if each.name in recipe.fine_tuned]
    is_searched = recipe.search.trials and "drop_path" in recipe.search.space
    notes = [
        f"{each.backbone.name} has no drop path, so that setting has no effect on it."
        for each in tuned
        if not each.size.has_drop_path and (is_searched or recipe.tuning_of(each.backbone.name).drop_path)
    ]
    return Members(device, backbones, frozen, tuned, notes)
