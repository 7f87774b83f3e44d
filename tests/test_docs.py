import re
from pathlib import Path

import pandas as pd
from making import TINY_SETTINGS, with_figures

import skinfold
from skinfold.study import request

ROOT = Path(__file__).parents[1]


def test_the_api_example_runs(dataset, tmp_path, monkeypatch):
    example = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(encoding="utf-8"), re.DOTALL))
    load, small = request.load_recipe, TINY_SETTINGS | {"backbones": ["test_efficientnet", "test_resnet"]}
    monkeypatch.setattr(request, "load_recipe", lambda name, given: load(name, small | given))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").symlink_to(dataset)
    made = {}
    with with_figures():
        exec(example, made)
    assert (tmp_path / "roc.png").exists()
    pd.testing.assert_frame_equal(made["again"].metrics, made["study"].metrics, check_dtype=False)


def test_every_output_and_public_name_is_documented(study):
    outputs, api = ((ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("outputs.md", "api.md"))
    for path in [*study.folder.glob("[!.]*.*"), *study.folder.glob("tables/*")]:
        assert f"`{path.relative_to(study.folder).as_posix()}`" in outputs
    assert all(name in api and getattr(skinfold, name) for name in skinfold.__all__)
