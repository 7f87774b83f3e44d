"""Fetching one file so that it can resume, and unpacking one archive safely."""

import shutil
import stat
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

import requests

from skinfold.files import digest
from skinfold.progress import Progress

_CHUNK, _TIMEOUT = 2**16, 60
_MOST_GROWTH, _SMALL = 50, 2**28  # photographs hardly compress, so a large archive that grows so much holds none


class Failed(Exception):
    """A download or an archive is not usable. Says why."""


def fetch(url: str, target: Path, progress: Progress) -> None:
    """`target` appears only when whole. The part so far is kept beside it, named for the server's version."""
    plain = {"Accept-Encoding": "identity"}
    try:
        head = requests.head(url, headers=plain, timeout=_TIMEOUT, allow_redirects=True)
        head.raise_for_status()
        size, version = int(head.headers.get("Content-Length", 0)), head.headers.get("ETag", "")
        part = target.with_name(f".{target.name}.{digest(size, version)[:8]}.part")
        for stale in set(target.parent.glob(f".{target.name}.*.part")) - {part}:
            stale.unlink()
        have = part.stat().st_size if part.exists() and size else 0
        if size - have > shutil.disk_usage(target.parent).free:
            raise Failed(f"{target.name} needs {(size - have) / 2**30:.1f} GiB more than the disk has room for")
        if not have or have != size:
            _stream(url, plain | ({"Range": f"bytes={have}-"} if have else {}), part, size, progress, target.name)
    except requests.RequestException as error:
        cause = f"status {error.response.status_code}" if error.response is not None else type(error).__name__
        raise Failed(f"{target.name} did not arrive ({cause})") from error
    if size and part.stat().st_size != size:
        part.unlink()
        raise Failed(f"{target.name} is not the size that the server stated")
    part.replace(target)


def _stream(url: str, headers: dict[str, str], part: Path, size: int, progress: Progress, title: str) -> None:
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT) as response:
        response.raise_for_status()
        resumes = response.status_code == requests.codes.partial_content
        with part.open("ab" if resumes else "wb") as file, progress.bar(f"{title} (KiB)", size // 1024) as advance:
            advance(file.tell() // 1024)
            for chunk in response.iter_content(_CHUNK):
                file.write(chunk)
                advance(len(chunk) // 1024)


def unpack(archive: Path, folder: Path, progress: Progress) -> None:
    """Nothing is written unless every name stays inside `folder`. Each file is checked against its CRC."""
    try:
        with zipfile.ZipFile(archive) as opened:
            members = opened.infolist()
            for member in members:
                name = PureWindowsPath(member.filename)  # which reads both kinds of separator, and drives
                if name.anchor or ".." in name.parts or stat.S_ISLNK(member.external_attr >> 16):
                    raise Failed(f'{archive.name} holds "{member.filename}", which points outside its folder')
            size = sum(member.file_size for member in members)
            if size > min(max(_SMALL, _MOST_GROWTH * archive.stat().st_size), shutil.disk_usage(folder).free):
                raise Failed(f"{archive.name} unpacks to {size / 2**30:.1f} GiB, too much for its size or for the disk")
            with progress.bar(f"Unpacking {archive.name}", len(members)) as advance:
                for member in members:
                    opened.extract(member, folder)
                    advance(1)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        archive.unlink()
        raise Failed(f"{archive.name} is damaged ({error})") from error
