"""Finding the column, or the columns of crosses, that label a table's rows; and asking where that is unclear."""

from dataclasses import dataclass

import pandas as pd

from skinfold.datasets.labels.diagnoses import nature_of
from skinfold.datasets.layouts.isic import read_isic
from skinfold.datasets.source import Reading, labels_from_folders
from skinfold.datasets.spelling import whole_number
from skinfold.datasets.tables.columns import Role, find_column, role_of, shown, squeezed, words_of
from skinfold.datasets.tables.values import as_levels, as_numbers, is_dated, is_numeric
from skinfold.errors import InputError, counted, quoted

_LABEL_WORDS = {"label", "class", "dx", "diagnosis", "diagnoses", "histology", "histopathology", "pathology", "truth"}
_NOT_LABEL_WORDS = {"type", "date", "id", "by", "method"}
_ORIGIN_WORDS = {"hospital", "centre", "center", "source", "dataset", "camera", "device", "fold"}
_ORIGIN_WORDS |= {"attribution", "license"}
_NOT_CLASS_WORDS = {"male", "female", "train", "test", "left", "right"}
_FLAGS = dict.fromkeys(["1", "true", "yes", "y", "x", "×", "✓", "✔", "✗", "+", "*"], 1)
_FLAGS |= dict.fromkeys(["0", "false", "no", "n", "", "-"], 0)
_LAYOUTS = {  # by the squeezed headings of their classes
    "akiec bcc benoth bkl df inf maloth mel nv sccka vasc": "MILK10k",
    "atypicalnevus commonnevus melanoma": "PH2",
}
_ONE_EACH = 0.8  # of the rows; with fewer, the flags may be findings, or a row of zeros a class of its own
_MOST_CLASSES = 200
_SPOILT = 2  # so that its row has not exactly one mark


@dataclass(frozen=True)
class Labels:
    """Each row's label, the columns that gave it, and the name of the dataset if it is a known one."""

    values: pd.Series
    columns: list[str]
    layout: str = ""

    def __str__(self) -> str:
        return shown(self.values.rename(",".join(self.columns)))


def find_labels(table: pd.DataFrame, options: Reading) -> Labels | None:
    """Those that an option names, that a known layout has, or whose heading or crosses leave no doubt."""
    if labels_from_folders(options):
        return None
    if options["label_column"]:
        return _asked_for(table, options["label_column"])
    if known := read_isic(table):
        return Labels(known.labels, known.columns, known.layout)
    found = [Labels(table[name].map(whole_number), [name]) for name in table if role_of(name) is Role.LABEL]
    flags = _flags(table)
    crossed = _one_hot(flags) or _one_hot(flags[[name for name in flags if nature_of(name)]])
    is_of_diagnoses = crossed and any(map(nature_of, crossed.columns))
    if crossed and is_of_diagnoses and all(crossed.values.ne("").sum() > each.values.ne("").sum() for each in found):
        found.append(crossed)
    if len(found) > 1:
        raise InputError(
            f"Several columns could be the label: {'; '.join(map(str, found))}. Choose with --label-column NAME."
        )
    return found[0] if found else None


def any_one_hot(table: pd.DataFrame) -> Labels | None:
    """For tables with no other labels: crosses under names that skinfold does not know as diagnoses."""
    flags = _flags(table)
    return _one_hot(flags[[name for name in flags if not role_of(name) and not words_of(name) & _NOT_CLASS_WORDS]])


def likely_labels(table: pd.DataFrame) -> list[str]:
    """Columns whose values are diagnoses, then those that only their heading suggests; of each, the fullest first."""
    open_ones = [name for name in table if role_of(name) in (None, Role.MEASURE) and table[name].ne("").any()]
    of_diagnoses = [name for name in open_ones if are_diagnoses(table[name])]
    by_heading = [name for name in open_ones if words_of(name) & _LABEL_WORDS and not words_of(name) & _NOT_LABEL_WORDS]
    flags = [name for name in _flags(table) if nature_of(name)]
    found = dict.fromkeys([*of_diagnoses, *by_heading, *flags])
    return sorted(found, key=lambda name: (-as_levels(table[name]).ne("").sum(), name not in of_diagnoses))


