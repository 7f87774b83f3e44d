"""Downloading a known dataset into a folder that `run` reads."""

import importlib.util
import json
import shutil
import subprocess
import sys
from pathlib import Path

import filelock

from skinfold.datasets.layouts.isic import image_id, read_isic
from skinfold.datasets.public.catalogue import Dataset
from skinfold.datasets.public.transfer import Failed, fetch, unpack
from skinfold.datasets.tables.reader import read_table
from skinfold.datasets.walk import walk
from skinfold.errors import InputError, counted
from skinfold.files import write_json
from skinfold.progress import Progress

ISIC_CLI = [sys.executable, "-c", "from isic_cli.cli import main; main()", "--guest", "--no-version-check"]

_STATE, _LOCK = ".skinfold-download.json", ".skinfold-download.lock"


def download_dataset(dataset: Dataset, folder: Path, progress: Progress) -> int:
    """Returns the number of image files. Finished steps are recorded in the folder, so repeating it resumes."""
    state = json.loads((folder / _STATE).read_bytes()) if (folder / _STATE).is_file() else None
    others = {path.name for path in folder.glob("[!.]*")} - set(dataset.files)  # those may have been fetched by hand
    if folder.is_file() or (state["dataset"] != dataset.name if state else others):
        raise InputError(f"{folder} holds other files. Name a new or empty --out.")
    folder.mkdir(parents=True, exist_ok=True)
    done: list[str] = state["done"] if state else []
    try:
        with filelock.FileLock(folder / _LOCK, timeout=0):
            write_json(folder / _STATE, {"dataset": dataset.name, "done": done})
            for step in dataset.files or ["all"]:
                if step not in done:
                    _take(dataset, step, folder, progress)
                    write_json(folder / _STATE, {"dataset": dataset.name, "done": (done := [*done, step])})
                if step.endswith(".zip"):
                    (folder / step).unlink(missing_ok=True)
            try:
                return _checked(dataset, folder)
            except Failed:
                write_json(folder / _STATE, {"dataset": dataset.name, "done": []})
                raise
    except filelock.Timeout:
        raise InputError(f"Another skinfold process is downloading into {folder}. Wait for it.") from None
    except Failed as error:
        raise InputError(
            f"The download of {dataset.name} failed: {error}. Repeat the command to resume it. Or fetch "
            f"{dataset.by_hand} by hand, and unpack everything into {folder}."
        ) from error


def _take(dataset: Dataset, step: str, folder: Path, progress: Progress) -> None:
    if dataset.kaggle:
        _from_kaggle(dataset.kaggle, folder)
    elif dataset.collection:
        _from_archive(dataset.collection, folder)
    else:
        if not (folder / step).exists():
            fetch(f"{dataset.base}/{step}", folder / step, progress)
        if step.endswith(".zip"):
            unpack(folder / step, folder, progress)


def _from_kaggle(slug: str, folder: Path) -> None:
    """Through kagglehub's own cache, where it resumes; told to use our folder, it would refuse a second try."""
    import kagglehub

    try:
        fetched = kagglehub.dataset_download(slug)
    except Exception as error:  # it lets its HTTP and archive libraries' errors through
        raise Failed(f"kagglehub stopped with {type(error).__name__}") from error
    shutil.copytree(fetched, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)


def _from_archive(collection: int, folder: Path) -> None:
    if not importlib.util.find_spec("isic_cli"):
        raise InputError("This dataset comes through the ISIC Archive's own client. Run: pip install isic-cli")
    command = [*ISIC_CLI, "image", "download", "--collections", str(collection), str(folder)]
    ended = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace")
    if ended.returncode:  # it says why, such as a full disk, on its standard output
        said = "; ".join(line.strip(" .") for line in ended.stdout.splitlines() if line.strip() and "[y/N]" not in line)
        raise Failed(f"isic-cli stopped with code {ended.returncode}" + f" ({said[-400:]})" * bool(said))


def _checked(dataset: Dataset, folder: Path) -> int:
    """Against the set's own table where it has one: isic-cli reports success even when images failed."""
    contents = walk(folder)
    listed = set()
    for path in (path for path in contents.tables if path.suffix == ".csv" and not path.name.startswith("hmnist_")):
        known = read_isic(table := read_table(path))
        if (column := known.image_column if known else "isic_id") in table:
            listed |= set(table[column].map(image_id))
    if missing := listed - {image_id(path.stem) for path in contents.images if path.stat().st_size}:
        raise Failed(f"{counted(len(missing), 'image')} in its table did not arrive, such as {min(missing)}")
    if not contents.images or not (listed or dataset.kaggle):
        raise Failed("it holds no images" if not contents.images else "it holds no table of labels")
    return len(contents.images)
