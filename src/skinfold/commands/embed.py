"""`skinfold embed`: the features that a model's heads read."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import numpy as np

from skinfold.errors import InputError, counted
from skinfold.files import absolute, replacing
from skinfold.model.predictor import Embeddings, load_model
from skinfold.options import ImageTableOptions
from skinfold.progress import Progress

_ARRAYS = {"paths", "embeddings", "members", "widths"}
_MOST_NAMED = 10


def embed(
    run: str | Path,
    data: str | Path | Sequence[str | Path],
    out: str | Path | None = None,
    quiet: bool = False,
    **keywords: Unpack[ImageTableOptions],
) -> Embeddings:
    """The features of some files, folders or tables. With `out`, they are also saved in that .npz file."""
    file = absolute(out) if out else None
    if file and file.suffix != ".npz":
        raise InputError(f"--out takes the name of a NumPy archive, such as {file.stem or 'features'}.npz.")
    if file and file.exists() and not _holds_embeddings(file):
        raise InputError(f"{file} is already there, and is not just earlier embeddings. Name another --out.")
    found = load_model(run).embed(data, **keywords)
    lost = [f"{name}: {cause}." for name, cause in found.unreadable.items()]
    if not found.paths:
        raise InputError(f"No image could be read. {''.join(lost[:1])}")
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
        members, widths = map(np.array, zip(*found.widths.items(), strict=True))
        with replacing(file) as partial, partial.open("wb") as stream:
            np.savez(stream, paths=np.array(found.paths), embeddings=found.embeddings, members=members, widths=widths)
    left_out = [f"Left out {counted(len(lost), 'unreadable file')}:", *lost[:_MOST_NAMED]] * bool(lost)
    size = f"{counted(len(found.paths), 'image')}, with {found.embeddings.shape[1]:,} features each."
    Progress(quiet).say("\n".join([*left_out, size + f" Saved in {file}" * bool(file)]))
    return found


def _holds_embeddings(file: Path) -> bool:
    if not zipfile.is_zipfile(file):
        return False
    with zipfile.ZipFile(file) as archive:
        return {Path(name).stem for name in archive.namelist()} == _ARRAYS
