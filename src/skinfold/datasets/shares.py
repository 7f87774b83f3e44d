"""The class shares of --shares: how common each class really is at a clinic."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from skinfold.datasets.labels.classes import Positive, find_class
from skinfold.datasets.labels.diagnoses import same_class
from skinfold.datasets.tables.values import as_numbers
from skinfold.errors import InputError


@dataclass(frozen=True)
class Shares:
    """Each entry of `given` is some class numbers, and their share together."""

    given: list[tuple[list[int], float]]

    @classmethod
    def read(cls, given: str | Sequence[str] | Mapping[str, float], classes: list[str], cancers: list[str]) -> Self:
        if isinstance(given, Mapping):
            pairs = [(name, str(share)) for name, share in given.items()]
        else:
            text = given if isinstance(given, str) else ", ".join(given)
            pairs = re.findall(pattern := r"\s*([^=]+?)\s*=\s*(\d*[.,]?\d+ ?%?)\s*(?:[,;]|$)", text)
            if not pairs or re.sub(pattern, "", text).strip():
                raise InputError(
                    f'--shares takes CLASS=SHARE, as in "{classes[-1]}=5%" or "{classes[-1]}=0.05", not "{text}".'
                )
        found = []
        for name, share in pairs:
            is_pooled = Positive([name]).is_any_cancer and cancers and not same_class(name, classes)
            names = cancers if is_pooled else [find_class(name, classes, "--shares")]
            found.append(([classes.index(each) for each in names], float(as_numbers(pd.Series([share]))[0])))
            if not 0 < found[-1][1] < 1:
                raise InputError(
                    f'--shares: "{name}" has {share}. Give a share between 0 and 1, or a percentage with its % sign.'
                )
        named, total = [number for numbers, _ in found for number in numbers], sum(share for _, share in found)
        if len(set(named)) < len(named):
            raise InputError("--shares gives one class two shares. Name each class once.")
        if abs(total - 1) > 0.02 if len(named) == len(classes) else total >= 1:
            raise InputError(
                f"--shares add up to {total:.0%}. With every class they must make 100%, and with fewer, less."
            )
        return cls(found)

    def __call__(self, sample: np.ndarray) -> np.ndarray:
        """Classes that are named together, or not named, keep the proportions that they have in the `sample`."""
        named = [number for numbers, _ in self.given for number in numbers]
        rest = [number for number in range(len(sample)) if number not in named], 1 - sum(each for _, each in self.given)
        shares = np.zeros(len(sample))
        for numbers, share in [*self.given, rest]:
            shares[numbers] = share * sample[numbers] / sample[numbers].sum()
        return shares / shares.sum()
