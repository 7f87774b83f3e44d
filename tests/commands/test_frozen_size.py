"""The default recipe's smaller square for DINOv2."""

import pytest

from skinfold import InputError
from skinfold.commands.request import resolve
from skinfold.recipe.files import load_recipe
from skinfold.results import folder

DINO = "vit_small_patch14_dinov2.lvd142m"


def test_it_gives_way_to_any_size_or_backbones_that_the_user_names(tmp_path):
    def size(text="", **overrides):
        (tmp_path / "own.toml").write_text(text)
        return load_recipe(tmp_path / "own.toml", overrides).member(DINO).frozen_size

    assert size() == size("seed = 3") == size(frozen_views=2) == 168
    assert size(image_size=224) is size("image_size = 448") is size(f'backbones = ["{DINO}"]') is None
    assert size(**{"image_size": 448, f"members.{DINO}.frozen_size": 336}) == 336
    assert load_recipe("default", {"backbones": ["resnet18"]}).members == {}


def test_a_study_that_began_without_it_goes_on_without_it(tmp_path):
    def repeated(out, **settings):
        request = resolve("photos", out, {"settings": settings}).as_begun()
        folder.check_folder(out, "run", request.settings)
        return request.recipe.member(DINO).frozen_size

    folder.mark(tmp_path, "run", resolve("photos", tmp_path, {"settings": {"image_size": 224}}).settings, "data")
    assert repeated(tmp_path) is None and repeated(tmp_path / "new") == 168
    with pytest.raises(InputError, match=r"other settings \(members\)"):
        repeated(tmp_path, **{"members.vit_small_patch14_dinov2.frozen_size": 112})
