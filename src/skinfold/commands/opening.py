"""Finished results as users get them: their tables, and their figures."""

from pathlib import Path
from typing import TYPE_CHECKING

from skinfold.errors import InputError
from skinfold.files import absolute
from skinfold.results import types
from skinfold.results.folder import read_marker
from skinfold.results.migrations import complete_provenance
from skinfold.results.names import PROVENANCE
from skinfold.results.types import Audit, Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Scores(types.Scores):
    """The results of `score`."""

    def figures(self) -> "dict[str, Figure]":
        """The report's figures, by name."""
        from skinfold.report.figures import gallery  # matplotlib is slow to import

        return gallery.draw_all(self)


class Study(types.Study, Scores):
    """The results of `run`."""


class Validation(types.Validation, Scores):
    """The results of `validate`."""


class Adaptation(types.Adaptation, Scores):
    """The results of `adapt`."""


def open_study(folder: str | Path) -> Study:
    """The results of a finished `run`."""
    return _open(Study, folder, {"run"})


def open_audit(folder: str | Path) -> Audit:
    """The audit's results, from a finished `audit` or `run`."""
    return _open(Audit, folder, {"run", "audit"})


def open_validation(folder: str | Path) -> Validation:
    """The results of a finished `validate`."""
    return _open(Validation, folder, {"validate"})


def open_adaptation(folder: str | Path) -> Adaptation:
    """The results of a finished `adapt`."""
    return _open(Adaptation, folder, {"adapt"})


def open_scores(folder: str | Path) -> Scores:
    """The results of a finished `score`."""
    return _open(Scores, folder, {"score"})


def _open[Kind: Results](kind: type[Kind], given: str | Path, commands: set[str]) -> Kind:
    marker = read_marker(folder := absolute(given))
    if marker is None or marker["command"] not in commands:
        raise InputError(
            f"{folder} does not hold the results of `skinfold {'` or `skinfold '.join(sorted(commands))}`."
        )
    if not (folder / PROVENANCE).exists():
        raise InputError(f"The study in {folder} is not finished. Repeat its command to resume it.")
    try:
        result = kind.load(folder)
    except (FileNotFoundError, ValueError) as error:
        cause = f"{error.filename} is missing" if isinstance(error, OSError) else f"A table in {folder} is damaged"
        raise InputError(f"{cause}. Restore it, or repeat the study's own command to write it again.") from None
    complete_provenance(result)
    return result
