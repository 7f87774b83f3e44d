"""The TRIPOD+AI checklist, filled in where the results know the answer."""

import tomllib
from pathlib import Path

from skinfold.report.tables.table import Cell, Table


def tripod(answers: dict[str, list[str]]) -> Table:
    """`answers` is by item, from templates/checklist.txt. The last one given holds."""
    items = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    unknown = Cell("For the authors.", style="muted")
    rows = [[number, asks, answers[number][-1] if number in answers else unknown] for number, asks in items.items()]
    return Table("TRIPOD+AI checklist", ["Item", "Report", "Here"], rows, "prose")
