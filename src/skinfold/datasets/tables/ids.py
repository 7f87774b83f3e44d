"""Patient and lesion ids: finding their columns, and undoing what spreadsheets and typing do to them.

An id that is lost puts one patient in both training and testing, and nothing later would show it.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from decimal import Decimal

import pandas as pd

from skinfold.datasets.source import Id, Reading, ignores_ids
from skinfold.datasets.spelling import id_key, whole_number
from skinfold.datasets.tables.columns import Role, find_column, named, role_of, shown, squeezed, words_of
from skinfold.datasets.tables.values import BLANKS
from skinfold.errors import InputError, quoted

_PERSON_WORDS = {"mrn", "case", "pid", "patient", "subject", "participant", "person", "record", "chart", "nhs"}
_ID_WORDS = {"id", "no", "nr", "number", "num", "code", "name", "group", "visit", "encounter", "accession", "study"}
_ISIC_ID = re.compile(r"(il|ip|ham|bcn|msk\d?)_\d{7}")
_DITTO = {'"', "''", "〃", "”", "ditto", "same", "as above", "same as above", "^"}
_EXPONENT = re.compile(r"\d(?:[.,](\d+))?[eE]\+(\d\d)")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = re.compile(rf"\d\d?-{_MONTH}|\d{{4}}-\d\d-\d\d( 00:00:00)?")
_SPREADSHEET_DIGITS = 15


def id_columns(table: pd.DataFrame, options: Reading) -> list[str]:
    """The patients' columns, then the lesions'."""
    patients, lesions = [name for name in table if role_of(name) is Role.PATIENT], lesion_columns(table)
    chosen = None if ignores_ids(options) else find_column(table, options["group_column"])
    return [*([chosen] if chosen and chosen not in patients + lesions else []), *patients, *lesions]


def lesion_columns(table: pd.DataFrame) -> list[str]:
    """A column called just "lesion" often holds a kind of lesion, so its values must look like ids."""
    return [c for c in table if role_of(c) is Role.LESION and (squeezed(c) != "lesion" or _numbered(table[c]))]


def unit_column(table: pd.DataFrame, unit: str, usual: str | None) -> str:
    """The column of each lesion's or each patient's id, where `usual` is a heading that the patients' may have."""
    patients = [*filter(None, [find_column(table, usual)]), *(name for name in table if role_of(name) is Role.PATIENT)]
    return next(iter(lesion_columns(table) if unit == "lesion" else patients), "")


def cases_in(table: pd.DataFrame, name: str, unit: str, usual: str) -> tuple[pd.Series, pd.DataFrame]:
    """For a table to predict on: each row's lesion or patient ("" for none), and the columns of ids to answer with."""
    options = Reading(group_column=usual if unit == "patient" else None, blank_ids="none")
    if unit == "image":
        return pd.Series("", table.index), table[id_columns(table, options)]
    if not (column := unit_column(table, unit, usual)):
        raise InputError(
            f'The model answers for each {unit}, but {name} has no column of their ids. Add one, "{unit}_id".'
        )
    table = repaired(table, name, options)
    keys, patient = id_keys(table[column]), unit_column(table, "patient", None)
    if unit == "patient":
        return keys, table[[column]]
    if (
        patient
        and id_keys(table[patient]).replace("", None).groupby(keys).nunique().drop("", errors="ignore").gt(1).any()
    ):
        keys = keys.where(keys.eq(""), id_keys(table[patient]) + "\n" + keys)  # numbered within each patient
    return keys, table[[column, *filter(None, [patient])]]


def may_be_id(heading: str) -> bool:
    return role_of(heading) in (Role.PATIENT, Role.LESION) or (
        not role_of(heading) and bool(words_of(heading) & (_PERSON_WORDS | _ID_WORDS))
    )


def id_keys(column: pd.Series) -> pd.Series:
    """Equal where two cells are the same id; "" for none."""
    return _each(_id_texts(column), id_key)


