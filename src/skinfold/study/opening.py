"""Opening finished results again."""

from pathlib import Path

from skinfold.errors import InputError
from skinfold.report.results import PROVENANCE, Audit, Scores, Study, Validation
from skinfold.study.folder import read_marker


def open_study(folder: str | Path) -> Study:
    """The results of a finished `run`."""
    return Study.load(_finished(Path(folder), {"run"}))


def open_audit(folder: str | Path) -> Audit:
    """The audit's results, from a finished `audit` or `run`."""
    return Audit.load(_finished(Path(folder), {"run", "audit"}))


def open_validation(folder: str | Path) -> Validation:
    """The results of a finished `validate`."""
    return Validation.load(_finished(Path(folder), {"validate"}))


def open_scores(folder: str | Path) -> Scores:
    """The results of a finished `score`."""
    return Scores.load(_finished(Path(folder), {"score"}))


def _finished(folder: Path, commands: set[str]) -> Path:
    folder = folder.expanduser().absolute()
    marker = read_marker(folder)
    if marker is None or marker["command"] not in commands:
        raise InputError(
            f"{folder} does not hold the results of `skinfold {'` or `skinfold '.join(sorted(commands))}`."
        )
    if not (folder / PROVENANCE).exists():
        raise InputError(f"The study in {folder} is not finished. Repeat its command to resume it.")
    return folder
