"""Installing as users do, outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import venv
from importlib import metadata
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BIN = "Scripts" if sys.platform == "win32" else "bin"


@pytest.mark.slow
@pytest.mark.parametrize("how", ["wheel", "git"])
def test_the_demo_runs_in_a_new_environment_and_its_model_answers(tmp_path, monkeypatch, how):
    def run(program, *arguments):
        return subprocess.run([tmp_path / "env" / BIN / program, *arguments], check=True, stdout=subprocess.PIPE).stdout

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create("env", with_pip=True)
    source = f"git+{ROOT.as_uri()}"
    if how == "wheel":
        run("pip", "wheel", "--quiet", "--no-deps", ROOT)
        (source,) = tmp_path.glob("*.whl")
    run("pip", "install", "--quiet", "--no-compile", source)
    assert b"Synthetic demo" in run("skinfold", "demo")
    assert b"spot" in run(
        "skinfold", "predict", "skinfold-demo/run", "skinfold-demo/synthetic-images/synthetic_0000.jpg"
    )
    page = (
        "import skinfold, skinfold.web.app as web; web.create_app(skinfold.load_model('skinfold-demo/run')); print(web)"
    )
    assert b"site-packages" in run("python", "-c", page)


def test_set_up_says_in_one_line_that_it_lacks_the_right_python(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    (tmp_path / ".python-version").write_text("3.99\n")
    offline = {"PATH": "", "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "", "UV_PYTHON_DOWNLOADS": "never"}
    command = [sys.executable, tmp_path / "scripts/set_up.py"]
    ended = subprocess.run(command, env=os.environ | offline, capture_output=True, text=True)
    assert ended.returncode and ended.stderr.count("\n") == 1 and "needs Python 3.99" in ended.stderr


def test_every_library_that_the_source_imports_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = {each.partition(">")[0] for each in project["dependencies"] + project["optional-dependencies"]["ray"]}
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("src/**/*.py"))
    imported = set(re.findall(r"(?m)^ *(?:import|from(?= \S+ import)) (\w+)", source)) - sys.stdlib_module_names
    homes = metadata.packages_distributions()
    assert {homes[name][0].lower().replace("_", "-") for name in imported - {"skinfold"}} - declared == set()
