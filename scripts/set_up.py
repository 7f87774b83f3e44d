"""Makes .venv, with the Python of .python-version and everything that `make demo` and `make test` need.

Any Python 3 can run this. It does nothing if .venv is up to date.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VERSION = (ROOT / ".python-version").read_text().strip()
IS_WINDOWS = os.name == "nt"
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if IS_WINDOWS else "bin/python")
READY = VENV / ".installed"


def main() -> None:
    wanted = VERSION + (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    if READY.exists() and READY.read_text(encoding="utf-8") == wanted and is_wanted([PYTHON]):
        return
    if not is_wanted([PYTHON]):
        python = next(filter(is_wanted, candidates()), None)
        if python is None:
            sys.exit(f"skinfold needs Python {VERSION}: install it from python.org, then repeat this command.")
        run(*python, "-m", "venv", "--clear", VENV)
    print("Installing skinfold and its libraries into .venv, which takes a few minutes.", flush=True)
    # Compiling thousands of modules that are never imported would double the time.
    install = [PYTHON, "-m", "pip", "install", "--quiet", "--no-compile"]
    if IS_WINDOWS:  # PyPI's torch for Windows has no CUDA; uv picks the build that suits this machine's driver
        run(*install, "uv")
        run(PYTHON, "-m", "uv", "pip", "install", "--quiet", "--torch-backend=auto", "torch", "torchvision")
    run(*install, "--editable", f"{ROOT}[dev]")
    READY.write_text(wanted, encoding="utf-8")


def candidates() -> Iterator[list]:
    """This Python, one on PATH, pyenv's, the Windows launcher's, and last one that uv finds or downloads."""
    yield [sys.executable]
    for folder in os.get_exec_path():
        yield [Path(folder, f"python{VERSION}")]
    yield [Path(output("pyenv", "prefix", VERSION), "bin", "python")]
    yield ["py", f"-{VERSION}"]
    with tempfile.TemporaryDirectory() as tools:
        if not shutil.which("uv"):
            output(sys.executable, "-m", "pip", "install", "--target", tools, "uv")
        uv = shutil.which("uv") or Path(tools, "bin", "uv")
        if not output(uv, "python", "find", "--system", VERSION):
            output(uv, "python", "install", "--no-bin", "--no-registry", VERSION)
        found = output(uv, "python", "find", "--system", VERSION)
    yield [found]


def is_wanted(python: list) -> bool:
    return output(*python, "-c", "import ensurepip, sys; print('%d.%d' % sys.version_info[:2])") == VERSION


def output(*command: object) -> str:
    """What it prints; nothing if it fails or is not there."""
    try:
        return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return ""


def run(*command: object) -> None:
    if code := subprocess.run(list(map(str, command))).returncode:
        sys.exit(code)


if __name__ == "__main__":
    main()