def possible_labels(table: pd.DataFrame) -> list[str]:
    """Any column of a few values that is not known to be something else."""

    def has_classes(column: pd.Series) -> bool:
        levels = as_levels(column).loc[lambda each: each.ne("")]
        most = 20 if is_numeric(levels) else _MOST_CLASSES
        return 2 <= levels.nunique() <= min(most, max(2, len(levels) / 2)) and not is_dated(levels)

    is_open = {name: not role_of(name) or "type" in words_of(name) - {"skin"} for name in table}
    return [name for name in table if is_open[name] and not words_of(name) & _ORIGIN_WORDS and has_classes(table[name])]


def are_diagnoses(column: pd.Series) -> bool:
    names = column[column.ne("")].value_counts()[:_MOST_CLASSES]
    return sum(count for name, count in names.items() if nature_of(name)) > column.ne("").sum() / 2


def follows(column: pd.Series, other: pd.Series) -> bool:
    """Whether each value of `other` has only one value of `column`."""
    both = pd.DataFrame({"own": as_levels(column), "other": other})
    return bool(both[both.ne("").all(axis=1)].groupby("other")["own"].nunique().le(1).all())


def question(table: pd.DataFrame, candidates: list[str], has_folders: bool, noun: str = "image") -> InputError:
    """It never picks one, since whoever follows advice to the letter trains on whatever it names."""
    listed = "; ".join(shown(table[name], noun) for name in candidates[:6])
    more = f"; and {counted(len(candidates) - 6, 'more column')}" * (len(candidates) > 6)
    crosses = [name for name in _flags(table[candidates]) if nature_of(name)]
    return InputError(
        f"No column is clearly the label. It could be {listed}{more}. Name it with --label-column NAME"
        + (", or use --label-column none if the folders are the classes." if has_folders else ".")
        + f' Where each class has a column, name them all, as in "{",".join(crosses)}".' * (len(crosses) > 1)
    )


def _asked_for(table: pd.DataFrame, name: str) -> Labels | None:
    """Several names with commas between them are columns of crosses."""
    if found := find_column(table, name):
        return Labels(table[found].map(whole_number), [found])
    columns = [each for part in name.split(",") if (each := find_column(table, part))]
    if len(columns) <= name.count(","):
        return None
    flags = _flags(table[columns], keep_blank=True)
    if odd := [each for each in columns if each not in flags]:
        raise InputError(f"--label-column: {quoted(odd)} must hold only crosses and blanks, or 1 and 0.")
    return _crossed(flags)


def _flags(table: pd.DataFrame, keep_blank: bool = False) -> pd.DataFrame:
    """The columns of marks, as 1 and 0. Under a diagnosis a few other cells may stand, and spoil only their rows."""
    found = {}
    for name, column in table.items():
        if len(texts := column.unique()) <= len(_FLAGS) and (keep_blank or any(texts) or nature_of(name)):
            numbers = as_numbers(pd.Series(texts, texts))
            flags = column.map(numbers[numbers.isin([0, 1])].to_dict()).fillna(column.str.casefold().map(_FLAGS))
            if flags.isna().sum() <= max(1, len(column) / 20) * bool(nature_of(name) and flags.eq(1).any()):
                found[name] = flags.fillna(_SPOILT).to_numpy(int)
    return pd.DataFrame(found, table.index)


def _one_hot(flags: pd.DataFrame) -> Labels | None:
    counts = flags.sum(axis=1)
    is_one_hot = counts.eq(1).mean() >= _ONE_EACH or (counts.ne(1).sum() == 1 and len(counts) > 2)
    return _crossed(flags) if flags.shape[1] > 1 and is_one_hot else None


def _crossed(flags: pd.DataFrame) -> Labels:
    """A row with no cross, or with several, has no label."""
    layout = _LAYOUTS.get(" ".join(sorted(map(squeezed, flags.columns))), "")
    return Labels(flags.idxmax(axis=1).astype(str).where(flags.sum(axis=1).eq(1), ""), list(flags.columns), layout)
