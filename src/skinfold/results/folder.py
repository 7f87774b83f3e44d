"""The run folder: one study, one process at a time, and nobody else's files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from skinfold.errors import InputError, quoted
from skinfold.files import MARKER, PARTIAL, write_json
from skinfold.results.names import PROVENANCE
from skinfold.results.provenance import FORMAT

REVIEW = "review.csv"
LINKS = ".links.safetensors"

FREE_SETTINGS = ("description", "workers", "published", "analysis", "referral")  # may change when a study is repeated

_LOCK = ".skinfold.lock"
_HARMLESS = {_LOCK, REVIEW, LINKS, ".DS_Store", "Thumbs.db", "desktop.ini"}


def read_marker(folder: Path) -> dict[str, Any] | None:
    """Which study a folder holds, or None if it is not skinfold's."""
    try:
        marker = json.loads((folder / MARKER).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError:
        raise InputError(f"{folder / MARKER} is damaged. Repeat the study with another --out.") from None
    if marker["format"] > FORMAT:
        raise InputError(f"{folder} was written by a newer skinfold. Upgrade to open it.")
    return dict(marker)


def check_folder(folder: Path, command: str, settings: dict[str, Any]) -> None:
    """Refuse, before any slow work, a folder that holds other files or a study with other settings."""
    marker = read_marker(folder)
    if marker is None:
        if any(each.exists() and not each.is_dir() for each in (folder, *folder.parents)):
            raise InputError(f"--out {folder} is a file, or lies under one. Name a new or empty folder.")
        others = [p.name for p in folder.glob("*") if p.name not in _HARMLESS and p.suffix != PARTIAL]
        if others:
            raise InputError(f"{folder} holds other files ({quoted(sorted(others), 3)}). Name a new or empty --out.")
    elif marker["command"] != command:
        raise InputError(f"{folder} holds the results of `skinfold {marker['command']}`. Name another --out.")
    elif changed := _changed(settings, marker["settings"]):
        raise InputError(
            f"{folder} holds a study with other settings ({', '.join(changed)}). "
            "Name another --out; cached features are reused there."
        )


def _changed(now: dict[str, Any], before: dict[str, Any]) -> list[str]:
    return [key for key in now | before if key not in FREE_SETTINGS and now.get(key) != before.get(key)]


@contextmanager
def claimed(folder: Path, command: str, settings: dict[str, Any]) -> Iterator[None]:
    """Hold the folder against other processes. The system frees the lock if this one is killed."""
    check_folder(folder, command, settings)
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / _LOCK, timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"Another skinfold process is using {folder}. Wait for it, or name another --out.") from None
    try:
        check_folder(folder, command, settings)
        for leftover in folder.rglob(f".*{PARTIAL}"):
            leftover.unlink()
        yield
    finally:
        lock.release()
        if is_new and {path.name for path in folder.iterdir()} <= {_LOCK}:
            (folder / _LOCK).unlink(missing_ok=True)
            folder.rmdir()


def check_data(folder: Path, fingerprint: str) -> None:
    marker = read_marker(folder)
    if marker and marker["data"] != fingerprint:
        raise InputError(
            f"{folder} holds a study of other data: images, labels or ids have changed since it began. "
            "Name another --out; cached features are reused there."
        )


def unfinish(folder: Path) -> None:
    """Until its results are saved again."""
    (folder / PROVENANCE).unlink(missing_ok=True)


def mark(folder: Path, command: str, settings: dict[str, Any], fingerprint: str) -> None:
    """From here on the folder is this study's."""
    write_json(folder / MARKER, {"format": FORMAT, "command": command, "data": fingerprint, "settings": settings})
