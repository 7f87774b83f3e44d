"""The built-in recipes' smaller squares, and the studies that were begun before them."""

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


def test_a_study_of_the_released_accurate_recipe_keeps_its_backbones_and_no_other_study_takes_them(tmp_path):
    def repeated(out, **options):
        request = resolve("photos", out, options).as_begun()
        folder.check_folder(out, "run", request.settings)
        return request.recipe

    released = {
        "backbones": [
            "vit_base_patch14_dinov2.lvd142m",
            "vit_small_patch16_224.augreg_in21k",
            "tf_efficientnetv2_s.in21k",
        ],
        "frozen_views": 2,
        "head.epochs": 32,
        "head.class_weighting": 0.5,
        "members.vit_base_patch14_dinov2.frozen_views": 1,
        "members.vit_small_patch16_224.frozen_views": 3,
    }
    folder.mark(tmp_path, "run", resolve("photos", tmp_path, {"settings": released, "seed": 5}).settings, "data")
    assert repeated(tmp_path, recipe="accurate", seed=5).backbones == released["backbones"]
    assert repeated(tmp_path / "new", recipe="accurate").backbones[0] == DINO
    with pytest.raises(InputError, match=r"other settings \(seed\)"):
        repeated(tmp_path, recipe="accurate")
    with pytest.raises(InputError, match="other settings"):
        repeated(tmp_path, seed=5)
