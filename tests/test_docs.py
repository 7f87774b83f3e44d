import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
import typer
from making import BACKBONES, TINY_SETTINGS, photograph, save, with_figures

import skinfold
from skinfold.cli.commands import app
from skinfold.commands import request
from skinfold.datasets import walk
from skinfold.datasets.tables import reader as table
from skinfold.evaluation.imported import cases as foreign_cases
from skinfold.images import decode
from skinfold.recipe.files import load_recipe
from skinfold.splits import cohort
from skinfold.web import guards

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


def blocks(page, language):
    return "".join(re.findall(f"```{language}\n(.*?)```", PAGES[ROOT / page], re.DOTALL))


def commands(page):
    lines = (shlex.split(line, comments=True) for line in blocks(page, "sh").replace("\\\n", "").splitlines())
    return [words[1 : [*words, ">"].index(">")] for words in lines if words[:1] == ["skinfold"]]


@pytest.fixture
def photos(dataset, tmp_path, monkeypatch):
    """The examples' folder, with tiny backbones."""
    load, small = request.load_recipe, TINY_SETTINGS | {"backbones": BACKBONES, "head.epochs": 1}
    monkeypatch.setattr(request, "load_recipe", lambda name, given: load(name, small | given))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").symlink_to(dataset)


def test_the_api_examples_run(photos):
    made = {}
    with with_figures():
        exec(blocks("docs/api.md", "python"), made)
    assert Path("roc.png").exists() and made["answer"].status
    pd.testing.assert_frame_equal(made["again"].metrics, made["study"].metrics, check_dtype=False)


def test_the_tutorial_runs_and_makes_the_files_that_it_names(photos):
    save(photograph(0), Path("new-photos/a.jpg"))
    for n, label in enumerate(["even spot", "ragged spot"] * 2):
        save(photograph(100 + n), Path(f"other-clinic/{label}/{n}.jpg"))
    for words in commands("docs/tutorial.md"):
        app(words, standalone_mode=False)
    assert all(map(Path.exists, map(Path, re.findall("`(runs/.*?)`", PAGES[ROOT / "docs/tutorial.md"]))))
    assert len(pd.read_csv("answers.csv")) == 1 and len(skinfold.open_validation("runs/external").tested()) == 4


def test_every_command_in_the_docs_parses_and_its_settings_exist():
    found = [words for page in PAGES for words in commands(page)]
    assert len(found) > 30
    for words in found:
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command, words = command.commands[words[0]], words[1:]
        given = command.make_context(command.name, list(words)).params
        if given.get("recipe") in skinfold.recipes():
            backbones = {"backbones": given["backbones"]} if given.get("backbones") else {}
            load_recipe(given["recipe"], backbones | dict(each.split("=") for each in given["settings"] or ()))


def test_every_link_leads_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", text):
            path = (page.parent / target).resolve() if target else page
            headings = re.findall("(?m)^#+ (.*)", PAGES.get(path, ""))
            assert path.exists(), (page, target)
            assert anchor in ["", *(re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings)]


def test_the_limits_are_the_codes():
    for stated in [
        f"{decode.MAX_PIXELS // 10**6} megapixels, read from its header, and {decode.MAX_FILE_BYTES >> 30} GiB",
        f"{table.MAX_TABLE_BYTES >> 20} MiB, {table.MAX_ROWS // 10**6} million rows",
        f"and {table.MAX_CELLS // 10**6} million",
        f"{walk.MAX_DEPTH} deep",
        f"2 to {cohort.MAX_CLASSES} ",
        f"`score` | {foreign_cases.MAX_MODELS} ",
        f"{guards.MAX_UPLOAD_BYTES >> 20} MiB and {guards.MAX_FILES} files",
    ]:
        assert stated in PAGES[ROOT / "docs/limits.md"]


def test_every_output_and_public_name_is_documented(study):
    outputs, api = (PAGES[ROOT / "docs" / name] for name in ("outputs.md", "api.md"))
    for path in [*study.folder.glob("[!.]*"), *study.folder.glob("tables/*")]:
        assert f"`{path.relative_to(study.folder).as_posix()}{'/' if path.is_dir() else '`'}" in outputs
    assert all(name in api and getattr(skinfold, name) for name in skinfold.__all__)
