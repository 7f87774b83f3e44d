"""`paper/`: the report's tables, figures and methods, in the forms that a journal takes."""

import re
import textwrap
from pathlib import Path

import pandas as pd

from skinfold.files import write_atomic, write_csv
from skinfold.report.tables.table import Cell, Table

PAPER = "paper"

_LATEX = str.maketrans(
    {each: f"\\{each}" for each in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}", '"': r"\textquotedbl{}"}
    | {"–": "--", "−": "$-$", "±": r"$\pm$", "≥": r"$\geq$", "≤": r"$\leq$", "“": "``", "”": "''"}
)
_SIGNED = re.compile(r"[-+]?\d[\d.]*( \(| to )[-+\d.()–± to;]*|[-+][\d.]+")
_PREAMBLE = (
    "% Needs \\usepackage[T1]{fontenc} and \\usepackage{booktabs,longtable}, and XeLaTeX for names in other scripts.\n"
)


def write_paper(folder: Path, tables: list[Table], figures: dict[str, tuple[bytes, bytes]], methods: list[str]) -> None:
    """`figures` has each as SVG and as PNG. What an earlier report wrote, and this one has not, is removed."""
    root, listing = folder / PAPER, folder / PAPER / ".files"
    files: dict[str, bytes | str | pd.DataFrame] = {"methods.txt": "\n\n".join(methods) + "\n"}
    for name, (svg, png) in figures.items():
        files |= {f"figures/{name}.svg": svg, f"figures/{name}.png": png}
    for table in tables:
        name = table.file or "-".join(re.findall("[a-z0-9]+", table.caption.lower().replace("'", "")))[:60]
        name += f"-{len(files)}" * (f"tables/{name}.csv" in files)
        files |= {f"tables/{name}.tex": _latex(table), f"tables/{name}.csv": _spreadsheet(table)}
    for name in set(listing.read_text("utf-8", "replace").split() if listing.exists() else ()) - set(files):
        if re.fullmatch(r"(tables|figures)/[\w.-]+", name):
            (root / name).unlink(missing_ok=True)
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        write_csv(root / name, content) if isinstance(content, pd.DataFrame) else write_atomic(root / name, content)
    write_atomic(listing, "\n".join(files))


def _spreadsheet(table: Table) -> pd.DataFrame:
    """A spreadsheet takes a cell that begins with + or - for a formula, so signs are written otherwise."""

    def joined(cell: Cell) -> str:
        text = f"{_text(cell)} ({'; '.join(cell.small)})" if cell.small else _text(cell)
        if not _SIGNED.fullmatch(text) or re.fullmatch(r"-[\d.]+", text):
            return text
        return text.replace("+", "").replace("-", "−")

    headings = [_text(Cell(each)) for each in table.cells]
    distinct = [each + " " * headings[:n].count(each) for n, each in enumerate(headings)]
    cells, key = table.cells.map(joined).set_axis(distinct, axis=1), _key(table, "In brackets")
    return cells.assign(Key=[key, *[""] * (len(cells) - 1)]) if key else cells


def _key(table: Table, where: str) -> str:
    """What the small print in its cells is."""
    smaller = " ".join(line for cell in table.cells.to_numpy().ravel() for line in cell.small)
    parts = ["the 95% interval"] * bool(re.search(r"\d(–| to )", smaller))
    parts += [f"the {'mean ± ' * bool(parts)}SD over folds"] * ("±" in smaller)
    return f"{where} is {', and then '.join(parts)}" if parts else ""


def _latex(table: Table) -> str:
    header, body = [Cell(each) for each in table.cells], table.cells.to_numpy().tolist()
    is_prose = [n == 0 or any(len(_text(row[n]).split()) > 5 for row in body) for n in range(len(header))]
    caption = ". ".join(filter(None, [_text(Cell(table.caption)), _key(table, "Under each value")]))
    width, gap = (40, 3.5) if len(header) < 6 else (20, 3.5) if len(header) < 8 else (15, 2)

    def line(row: list[Cell], is_header: bool = False) -> str:
        cells = (
            _stacked(cell, width if prose or not is_header else 11, prose)
            for cell, prose in zip(row, is_prose, strict=True)
        )
        return " & ".join(cells) + r" \\"

    return _PREAMBLE + "\n".join(
        [
            rf"{{\footnotesize\setlength{{\tabcolsep}}{{{gap}pt}}",
            r"\LTleft=0pt plus 1fill minus 60pt \LTright=\LTleft",  # centred, even where the text is narrower
            r"\begin{longtable}{" + "".join("l" if prose else "r" for prose in is_prose) + "}",
            rf"\caption{{{caption.translate(_LATEX)}}} \\",
            *(rf"\toprule {line(header, True)} \midrule {end}" for end in (r"\endfirsthead", r"\endhead")),
            *map(line, body),
            r"\bottomrule",
            "\\end{longtable}}\n",
        ]
    )


def _stacked(cell: Cell, width: int, is_prose: bool) -> str:
    text = re.sub(r"(?<=_)|(?<=\w\.)(?=[a-z])", "\t", _text(cell))  # where a backbone's name may break
    wrapped = textwrap.wrap(text, width, expand_tabs=False, replace_whitespace=False, break_long_words=False)
    lines = [each.replace("\t", "").translate(_LATEX) for each in wrapped]
    lines += [rf"{{\scriptsize {each.translate(_LATEX)}}}" for each in cell.small]
    if len(lines) < 2:
        return "".join(lines)
    return rf"\begin{{tabular}}[t]{{@{{}}{'l' if is_prose else 'r'}@{{}}}}" + r" \\ ".join(lines) + r"\end{tabular}"


def _text(cell: Cell) -> str:
    return " ".join(f"{cell.text} {cell.aside}".split())
