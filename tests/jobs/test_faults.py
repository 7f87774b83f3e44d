"""Kills, a full disk, a spoilt cache and a shared one: each ends in the uninterrupted result."""

import errno
import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from making import scatter, tiny

import skinfold
from skinfold import InputError
from skinfold.files import MARKER
from skinfold.leakage import search

SMALL = {"image_size": 32, "head.epochs": 1, "resamples": 100, "members.test_resnet.learner": "finetune"}
MIXED = tiny(SMALL, folds=2, epochs=2)
FINE_TUNING = [
    "--backbone=mobilenetv3_small_050",
    "--set=learner=finetune",
    "--set=image_size=96",
    "--epochs=3",
    "--folds=3",
]


def results(folder):
    """All but what holds a timing, and the id that keeps one folder's review apart from another's."""
    files = [*folder.glob("*.csv"), *folder.glob("share/*"), *folder.glob("model/*"), folder / "review.html"]
    assert not list(folder.rglob("*.partial")) and not list(folder.rglob("*.checkpoint"))
    return {file.relative_to(folder): re.sub(rb'"study": "\w+"', b"", file.read_bytes()) for file in files}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return scatter(tmp_path_factory.mktemp("faults"), *(f"{label}/{n}.png" for label in "ab" for n in range(10)))


@pytest.fixture(scope="module")
def whole(data, tmp_path_factory):
    """The run and the cache of a study that nothing disturbed."""
    root = tmp_path_factory.mktemp("whole")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SKINFOLD_CACHE", str(root / "cache"))
        skinfold.run(data, root / "run", **MIXED)
    return root


def test_a_disk_that_fills_or_ctrl_c_at_any_write_loses_nothing(data, whole, tmp_path, monkeypatch):
    random, written, write, left = np.random.default_rng(0), set(), Path.replace, [0]

    def replace(self, target):
        """Fails some writes after the last one that it has let through."""
        left[0] -= target not in written
        if left[0] < 0:
            raise OSError(errno.ENOSPC, "No space left on device") if len(written) % 2 else KeyboardInterrupt
        written.add(target)
        return write(self, target)

    monkeypatch.setenv("SKINFOLD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Path, "replace", replace)
    for allowed in [3, 6, 5, *random.integers(1, 9, 5), 20, 10_000]:
        left[0] = allowed
        try:
            skinfold.run(data, tmp_path / "run", **MIXED)
        except (OSError, KeyboardInterrupt):
            with pytest.raises(InputError):
                skinfold.open_study(tmp_path / "run")
        assert (tmp_path / "run/provenance.json").exists() == (allowed == 10_000)
    assert results(tmp_path / "run") == results(whole / "run")


def test_every_file_of_the_cache_and_the_run_may_be_spoilt(data, whole, tmp_path, monkeypatch):
    root = shutil.copytree(whole, tmp_path / "copy")
    monkeypatch.setenv("SKINFOLD_CACHE", str(root / "cache"))
    for number, file in enumerate(file for file in root.rglob("*") if file.is_file() and file.name != MARKER):
        content = file.read_bytes()
        file.write_bytes(content[: len(content) // 2] if number % 2 else content[:-8] + b"spoilt!\xff")
    assert results(skinfold.run(data, root / "run", **MIXED).folder) == results(whole / "run")


def test_two_studies_share_an_empty_cache_at_once(data, tmp_path):
    def audit(out, cache):
        command = [sys.executable, "-m", "skinfold", "audit", data, "--out", tmp_path / out, "--quiet"]
        subprocess.run(command, env=os.environ | {"SKINFOLD_CACHE": str(tmp_path / cache)}, check=True)
        return results(tmp_path / out)

    with ThreadPoolExecutor() as both:
        first, second = both.map(audit, "ab", ["shared"] * 2)
    assert first == second == results(skinfold.audit(data, tmp_path / "alone", quiet=True).folder)


def test_a_damaged_table_and_a_full_temporary_disk_are_named(whole, tmp_path, monkeypatch):
    run = shutil.copytree(whole / "run", tmp_path / "run")
    (run / "metrics.csv").write_text("")
    with pytest.raises(InputError, match="is damaged"):
        skinfold.open_study(run)
    (run / "images.csv").unlink()
    with pytest.raises(InputError, match=r"images\.csv is missing"):
        skinfold.open_study(run)
    usage = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    with pytest.raises(InputError, match="TMPDIR"), search.scratch_folder():
        raise OSError("4096 requested and 0 written")


def started(dataset, root, flags, out="run", **options):
    command = [sys.executable, "-m", "skinfold", "run", dataset, "--out", root / out, "--quiet", *flags]
    return subprocess.Popen(command, env=os.environ | {"SKINFOLD_CACHE": str(root / "cache")}, **options)


def bytes_in(cache):
    return sum(pack.stat().st_size for pack in cache.rglob("*.pack"))


def files_in(folder):
    return sum(len(names) for _, _, names in os.walk(folder))


@pytest.fixture(scope="module", params=[[], FINE_TUNING], ids=["default", "fine-tuning"])
def real(request, dataset, tmp_path_factory):
    """The options of a study with real weights, and where it ran undisturbed."""
    root = tmp_path_factory.mktemp("undisturbed")
    assert started(dataset, root, request.param).wait() == 0
    return request.param, root


@pytest.mark.slow
def test_twenty_kills_at_random_moments(real, dataset, tmp_path):
    """Each comes a random moment after the cache, or the run's folder, has grown to a random size."""
    (flags, undisturbed), random = real, np.random.default_rng(0)
    early = np.sort(random.uniform(0, 0.8, 6) * bytes_in(undisturbed / "cache"))
    late = np.sort(random.uniform(0, 0.9, 14) ** 3 * files_in(undisturbed / "run"))  # training writes the first few
    for watched, size in [*(("cache", each) for each in early), *(("run", each) for each in late)]:
        with started(dataset, tmp_path, flags) as process:
            time.sleep(random.uniform(0, 8))
            while process.poll() is None and (bytes_in if watched == "cache" else files_in)(tmp_path / watched) < size:
                time.sleep(0.002)
            time.sleep(random.uniform(0, 0.05))
            assert process.poll() is None
            process.kill()
    assert started(dataset, tmp_path, flags).wait() == 0
    assert results(tmp_path / "run") == results(undisturbed / "run")


@pytest.mark.slow
def test_a_real_disk_that_is_too_small_and_grows(real, dataset, tmp_path):
    (flags, undisturbed), refusals = real, 0
    needed = sum(file.stat().st_size for file in undisturbed.rglob("*") if file.is_file())
    if not shutil.which("mount") or subprocess.run(["mount", "-t", "tmpfs", "none", tmp_path]).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    try:
        for share in (0.02, 0.5, 0.8, 3):
            subprocess.run(["mount", "-o", f"remount,size={int(share * needed)}", tmp_path], check=True)
            process = started(dataset, tmp_path, flags, stderr=subprocess.PIPE, text=True)
            said = process.communicate()[1]
            assert (process.returncode, said.count("\n"), "No space left" in said) in [(2, 1, True), (0, 0, False)]
            refusals += process.returncode == 2
        assert refusals == 3 and results(tmp_path / "run") == results(undisturbed / "run")
    finally:
        subprocess.run(["umount", tmp_path])


@pytest.mark.slow
def test_two_real_studies_share_an_empty_cache_at_once(real, dataset, tmp_path):
    flags, undisturbed = real
    both = [started(dataset, tmp_path, flags, name) for name in "ab"]
    assert [process.wait() for process in both] == [0, 0]
    assert results(tmp_path / "a") == results(tmp_path / "b") == results(undisturbed / "run")
