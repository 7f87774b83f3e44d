import os
import subprocess
import sys
import time

import pytest
from making import TINY_FLAGS

import skinfold
from skinfold.commands.request import resolve
from skinfold.errors import InputError
from skinfold.recipe.files import load_recipe

COMMAND = [sys.executable, "-m", "skinfold"]


def skinfold_says(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)


def test_help_imports_nothing_heavy():
    shown = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "skinfold", "run", "--help"], capture_output=True, text=True
    )
    assert "--positive" in shown.stdout
    imported = {line.split("|")[-1].strip() for line in shown.stderr.splitlines()}
    assert not imported & {"numpy", "pandas", "torch", "PIL"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "no folder or table"),
        (["{data}", "--positive", "raged spot"], 'Did you mean "ragged spot"'),
        (["{data}", "--set", "fold=3"], 'Did you mean "folds"'),
        (["{data}", "--set", "folds"], "KEY=VALUE"),
        (["{data}", "--holdout", "site=A", "--holdout=site=B"], "--holdout is given 2 times"),
        (["{data}", "--set", "seed=1", "--set", "seed=2"], "--set seed is given twice"),
        (["{data}", "--positive", "even spot", "--positive", "ragged spot"], 'one class, "even spot or ragged spot"'),
    ],
)
def test_bad_input_exits_2_with_one_message(dataset, tmp_path, arguments, message):
    said = skinfold_says("run", *(each.format(data=dataset) for each in arguments), "--out", tmp_path / "run")
    assert (said.returncode, len(said.stderr.splitlines())) == (2, 1)
    assert message in said.stderr


def test_a_killed_run_resumes_to_the_same_predictions(study, dataset, tmp_path):
    out, environment = tmp_path / "run", os.environ | {"SKINFOLD_CACHE": str(tmp_path / "cache")}
    arguments = ["run", str(dataset), "--out", str(out), *TINY_FLAGS]
    for watched, pattern in [(tmp_path, "cache/*/features-*/*.index"), (out, "models/fold-2/*.safetensors")]:
        with subprocess.Popen([*COMMAND, *arguments], env=environment, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and not any(watched.glob(pattern)):
                time.sleep(0.005)
            process.kill()
        assert not (out / "predictions.csv").exists()
    with pytest.raises(InputError, match="not finished"):
        skinfold.open_study(out)

    said = skinfold_says(*arguments, env=environment)
    assert said.returncode == 0, said.stderr
    assert "30 independent groups" in said.stdout and str(out / "report.html") in said.stdout
    assert (out / "predictions.csv").read_bytes() == (study.folder / "predictions.csv").read_bytes()


def test_a_printed_recipe_is_the_recipe(tmp_path):
    assert skinfold_says("recipes").stdout.startswith("default")
    (tmp_path / "mine.toml").write_text("\ufeff" + skinfold_says("recipes", "default").stdout, encoding="utf-8")
    assert load_recipe(tmp_path / "mine.toml", {}) == load_recipe("default", {})


def test_the_saved_recipe_repeats_the_study(study):
    again = resolve([], None, {"recipe": study.folder / "recipe.toml"})
    assert again.recipe.model_dump() == study.provenance["recipe"]


def test_overrides_are_read_as_their_keys_need(tmp_path):
    (tmp_path / "mine.toml").write_text('backbones = ["a.b"]\n[head]\nhidden = 7\n[weights]\n"a.b" = "w.bin"\n')
    given = {"positive": "007", "labels.v1.0": "1", "head.dropout": "0.1,0.2", "audit.content": "False", "seed": "3"}
    recipe = load_recipe(tmp_path / "mine.toml", given)
    assert (recipe.positive, recipe.labels, recipe.seed) == ("007", {"v1.0": "1"}, 3)
    assert (recipe.head.hidden, recipe.head.dropout, recipe.audit.content) == (7, [0.1, 0.2], False)
    assert recipe.weights == {"a.b": str(tmp_path / "w.bin")}
    with pytest.raises(InputError, match="folds is 1"):
        load_recipe("default", {"folds": 1})


@pytest.mark.skipif(os.environ.get("HF_HUB_OFFLINE") == "1", reason="needs to download the default backbones")
def test_the_demo_says_that_it_is_synthetic(tmp_path):
    said = skinfold_says("demo", cwd=tmp_path)
    assert said.returncode == 0, said.stderr
    study = skinfold.open_study(tmp_path / "skinfold-demo" / "run")
    assert "Synthetic demo" in said.stdout and "Synthetic demo" in study.report.read_text(encoding="utf-8")
    assert study.metric("auc")["value"] > 0.8 and study.images["role"].eq("copy").any()
