"""`paper/`: the report's tables, figures and methods, in the forms that a journal takes.

They are read from the page itself, so that each is defined once and the two cannot differ.
"""

import re
import textwrap
from dataclasses import dataclass, field
from html.parser import HTMLParser
from pathlib import Path

import pandas as pd

from skinfold.files import write_atomic, write_csv

PAPER = "paper"

Cell = list[str]  # its text, and then each smaller line

_LATEX = str.maketrans(
    {each: f"\\{each}" for each in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}", '"': r"\textquotedbl{}"}
    | {"–": "--", "−": "$-$", "±": r"$\pm$", "≥": r"$\geq$", "≤": r"$\leq$", "“": "``", "”": "''"}
)
_PREAMBLE = (
    "% Needs \\usepackage[T1]{fontenc} and \\usepackage{booktabs,longtable}, and XeLaTeX for names in other scripts.\n"
)


@dataclass
class Table:
    caption: str
    rows: list[list[Cell]] = field(default_factory=list)


class _Page(HTMLParser):
    """A table's caption is the heading above it. The methods are the paragraphs of the class "method"."""

    def __init__(self) -> None:
        super().__init__()
        self.tables: list[Table] = []
        self.methods: list[Cell] = []
        self._heading: Cell = [""]
        self._open: Cell | None = None

    def handle_starttag(self, tag: str, attributes: list[tuple[str, str | None]]) -> None:
        if tag in ("h2", "h3", "summary"):
            self._open = self._heading = [""]
        elif tag == "p" and ("class", "method") in attributes:
            self.methods.append(self._open_new())
        elif tag == "table":
            self.tables.append(Table(_tidy(self._heading[0])))
        elif tag == "tr":
            self.tables[-1].rows.append([])
        elif tag in ("th", "td"):
            self.tables[-1].rows[-1].append(self._open_new())
        elif tag == "small" and self._open:
            self._open.append("")

    def handle_endtag(self, tag: str) -> None:
        if tag in ("h2", "h3", "summary", "p", "th", "td"):
            self._open = None

    def handle_data(self, data: str) -> None:
        if self._open:
            self._open[-1] += data

    def _open_new(self) -> Cell:
        self._open = [""]
        return self._open


def write_paper(folder: Path, page: str, figures: dict[str, tuple[bytes, bytes]]) -> None:
    """`figures` has each as SVG and as PNG. What an earlier report wrote, and this one has not, is removed."""
    (parsed := _Page()).feed(page)
    root, listing = folder / PAPER, folder / PAPER / ".files"
    files: dict[str, bytes | str | pd.DataFrame] = {
        "methods.txt": "\n\n".join(_tidy(each[0]) for each in parsed.methods) + "\n"
    }
    for name, (svg, png) in figures.items():
        files |= {f"figures/{name}.svg": svg, f"figures/{name}.png": png}
    for table in parsed.tables:
        name = "tables/" + "-".join(re.findall("[a-z0-9]+", table.caption.lower().replace("'", "")))[:60]
        name += f"-{len(files)}" * (f"{name}.csv" in files)
        header, *body = ([_joined(cell) for cell in row] for row in table.rows)
        files[f"{name}.tex"] = latex(table)
        files[f"{name}.csv"] = pd.DataFrame(
            body, columns=[each + " " * header[:n].count(each) for n, each in enumerate(header)]
        )
    for name in set(listing.read_text("utf-8", "replace").split() if listing.exists() else ()) - set(files):
        if re.fullmatch(r"(tables|figures)/[\w.-]+", name):
            (root / name).unlink(missing_ok=True)
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        write_csv(root / name, content) if isinstance(content, pd.DataFrame) else write_atomic(root / name, content)
    write_atomic(listing, "\n".join(files))


def latex(table: Table) -> str:
    header, *body = table.rows
    is_prose = [n == 0 or any(len(_tidy(row[n][0]).split()) > 5 for row in body) for n in range(len(header))]
    smaller = " ".join(line for row in body for cell in row for line in cell[1:])
    key = ". Under each value is its 95% interval" * bool(re.search(r"\d(–| to )", smaller))
    key += f"{', and then' if key else '. With'} the {'mean ± ' * bool(key)}SD over folds" * ("±" in smaller)
    width = 40 if len(header) < 6 else 20

    def line(row: list[Cell], is_header: bool = False) -> str:
        cells = (
            _stacked(cell, width if prose or not is_header else 11, prose)
            for cell, prose in zip(row, is_prose, strict=True)
        )
        return " & ".join(cells) + r" \\"

    return _PREAMBLE + "\n".join(
        [
            r"{\footnotesize\setlength{\tabcolsep}{3.5pt}",
            r"\begin{longtable}{" + "".join("l" if prose else "r" for prose in is_prose) + "}",
            rf"\caption{{{(table.caption + key).translate(_LATEX)}}} \\",
            *(rf"\toprule {line(header, True)} \midrule {end}" for end in (r"\endfirsthead", r"\endhead")),
            *map(line, body),
            r"\bottomrule",
            "\\end{longtable}}\n",
        ]
    )


def _stacked(cell: Cell, width: int, is_prose: bool) -> str:
    text = re.sub(r"(?<=_)|(?<=\w\.)(?=[a-z])", "\t", _tidy(cell[0]))  # where a backbone's name may break
    wrapped = textwrap.wrap(text, width, expand_tabs=False, replace_whitespace=False, break_long_words=False)
    lines = [each.replace("\t", "").translate(_LATEX) for each in wrapped]
    lines += [rf"{{\scriptsize {_tidy(each).translate(_LATEX)}}}" for each in cell[1:]]
    if len(lines) < 2:
        return "".join(lines)
    return rf"\begin{{tabular}}[t]{{@{{}}{'l' if is_prose else 'r'}@{{}}}}" + r" \\ ".join(lines) + r"\end{tabular}"


def _joined(cell: Cell) -> str:
    main, *small = map(_tidy, cell)
    return f"{main} ({'; '.join(small)})" if small else main


def _tidy(text: str) -> str:
    return " ".join(text.replace("\u2060", "").split())
