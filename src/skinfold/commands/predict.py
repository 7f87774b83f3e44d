"""`skinfold predict`: answers written as they come."""

import csv
import io
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO, Unpack

from skinfold.errors import InputError, counted
from skinfold.files import absolute, digest, escaped, replacing
from skinfold.model.predictor import Answer, load_model
from skinfold.options import ImageTableOptions
from skinfold.progress import Progress


def predict(
    run: str | Path,
    data: str | Path | Sequence[str | Path],
    out: str | Path | None = None,
    heat_maps: str | Path | None = None,
    quiet: bool = False,
    **keywords: Unpack[ImageTableOptions],
) -> dict[str, int]:
    """Write a CSV row for each image to the file `out`, or else print it. Returns how many had each status.

    `heat_maps` is a folder to save them in. For a DataFrame, use `load_model(run).predict(data)`.
    """
    paths = [absolute(each) for each in ([data] if isinstance(data, str | Path) else data)]
    for path in paths:
        if not path.exists() and not path.is_symlink():
            raise InputError(f"There is no file or folder at {path}.")
    file, folder = (absolute(each) if each else None for each in (out, heat_maps))
    _check_targets(file, folder, paths)
    model, progress, counts = load_model(run), Progress(quiet or not file), Counter[str]()
    with _opened(file) as stream, progress.bar("Classifying", None) as advance:
        for answer in model.stream(paths, bool(folder), **keywords):
            if not counts:
                stream.write(csv_line(model.columns + ["heat_map"] * bool(folder)))
            stream.write(csv_line(model.row(answer) + ([_save_heat_map(answer, folder)] if folder else [])))
            stream.flush()
            counts[answer.status] += 1
            advance(1)
    outcomes = ", ".join(f"{number:,} {status}" for status, number in counts.most_common())
    saved = f"{counted(counts.total(), 'image')}: {outcomes}. Saved in {file}"
    progress.say("\n".join([*model.card.cautions, *model.referral.sentences, saved]))
    return dict(counts)


def csv_line(cells: Iterable[Any]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(escaped(cell) if isinstance(cell, str) else cell for cell in cells)
    return line.getvalue().removesuffix("\r\n") + "\n"


def _check_targets(file: Path | None, folder: Path | None, inputs: list[Path]) -> None:
    if folder and folder.exists() and not folder.is_dir():
        raise InputError(f"--heat-maps {folder} is a file. Name a folder.")
    if file and file.suffix.lower() != ".csv":
        raise InputError(f"--out takes the name of a CSV file, such as {file.stem or 'answers'}.csv.")
    if file and file.exists() and (not _holds_answers(file) or any(map(file.samefile, filter(Path.exists, inputs)))):
        raise InputError(f"{file} is already there, and is not just an earlier prediction. Name another --out.")


def _holds_answers(file: Path) -> bool:
    """Whether it has only the columns that `predict` writes, so that replacing it loses none of the user's work."""
    if not file.is_file():
        return False
    with file.open(encoding="utf-8", errors="replace", newline="") as stream:
        header = next(csv.reader(io.StringIO(stream.read(2**16))), [])
    others = {name for name in header if not name.startswith("p_")} - {"risk", "refer", "refer_for", "heat_map"}
    return not header or others == {"path", "predicted", "status", "reason"}


@contextmanager
def _opened(file: Path | None) -> Iterator[TextIO]:
    if file is None:
        yield sys.stdout
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    with (
        replacing(file) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream,
    ):
        yield stream


def _save_heat_map(answer: Answer, folder: Path) -> str:
    """Its name has a hash of the whole path, since files in two folders may have one name."""
    if not answer.heat_map:
        return ""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{Path(answer.path).stem[:50]}_{digest(answer.path)[:8]}_heatmap.jpg"
    with replacing(path) as partial:
        answer.heat_map.save(partial, "JPEG", quality=90)
    return str(path)
