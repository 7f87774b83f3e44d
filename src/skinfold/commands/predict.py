"""`skinfold predict`: answers written as they come."""

import csv
import io
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO, Unpack

from skinfold.errors import InputError, counted
from skinfold.files import absolute, digest, escaped, replacing
from skinfold.model.predictor import Answer, load_model
from skinfold.model.submission import Submission
from skinfold.options import PredictOptions
from skinfold.progress import Progress

_MOST_NOTES = 5
_AN_ID = re.compile(r"(?i)(image|isic|file|photo|lesion|patient)[ _]?(id|name)?|path \(table\)")  # from another table


def predict(
    run: str | Path,
    data: str | Path | Sequence[str | Path],
    out: str | Path | None = None,
    heat_maps: str | Path | None = None,
    quiet: bool = False,
    submission: str | Path | None = None,
    **keywords: Unpack[PredictOptions],
) -> dict[str, int]:
    """Write a CSV row for each case to the file `out`, or else print it. Returns how many had each status.

    `heat_maps` is a folder to save them in, and `submission` a file for an ISIC challenge. For a DataFrame, use
    `load_model(run).predict(data)`.
    """
    paths = [absolute(each) for each in ([data] if isinstance(data, str | Path) else data)]
    for path in paths:
        if not path.exists() and not path.is_symlink():
            raise InputError(f"There is no file or folder at {path}.")
    file, folder, entry = (absolute(each) if each else None for each in (out, heat_maps, submission))
    _check_targets(file, folder, entry)
    model, progress, counts = load_model(run), Progress(quiet or not (file or entry)), Counter[str]()
    cases, notes, answers = list(model.cases(paths, **keywords)), Counter[str](), []
    ids = list(dict.fromkeys(name for case in cases for name in case[0].ids))
    _check_replaceable(file, paths, {*map(model.id_heading, ids), *model.columns})
    challenge = Submission.plan(model, cases, entry) if entry else None
    with _opened(file, is_wanted=not entry) as stream, progress.bar("Classifying", len(cases)) as advance:
        stream.write(csv_line([*model.columns, *["heat_map"] * bool(folder), *map(model.id_heading, ids)]))
        for answer in model.answers(cases, bool(folder)):
            heat_map = [_save_heat_map(answer, folder)] if folder else []
            stream.write(csv_line([*model.row(answer), *heat_map, *map(answer.ids.get, ids)]))
            stream.flush()
            counts[answer.status] += 1
            notes.update(filter(None, answer.note.split("; ")))
            answers += [answer.probabilities] * bool(challenge)
            advance(1)
    if challenge:
        challenge.write(answers)
    unit, outcomes = model.spec.unit, ", ".join(f"{number:,} {status}" for status, number in counts.most_common())
    lacking = [f"For {counted(number, unit)}, {note}." for note, number in notes.most_common(_MOST_NOTES)]
    saved = (
        f"{counted(counts.total(), unit)}: {outcomes}. Saved in {' and '.join(map(str, filter(None, [file, entry])))}"
    )
    progress.say("\n".join([*model.card.cautions, *model.referral.sentences, *lacking, saved]))
    return dict(counts)


def csv_line(cells: Iterable[Any]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(escaped(cell) if isinstance(cell, str) else cell for cell in cells)
    return line.getvalue().removesuffix("\r\n") + "\n"


def _check_targets(file: Path | None, folder: Path | None, entry: Path | None) -> None:
    if folder and folder.exists() and not folder.is_dir():
        raise InputError(f"--heat-maps {folder} is a file. Name a folder.")
    for option, each in {"--out": file, "--submission": entry}.items():
        if each and each.suffix.lower() != ".csv":
            raise InputError(f"{option} takes the name of a CSV file, such as {each.stem or 'answers'}.csv.")
    if file and file == entry:
        raise InputError("--out and --submission name one file. Give each its own.")


def _check_replaceable(file: Path | None, inputs: list[Path], written: set[str]) -> None:
    if (
        file
        and file.exists()
        and (not _holds_answers(file, written) or any(map(file.samefile, filter(Path.exists, inputs))))
    ):
        raise InputError(f"{file} is already there, and is not just an earlier prediction. Name another --out.")


def _holds_answers(file: Path, written: set[str]) -> bool:
    """Whether it has only columns that `predict` writes, so that replacing it loses none of the user's work."""
    if not file.is_file():
        return False
    with file.open(encoding="utf-8", errors="replace", newline="") as stream:
        header = next(csv.reader(io.StringIO(stream.read(2**16))), [])
    others = {name for name in header if not name.startswith("p_")} - {"risk", "refer", "refer_for", "heat_map"}
    is_ours = all(name in written or _AN_ID.fullmatch(name) for name in others)
    return not header or (is_ours and {"path", "predicted", "status", "reason"} <= others)


@contextmanager
def _opened(file: Path | None, is_wanted: bool) -> Iterator[TextIO]:
    if file is None:
        yield sys.stdout if is_wanted else io.StringIO()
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
