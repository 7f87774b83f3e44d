"""Writing files so that a half-written or damaged one is never trusted."""

import csv
import hashlib
import json
import os
import re
import uuid
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

if TYPE_CHECKING:  # pandas is slow to import, and `predict` does without it
    import pandas as pd

Arrays = dict[str, np.ndarray]

MARKER = ".skinfold.json"  # marks a folder as skinfold's output, and says which study it holds
PARTIAL = ".partial"

_FORMULA = re.compile(r"(?![-+]?[\d.,]*$)'*[=+\-@\t\r]")


def absolute(path: str | Path) -> Path:
    """Links are not followed, so that outputs name files as the user does."""
    return Path(os.path.abspath(Path(path).expanduser()))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a file to write beside the target, then renames it, so that the target is always whole."""
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        yield partial
        partial.replace(path)
    except BaseException as error:
        partial.unlink(missing_ok=True)
        if isinstance(error, OSError) and error.filename in (None, str(partial)):  # a full disk names no file
            error.filename = str(path)
        raise


def write_atomic(path: Path, content: bytes | str) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)


def write_json(path: Path, content: Any) -> None:
    write_atomic(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def to_bytes(arrays: Mapping[str, np.ndarray]) -> bytes:
    """A safetensors file that carries its own checksum."""
    whole = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    return safetensors.numpy.save({**whole, "crc32": np.array([_checksum(whole)])})


def from_bytes(content: bytes) -> Arrays | None:
    """None if it is damaged."""
    try:
        arrays = safetensors.numpy.load(content)
        return arrays if arrays.pop("crc32")[0] == _checksum(arrays) else None
    except (KeyError, safetensors.SafetensorError):
        return None


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    write_atomic(path, to_bytes(arrays))


def read_arrays(path: Path) -> Arrays | None:
    """The arrays saved by `write_arrays`, or None if the file is missing or damaged."""
    try:
        return from_bytes(path.read_bytes())
    except FileNotFoundError:
        return None


@dataclass(frozen=True)
class Record:
    """Arrays saved with a digest of all that they depend on, so that nothing stale is reused."""

    path: Path
    inputs: str

    @property
    def checkpoint(self) -> "Record":
        """Where unfinished work towards this record is kept."""
        return Record(self.path.with_suffix(".checkpoint"), self.inputs)

    def read(self) -> Arrays | None:
        arrays = read_arrays(self.path)
        return arrays if arrays and arrays.pop("inputs").tobytes() == self.inputs.encode() else None

    def kept(self, make: Callable[[], Arrays]) -> Arrays:
        """The saved arrays, which are made and saved first if need be."""
        if not (arrays := self.read()):
            self.write(arrays := make())
        return arrays

    def write(self, arrays: Arrays) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_arrays(self.path, arrays | {"inputs": np.frombuffer(self.inputs.encode(), np.uint8)})


def _checksum(arrays: Arrays) -> int:
    crc = 0
    for name, array in sorted(arrays.items()):
        crc = zlib.crc32(array.reshape(-1).data, zlib.crc32(f"{name}{array.dtype.str}{array.shape}".encode(), crc))
    return crc


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    safe = _map_text(table, escaped)
    text = safe.to_csv(index=False, lineterminator="\n")
    if "\r" in text:  # the csv module may leave that unquoted, and a reader would end the row there
        text = safe.to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    write_atomic(path, text)


def read_csv(path: Path, numeric: str) -> "pd.DataFrame":
    """Read what `write_csv` saved. Columns are text unless their name matches the pattern `numeric`."""
    import pandas as pd

    table = _map_text(pd.read_csv(path, dtype=str, keep_default_na=False), unescaped)
    numbers = [column for column in table if re.fullmatch(numeric, column)]
    return table.assign(**{column: _as_numbers(table[column].replace("", None)) for column in numbers})


def _as_numbers(cells: "pd.Series") -> "pd.Series":
    """pandas' own parser tells whole numbers from others, but may round a fraction's last digit."""
    import pandas as pd

    numbers = pd.to_numeric(cells)
    return cells.astype(float) if numbers.dtype == float else numbers


def escaped(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescaped(text: str) -> str:
    """A cell's text without the apostrophe that `write_csv` may have added."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text[1:]) else text


def _map_text(table: "pd.DataFrame", change: Any) -> "pd.DataFrame":
    text = table.select_dtypes(exclude=["number", "bool"])
    return table.assign(**{name: text[name].map(change, na_action="ignore") for name in text}).rename(columns=change)


def digest(*parts: Any) -> str:
    """A short, stable hash of arrays and JSON-like values."""
    sha = hashlib.sha256()
    for part in parts:
        data = part.tobytes() if isinstance(part, np.ndarray) else json.dumps(part, sort_keys=True).encode()
        sha.update(len(data).to_bytes(8, "little") + data)
    return sha.hexdigest()[:32]


def file_stem(name: str) -> str:
    """A member's name, which may be one such as `facebook/dinov2-small`, as a file may be named."""
    return re.sub(r"[^\w.-]", "-", name.replace("/", "--"))
