"""What a column is, by its heading."""

import re
from enum import Enum, auto

import pandas as pd

from skinfold.datasets.tables.values import as_levels, as_numbers
from skinfold.errors import InputError, counted, nearest, quoted


class Role(Enum):
    LABEL = auto()
    PATIENT = auto()
    LESION = auto()
    SPLIT = auto()
    AGE = auto()
    AGE_GROUP = auto()
    SEX = auto()
    SKIN_TYPE = auto()
    BODY_SITE = auto()
    MEASURE = auto()  # any other number, date or fact about the patient or the photograph


_NUMBERED = "(id|no|nr|num|number|code)?"
_WHOLE = {  # of the heading without its spaces
    Role.LABEL: r"(class|image|true)?(labels?|class|dx|diagnosis|diagnose|diagnostic|category|target|disease|condition"
    r"|groundtruth|benignmalignant)(name)?",
    Role.PATIENT: f"(patient|subject|participant){_NUMBERED}|(pat|pt|person)id",
    Role.LESION: f"lesion{_NUMBERED}",
    Role.SPLIT: "split|set|subset|partition",
    Role.AGE: r"(patient|pt|subject)?age(approx(imate)?|(in)?(y|yo|yrs?|years?|months?)|at[a-z]+)*",
    Role.AGE_GROUP: r"(patient)?age(band|group|range|category|class|bracket)[a-z]*",
    Role.SEX: r"(patient|pt|birth|biological)?(sex|gender)(at.+|assigned.+|mf|fm|malefemale|identity|code|\d.+)?",
    Role.SKIN_TYPE: r".*(fit[sz]patrick|phototype|skin(type|tone|colou?r)).*|fst|mst",
    Role.BODY_SITE: r"(body|lesion|anatom(ic|ical)?)?(site|region|location|locali[sz]ation)(general.*|oflesion)?"
    r"|body(part|area)",
}
_MEASURES = {"age", "date", "year", "time", "size", "width", "height", "weight", "diameter", "mm", "score"}
_MEASURES |= {"sex", "gender", "type", "tone", "ethnicity", "race"}
_AN_AGE = r"^[>≥= ]*(\d+(?:[.,]\d+)?) ?\+? ?(?:([ymwd])[a-z.]*(?: old)?)?$"
_IMAGE_WORDS = ("image", "img", "file", "path", "photo", "picture", "isic")


def squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def words_of(heading: str) -> set[str]:
    return set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower()))


def role_of(heading: str) -> Role | None:
    found = (role for role, pattern in _WHOLE.items() if re.fullmatch(pattern, squeezed(heading)))
    return next(found, Role.MEASURE if words_of(heading) & _MEASURES else None)


def is_about_images(heading: str) -> bool:
    return any(word in re.sub("patholog|photo ?type", "", heading.lower()) for word in _IMAGE_WORDS)


def find_column(table: pd.DataFrame, name: str | None) -> str | None:
    """The column of that name, in any letter case."""
    found = [name] if name in table else [column for column in table if name and squeezed(column) == squeezed(name)]
    return found[0] if len(found) == 1 else None


def named(table: pd.DataFrame, name: str, option: str) -> str:
    """The column that an option names."""
    if (found := find_column(table, name)) is None:
        raise InputError(f'{option}: the table has no column "{name}". {nearest(name, table.columns)}')
    return found


def shown(column: pd.Series, noun: str = "image") -> str:
    """A column as advice names it, so that the user can see whether it is the one."""
    values = as_levels(column).loc[lambda each: each.ne("")]
    return f'"{column.name}" (filled for {counted(len(values), noun)}: {quoted(values.value_counts().index, 3)})'


def harmonised(column: pd.Series) -> pd.Series:
    """Ages in years, from the likes of "6 months" and "90+"; and each sex under one name."""
    if is_age(column):
        number, unit = (part for _, part in column.str.lower().str.extract(_AN_AGE).fillna("").items())
        usual_unit = 12 if "month" in str(column.name).lower() else 1
        years = as_numbers(number) / unit.map({"y": 1, "m": 12, "w": 52, "d": 365}).fillna(usual_unit)
        return column.where(years.isna(), years.astype(str))
    if role_of(str(column.name)) is Role.SEX:
        return column.str.lower().replace({"m": "male", "man": "male", "f": "female", "woman": "female"})
    return column


def is_age(column: pd.Series) -> bool:
    return role_of(str(column.name)) is Role.AGE