def repaired(table: pd.DataFrame, name: str, options: Reading) -> pd.DataFrame:
    """One table, in its own order, with what is certain about its ids put right. The rest is asked about."""
    for heading in [] if ignores_ids(options) else id_columns(table, options):
        column, where = table[heading], f'the column "{heading}" of {name}'
        column = column.mask(column.str.casefold().isin(_DITTO)).ffill().fillna("")
        column = _in_full(column, where)
        _refuse_lost_zeros(column, where)
        table = table.assign(**{heading: _filled_down(column, where, options)})
    return table


def find_ids(table: pd.DataFrame, options: Reading) -> tuple[list[list[Id]], list[str]]:
    """Each row's ids and the columns that they came from. `table` has no image or label column."""
    ids: list[list[Id]] = [[] for _ in range(len(table))]
    if ignores_ids(options):
        return ids, []
    if options["group_column"]:
        named(table, options["group_column"], "--group-column")
    lesions, values = lesion_columns(table), {name: _id_texts(table[name]) for name in id_columns(table, options)}
    patients = [name for name in values if name not in lesions]
    if not options["group_column"]:
        has_patient = pd.DataFrame({name: values[name] for name in patients}, table.index).ne("").any(axis=1)
        is_theirs_alone = table[has_patient].eq("").all()  # from another table than the patients' ids
        _refuse_unrecognised(table.loc[~has_patient, is_theirs_alone], lesions, "".join(list(values)[:1]))

    for name in patients[1:]:  # one id, under another heading in another table
        if not (values[name].ne("") & values[patients[0]].ne("")).any():
            values[patients[0]], values[name] = values[patients[0]] + values[name], values[name].str[:0]
    for column in lesions if patients else []:
        patient, lesion = id_keys(values[patients[0]]), id_keys(table[column])
        known = patient.ne("") & lesion.ne("")
        if patient[known].groupby(lesion[known]).nunique().gt(1).any():  # numbered within each patient
            values[column] = values[column].where(~known, "")
    for column, texts in values.items():
        kind = "lesion" if column in lesions else "patient" if column == patients[0] else squeezed(column)
        for row, text in zip(ids, texts, strict=True):
            if text:
                row.append(Id(kind, text, universal=bool(_ISIC_ID.fullmatch(text))))
    return ids, list(values)


def are_shared(rows: Iterable[tuple[str, list[Id]]], options: Reading) -> bool:
    """Whether the user says that an id means the same in every source. They are asked if two sources use one."""
    users = defaultdict(set)
    for source, ids in rows if options["ids"] is None else ():
        for each in (each for each in ids if not each.universal):
            users[each.kind, each.key].add(source)
    if clashes := sorted(each for each, names in users.items() if len(names) > 1):
        raise InputError(
            f"{quoted(sorted(users[clashes[0]]))} use the same {clashes[0][0]} ids "
            f"({quoted((key for _, key in clashes), 3)}). Use --ids shared if an id means the same "
            "in every source, or --ids separate if each source numbers its own."
        )
    return options["ids"] == "shared"


def _in_full(column: pd.Series, where: str) -> pd.Series:
    """A spreadsheet shows a long id as 4.512E+11, keeps only 15 of its digits, and takes 3-12 for a date."""
    texts = [text for text in column.unique() if text]
    short = {text: found for text in texts if (found := _EXPONENT.fullmatch(text))}
    lengths = [(len(found[1] or ""), int(found[2])) for found in short.values()]
    is_exact = any(digits == exponent < _SPREADSHEET_DIGITS for digits, exponent in lengths)
    long = [text for text in texts if text.isdecimal() and len(text) > _SPREADSHEET_DIGITS]
    is_cut = len(long) > 2 and not any(text[_SPREADSHEET_DIGITS:].strip("0") for text in long)
    dates = [text for text in texts if _DATE.fullmatch(text.casefold())]
    if damaged := [*([] if is_exact else short), *long * is_cut, *dates * (len(dates) < len(texts))]:
        harm = "turned ids into dates" if damaged[0] in dates else "rounded the ids"
        raise InputError(
            f"A spreadsheet has {harm} in {where}, such as {quoted(damaged, 2)}, so patients cannot be told apart. "
            "Export the table again from its source, with that column formatted as text."
        )
    return column.replace({text: str(int(Decimal(text.replace(",", ".")))) for text in short}) if short else column


