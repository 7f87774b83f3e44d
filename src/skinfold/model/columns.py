"""The model of the clinical columns: how each is turned into numbers, and a logistic regression on those."""

import math
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from skinfold.datasets.labels.diagnoses import name_key
from skinfold.files import Arrays
from skinfold.settings import Table

Values = Mapping[str, str]  # one photograph's, by column


class Encoding(Table):
    """A number becomes a ramp from each of its `knots` to the next, and a category a flag for each of its `levels`.

    `centre` is their mean in training. A blank or unknown value is put there, so that it says nothing of the class.
    """

    name: str
    knots: list[float]
    levels: list[str]
    centre: list[float]

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Texts x terms, with NaN for a value that is blank or unknown."""
        keys = [name_key(level) for level in self.levels]

        def terms(text: str) -> np.ndarray:
            if self.knots:
                return ((number(text) - np.array(self.knots[:-1])) / np.diff(self.knots)).clip(0, 1)
            flags = np.array([name_key(text) == key for key in keys], float)
            return flags if flags.any() else flags * np.nan

        distinct, places = np.unique(np.array(texts, str), return_inverse=True)
        return (
            np.array([terms(str(text)) for text in distinct]).reshape(len(distinct), len(self.centre))[places]
            - self.centre
        )


class ColumnModel(Table):
    """`weights` is terms x classes, and its first row has the intercepts."""

    encodings: list[Encoding]
    weights: list[list[float]]

    def logits(self, rows: Sequence[Values]) -> np.ndarray:
        """NaN for a row of which nothing is known."""
        return logits_from(encoded(self.encodings, rows), np.array(self.weights))

    def unused(self, row: Values) -> list[str]:
        """In words, each value that makes no difference."""
        found = []
        for each in (each for each in self.encodings if np.isnan(each([row[each.name]])).any()):
            problem = "not a number" if each.knots else "a value that the model has not learnt"
            found.append(f'{each.name} "{row[each.name]}" is {problem}' if row[each.name] else f"{each.name} is blank")
        return found

    def arrays(self) -> Arrays:
        return {"model": np.frombuffer(self.model_dump_json().encode(), np.uint8)}

    @classmethod
    def saved(cls, arrays: Arrays) -> Self:
        return cls.model_validate_json(arrays["model"].tobytes())


def encoded(encodings: Sequence[Encoding], rows: Sequence[Values]) -> np.ndarray:
    """Rows x terms, the first of which is always 1."""
    return np.hstack([np.ones((len(rows), 1)), *(each([row[each.name] for row in rows]) for each in encodings)])


def logits_from(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(terms[:, 1:]).all(axis=1, keepdims=True), np.nan, np.nan_to_num(terms) @ weights)


def number(text: str) -> float:
    try:
        return value if math.isfinite(value := float(text)) else math.nan
    except ValueError:
        return math.nan
