"""Installing as users do, outside the checkout."""

import subprocess
import sys
import venv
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
