"""Finding a table's headings, which may lie under a title or a legend, and may take two rows."""

from collections import Counter
from itertools import zip_longest
from statistics import median_high

from skinfold.datasets.tables.columns import Role, role_of

Rows = dict[int, list[str]]  # by row number, without the blank ones


def find_header(rows: Rows) -> tuple[int, list[str]]:
    """The number of the header's last row, and the headings.

    The header is the first row as wide and as full as the rows of data are, which a title or a note is not.
    """
    reach, count = (median_high(map(measure, map(_filled, rows.values()))) for measure in (max, len))
    enough = max(count - 1, min(2, max(len(_filled(row)) for row in rows.values())))  # an index may have no name
    later = list(rows.values())[len(rows) // 2 :]
    filled = Counter(place for row in later for place in _filled(row))
    usual = {place for place, count in filled.items() if count > max(1, len(later) / 10)}

    found: list[tuple[int, list[str]]] = []
    for number, row in rows.items():
        if _continues(rows, number):
            both = zip_longest(row, rows[number + 1], fillvalue="")
            number, row = number + 1, [lower or upper for upper, lower in both]
        if usual - set(_filled(row)) and _names_columns(rows, number + 1):  # it only spans the next row's headings
            continue
        if _filled(row)[-1] >= reach and len(_filled(row)) >= enough and not row[0].startswith("# "):
            # A legend can be as full as a row of crosses, but it does not name all of their columns.
            unnamed = len(usual - set(_filled(row)))
            if (not unnamed and _is_of_headings(rows, number)) if found else unnamed < 2:
                return number, row
            found.append((number, row))
    return found[0] if found else next(iter(rows.items()))


def _filled(row: list[str]) -> list[int]:
    return [place for place, cell in enumerate(row) if cell]


def _continues(rows: Rows, number: int) -> bool:
    """Whether the next row has only the headings that lie under this row's spanning ones."""
    upper, lower = rows[number], rows.get(number + 1)
    if not lower or len(_filled(upper)) < 2 or len(set(_filled(lower)) - set(_filled(upper))) < 1:
        return False
    first = _filled(upper)[0]
    return lower[first : first + 1] in ([""], [upper[first]]) and _is_of_headings(rows, number + 1)


def _names_columns(rows: Rows, number: int) -> bool:
    is_known = any(role_of(cell) in (Role.LABEL, Role.PATIENT, Role.LESION) for cell in rows.get(number, []))
    return is_known and all(rows[number][:1]) and _is_of_headings(rows, number)


def _is_of_headings(rows: Rows, number: int) -> bool:
    """Whether a row's cells are words that no later row has. File names and ids end in digits or have a dot."""
    cells = {cell for cell in rows[number] if cell}
    is_worded = all(cell[0].isalpha() and not cell[-1].isdigit() and "." not in cell[:-1] for cell in cells)
    return is_worded and number < max(rows) and not any(cells & set(row) for n, row in rows.items() if n > number)
