"""Which hospital or collection each image came from, where the data say."""

import re

import pandas as pd

from skinfold.datasets.tables.columns import words_of
from skinfold.datasets.tables.values import as_levels

_WORDS = {"hospital", "clinic", "centre", "center", "institution", "institute", "practice", "attribution", "dataset"}
_BODY = re.compile(
    r"\b(?:head|neck|face|scalp|ear|nose|lip|cheek|oral|trunk|torso|back|chest|abdom|arm|hand|palm|leg|thigh|foot|feet|sole|"
    r"acral|nail|extremit|limb|genit|shoulder|buttock)",
    re.IGNORECASE,
)
_MOST = 30


def institution_column(table: pd.DataFrame) -> pd.Series | None:
    """The first whose heading says so, of a few values. A "site" counts if no value is a part of the body."""
    for name, column in table.items():
        words, levels = words_of(name), as_levels(column)
        is_site = "site" in words and not words & {"anatom", "body", "lesion"} and not levels.str.contains(_BODY).any()
        if (words & _WORDS or words == {"source"} or is_site) and 2 <= levels[levels.ne("")].nunique() <= _MOST:
            return levels
    return None
