"""Many small entries in few files, for any number of writers and with no lock between them."""

import hashlib
import os
import struct
import threading
import time
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from skinfold.files import Arrays, from_bytes, to_bytes

_PLACE = struct.Struct("<16sQQ")  # a key's hash, and its entry's offset and length
_PATIENCE = 50  # times as long as a look at other writers' files took, before a miss causes another


class Packs:
    """Arrays by key, in a folder. Each writer appends to its own `.pack`, and then notes the place in its `.index`.

    An entry carries its key and a checksum, so one that a kill, a full disk or a lagging network disk has cut short is
    simply missing. The newest entry of a key wins.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._places: dict[bytes, tuple[str, int, int]] = {}
        self._read: dict[str, int] = {}  # bytes of each index
        self._own, self._next_look, self._lock = _new_name(), 0.0, threading.Lock()

    def missing(self, keys: Iterable[str]) -> list[str]:
        """Of all that every writer has finished."""
        self._look()
        return [key for key in keys if _hash(key) not in self._places]

    def has(self, key: str) -> bool:
        """It may overlook what another writer has only just finished."""
        return self._place(_hash(key)) is not None

    def get(self, key: str) -> Arrays | None:
        """The entry, or None if it is missing or damaged."""
        if not (place := self._place(hashed := _hash(key))):
            return None
        name, offset, length = place
        try:
            with open(f"{self.folder}/{name}.pack", "rb") as file:
                if offset + length > os.fstat(file.fileno()).st_size:
                    return None
                file.seek(offset)
                return from_bytes(file.read(length - len(hashed))) if file.read(len(hashed)) == hashed else None
        except FileNotFoundError:
            return None

    def put(self, key: str, arrays: Mapping[str, np.ndarray]) -> None:
        hashed, content = _hash(key), to_bytes(arrays)
        with self._lock:
            name = f"{self._own}-{os.getpid()}"  # a forked process is another writer
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
                with open(f"{self.folder}/{name}.pack", "ab") as pack:
                    place = pack.tell(), pack.write(hashed) + pack.write(content)
                with open(f"{self.folder}/{name}.index", "ab") as index:
                    index.write(_PLACE.pack(hashed, *place))
            except BaseException as error:
                self._own = _new_name()  # nothing may follow half a record
                if isinstance(error, OSError) and error.filename is None:  # a full disk names no file
                    error.filename = str(self.folder)
                raise
            self._places[hashed] = name, *place

    def _place(self, hashed: bytes) -> tuple[str, int, int] | None:
        if hashed not in self._places and time.monotonic() >= self._next_look:
            self._look()
        return self._places.get(hashed)

    def _look(self) -> None:
        with self._lock:
            start, names = time.monotonic(), sorted(each.stem for each in self.folder.glob("*.index"))
            if self._read.keys() - names:  # the folder was emptied
                self._places, self._read = {}, {}
            for name in names:
                try:
                    with open(f"{self.folder}/{name}.index", "rb") as index:
                        index.seek(done := self._read.get(name, 0))
                        new = index.read()
                except FileNotFoundError:
                    continue
                whole = new[: len(new) - len(new) % _PLACE.size]
                self._places |= {hashed: (name, at, length) for hashed, at, length in _PLACE.iter_unpack(whole)}
                self._read[name] = done + len(whole)
            self._next_look = time.monotonic() + _PATIENCE * (time.monotonic() - start)


def _hash(key: str) -> bytes:
    return hashlib.blake2b(key.encode(), digest_size=16).digest()


def _new_name() -> str:
    """Later writers' names sort later."""
    return f"{time.time_ns()}-{uuid.uuid4().hex[:12]}"
