"""The folder `models/`: for each fit, such as `fold-1`, its members, its ensemble and its held-out predictions."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skinfold.decisions.ensemble import Ensemble
from skinfold.errors import InputError
from skinfold.files import Arrays, file_stem, read_arrays, write_arrays, write_json


@dataclass(frozen=True)
class HeldOut:
    """The ensemble's probabilities for rows of its training set that its members did not train on."""

    probabilities: np.ndarray
    labels: np.ndarray
    groups: np.ndarray


@dataclass(frozen=True)
class SavedFits:
    run: Path

    def member(self, fit: str, name: str) -> Arrays:
        return self._arrays(self._path(fit, f"{file_stem(name)}.safetensors"))

    def ensemble(self, fit: str) -> Ensemble:
        path = self._path(fit, "ensemble.json")
        try:
            return Ensemble.from_json(json.loads(path.read_bytes()))
        except (FileNotFoundError, ValueError, KeyError):
            raise _damaged(path) from None

    def save_ensemble(self, fit: str, ensemble: Ensemble, classes: list[str], backbones: list[str]) -> None:
        write_json(self._path(fit, "ensemble.json"), {"classes": classes, "backbones": backbones, **ensemble.to_json()})

    def held_out(self, fit: str) -> HeldOut:
        return HeldOut(**self._arrays(self._path(fit, "ensemble.safetensors")))

    def save_held_out(self, fit: str, held_out: HeldOut) -> None:
        write_arrays(self._path(fit, "ensemble.safetensors"), vars(held_out))

    def _path(self, fit: str, file: str) -> Path:
        return self.run / "models" / fit / file

    def _arrays(self, path: Path) -> Arrays:
        if arrays := read_arrays(path):
            return arrays
        raise _damaged(path)


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is missing or damaged. Restore it, or repeat the study's own command to make it again.")
