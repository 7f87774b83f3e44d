"""Recognising a table's label, patient and lesion columns, and asking where it is ambiguous."""

import re

import pandas as pd

from skinfold.datasets.source import Id, ReadOptions
from skinfold.datasets.values import BLANKS
from skinfold.errors import InputError, nearest, quoted

_LABEL = re.compile(
    r"(class|image|true)?(labels?|class|dx|diagnosis|diagnose|diagnostic|category|target|disease|condition"
    r"|groundtruth|benignmalignant)(name)?"
)
_LABEL_WORDS = {"label", "class", "dx", "diagnosis", "diagnoses", "histology", "histopathology", "pathology", "truth"}
_NUMBERED = "(id|no|nr|num|number|code)?"
_PATIENT = re.compile(f"(patient|subject|participant){_NUMBERED}|(pat|pt|person)id")
_LESION = re.compile(f"lesion{_NUMBERED}")
_PERSON_WORDS = {"mrn", "case", "pid", "patient", "subject", "participant", "person", "record", "chart", "nhs"}
_ID_WORDS = {"id", "no", "nr", "number", "code", "name", "group", "visit", "encounter", "accession", "study"}
_MEASURE_WORDS = {"age", "date", "year", "time", "size", "width", "height", "weight", "diameter", "mm", "score"}
_MEASURE_WORDS |= {"sex", "gender", "type", "tone", "ethnicity", "race"}
_FLAGS = {"1": 1, "true": 1, "0": 0, "false": 0, "": 0}
_ISIC_ID = re.compile(r"(il|ip|ham|bcn|msk\d?)_\d{7}")


def squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def named(table: pd.DataFrame, name: str, option: str) -> str:
    """The column that an option names, in any letter case."""
    found = [name] if name in table else [column for column in table if squeezed(column) == squeezed(name)]
    if len(found) != 1:
        raise InputError(f'{option}: the table has no column "{name}". {nearest(name, table.columns)}')
    return found[0]


def find_labels(table: pd.DataFrame, options: ReadOptions) -> tuple[pd.Series, list[str]] | None:
    """Each row's label and the columns that it came from, or None if no column looks like labels."""
    if options.labels_from_folders:
        return None
    if options.label_column:
        found = [named(table, options.label_column, "--label-column")]
    else:
        found = [column for column in table if _LABEL.fullmatch(squeezed(column))]
    if len(found) > 1:
        raise InputError(f"Several columns could be the label: {quoted(found)}. Choose with --label-column NAME.")
    if found:
        return table[found[0]].map(_whole_number), found
    flags = table.apply(lambda column: column.map(_whole_number).str.lower().map(_FLAGS))
    flags = flags.loc[:, flags.notna().all() & table.ne("").any()]
    if flags.shape[1] > 1 and flags.sum(axis=1).eq(1).all():
        return flags.idxmax(axis=1), list(flags.columns)
    return None


def refuse_unrecognised_labels(table: pd.DataFrame, options: ReadOptions) -> None:
    """For a table with no clear label. Its folders may be only years or clinics, and must not pass for classes."""
    candidates = [c for c in table if _words(c) & _LABEL_WORDS and not _words(c) & {"type", "date", "id", "by"}]
    if candidates and not options.labels_from_folders:
        raise InputError(
            f"No column is clearly the label, but {quoted(candidates)} could be. "
            f'Use --label-column "{candidates[0]}", or --label-column none if the folders are the classes.'
        )


def find_ids(table: pd.DataFrame, options: ReadOptions) -> tuple[list[list[Id]], list[str]]:
    """Each row's ids and the columns that they came from. `table` has no image or label column."""
    ids: list[list[Id]] = [[] for _ in range(len(table))]
    if options.ignore_ids:
        return ids, []
    patients = [column for column in table if _PATIENT.fullmatch(squeezed(column))]
    lesions = lesion_columns(table)
    if options.group_column:
        chosen = named(table, options.group_column, "--group-column")
        if chosen not in patients + lesions:
            patients.insert(0, chosen)
    elif not patients:
        _refuse_unrecognised(table, lesions)

    values = {column: _id_values(table[column]) for column in patients + lesions}
    for column in lesions if patients else []:
        patient, lesion = values[patients[0]], values[column]
        known = patient.ne("") & lesion.ne("")
        if patient[known].groupby(lesion[known]).nunique().gt(1).any():  # numbered within each patient
            values[column] = lesion.where(~known, "")
    for column, texts in values.items():
        kind = "lesion" if column in lesions else "patient" if column == patients[0] else squeezed(column)
        for row, text in zip(ids, texts, strict=True):
            if text:
                row.append(Id(kind, text, universal=bool(_ISIC_ID.fullmatch(text))))
    return ids, list(values)


def lesion_columns(table: pd.DataFrame) -> list[str]:
    """A column called just "lesion" often holds a kind of lesion, so its values must look like ids."""
    return [c for c in table if _LESION.fullmatch(squeezed(c)) and (squeezed(c) != "lesion" or _numbered(table[c]))]


def _refuse_unrecognised(table: pd.DataFrame, lesions: list[str]) -> None:
    candidates = []
    for column in table.columns.difference(lesions, sort=False):
        words = _words(column)
        values = _id_values(table[column])
        values = values[values.ne("")]
        distinct = values.nunique()
        if distinct < 2 or words & _MEASURE_WORDS:
            continue
        is_many = distinct >= max(5, len(values) / 50)
        is_person = bool(words & _PERSON_WORDS) and (is_many or _numbered(values))
        is_code = _numbered(values) and not values.str.fullmatch(r"[-+]?\d{1,2}|[\d.,:/ t-]*[.,:/-][\d.,:/ t-]*").all()
        # A person's id matters even if it never repeats here, since another source may hold it too.
        if is_person or (not lesions and is_many and distinct < len(values) and (words & _ID_WORDS or is_code)):
            candidates.append(column)
    if candidates:
        without = f"--group-column {lesions[0]}" if lesions else "--group-column none"
        raise InputError(
            f"No column is clearly a patient id, but {quoted(candidates)} could be one, and a missed id puts one "
            f'patient on both sides of a split. Use --group-column "{candidates[0]}", or {without} if not.'
        )


def _words(column: str) -> set[str]:
    return set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).lower()))


def _numbered(values: pd.Series) -> bool:
    return bool(values[values.ne("")].str.contains(r"\d").mean() > 0.8)


def _id_values(column: pd.Series) -> pd.Series:
    values = column.astype(str).str.normalize("NFKC").map(_whole_number).astype(str).str.casefold()
    return values.where(~values.isin(BLANKS), "")


def _whole_number(text: str) -> str:
    """`12.0`, as a program writes 12 in a column with blanks, is `12`."""
    return text[:-2] if re.fullmatch(r"\d+[.,]0", text) else text