def _refuse_lost_zeros(column: pd.Series, where: str) -> None:
    """Between tables, one was saved by a spreadsheet. Within a table, 007 and 7 may be two people."""
    seen: dict[str, str] = {}
    for text in _id_texts(column).unique():
        if (other := seen.setdefault(id_key(text), text)).count("0") != text.count("0"):
            raise InputError(
                f'In {where}, "{other}" and "{text}" differ only in their leading zeros. If they are one id, write '
                f'them alike, as with --set "values.{squeezed(str(column.name))}.{text}={other}". If not, rename one.'
            )


def _filled_down(column: pd.Series, where: str, options: Reading) -> pd.Series:
    """People often write an id only on a patient's first row. That shows as many gaps, and few ids that repeat."""
    is_empty, given = column.eq(""), _id_texts(column).loc[lambda each: each.ne("")]
    if options["blank_ids"] == "above":
        return column.mask(is_empty).ffill().fillna("")
    gaps = is_empty & ~is_empty.shift(fill_value=True)
    is_suspect = gaps.sum() > 1 and is_empty.sum() >= max(len(column) / 10, given.duplicated().sum())
    if is_suspect and not (options["blank_ids"] or is_empty.iloc[0] or given.str.fullmatch(_ISIC_ID).any()):
        raise InputError(
            f"In {where}, {is_empty.sum():,} of {len(column):,} rows are blank, the first being row "
            f"{column.index[gaps][0]}, as when an id is written only on a patient's first row. Use --blank-ids above "
            "if a blank means the id above it, or --blank-ids none if those rows have no id."
        )
    return column


def _refuse_unrecognised(table: pd.DataFrame, lesions: list[str], known: str) -> None:
    """`table` has the rows with no patient id. `known` is a column of ids that there is no doubt about, if any."""
    candidates = []
    for column in table.columns.difference(lesions, sort=False):
        if role_of(column) not in (None, Role.LESION, Role.BODY_SITE):
            continue
        words, values = words_of(column), _id_texts(table[column]).loc[lambda each: each.ne("")]
        distinct = values.nunique()
        is_many = distinct >= max(5, len(values) / 50)
        is_varied = distinct > 1 or values.str.fullmatch(_EXPONENT).any()  # rounding may have left one value
        is_person = bool(words & _PERSON_WORDS) and is_varied and (is_many or _numbered(values))
        is_code = _numbered(values) and not values.str.fullmatch(r"[-+]?\d{1,2}|[\d.,:/ t-]*[.,:/-][\d.,:/ t-]*").all()
        # A person's id matters even if it never repeats here, since another source may hold it too.
        if is_person or (not lesions and is_many and distinct < len(values) and (words & _ID_WORDS or is_code)):
            candidates.append(column)
    if candidates:
        without = f'--group-column "{known}"' if known else "--group-column none"
        raise InputError(
            f"No column is clearly a patient id, but {'; '.join(shown(table[name]) for name in candidates[:6])} "
            "could be one, and a missed id puts one patient in both training and testing. "
            f'Use --group-column "{candidates[0]}", or {without} if not.'
        )


def _numbered(values: pd.Series) -> bool:
    return bool(values[values.ne("")].str.contains(r"\d").mean() > 0.8)


def _id_texts(column: pd.Series) -> pd.Series:
    def plain(text: str) -> str:
        text = whole_number(unicodedata.normalize("NFKC", text)).casefold()
        return "" if text in BLANKS else text

    return _each(column, plain)


def _each(column: pd.Series, change: Callable[[str], str]) -> pd.Series:
    return column.map({text: change(text) for text in column.unique()}).astype(str)
