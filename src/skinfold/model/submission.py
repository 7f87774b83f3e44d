"""The file that an ISIC challenge takes: an id, and for each of its classes a number that calls it from 0.5 up."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from skinfold.datasets.labels.diagnoses import same_class
from skinfold.errors import InputError, counted, quoted
from skinfold.files import escaped, write_atomic
from skinfold.model.inputs import Item
from skinfold.model.predictor import Model

_MILK10K = ["AKIEC", "BCC", "BEN_OTH", "BKL", "DF", "INF", "MAL_OTH", "MEL", "NV", "SCCKA", "VASC"]
# For a model whose own table, like HAM10000's, had one column of labels: ISIC 2018, ISIC 2019 and MILK10k.
_CHALLENGES = (
    ["MEL", "NV", "BCC", "AKIEC", "BKL", "DF", "VASC"],
    ["MEL", "NV", "BCC", "AK", "BKL", "DF", "VASC", "SCC", "UNK"],
    _MILK10K,
)


@dataclass(frozen=True)
class Submission:
    """`places` has each of the model's classes' position among the `headings`."""

    model: Model
    file: Path
    id_heading: str
    ids: list[str]
    headings: list[str]
    places: list[int]

    @classmethod
    def plan(cls, model: Model, cases: list[list[Item]], file: Path) -> Self:
        """Refuses before any image is opened."""
        for headings in (model.description.label_headings, *_CHALLENGES, model.classes):
            found = [same_class(name, headings) for name in model.classes]
            if None not in found and len(set(found)) == len(found):
                break
        if model.spec.unit != "image":
            heading = next(iter(cases[0][0].ids), f"{model.spec.unit}_id")
            ids = [case[0].ids.get(heading, "") for case in cases]
        elif headings == _MILK10K:
            raise InputError("MILK10k takes one answer for each lesion. Train the model with --unit lesion.")
        else:
            heading, ids = "image", [Path(case[0].name).stem for case in cases]
        if "" in ids or len(set(ids)) < len(ids):
            problem = "some have none" if "" in ids else "some are repeated"
            raise InputError(f"--submission needs one id for each {model.spec.unit}, but {problem}. Give their table.")
        if file.exists() and not _is_a_submission(file, [heading, *headings]):
            raise InputError(f"{file} is already there, and is not an earlier submission. Name another --submission.")
        return cls(model, file, heading, ids, list(headings), [headings.index(str(each)) for each in found])

    def write(self, answers: list[dict[str, float]]) -> None:
        """Each class is set against the strongest other, so only the predicted class reaches 0.5."""
        if lost := [name for name, each in zip(self.ids, answers, strict=True) if not each]:
            raise InputError(
                f"No submission was written. For {counted(len(lost), self.model.spec.unit)} ({quoted(lost, 3)}), no "
                "photograph could be read. Check the files, and --images."
            )
        scores = np.array([list(each.values()) for each in answers]) * self.model.ensemble.readout.class_weights
        second, first = np.sort(scores, axis=1)[:, -2:].T[..., None]
        is_called = np.arange(scores.shape[1]) == scores.argmax(axis=1)[:, None]
        shares = scores / (scores + np.where(is_called, second, first))
        numbers, text = np.zeros((len(scores), len(self.headings))), io.StringIO()
        numbers[:, self.places] = np.where(is_called, shares.clip(0.500001, 0.999999), shares.clip(0, 0.499999))
        rows = ([escaped(name), *map("{:.10f}".format, row)] for name, row in zip(self.ids, numbers, strict=True))
        csv.writer(text, lineterminator="\n").writerows([map(escaped, [self.id_heading, *self.headings]), *rows])
        self.file.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(self.file, text.getvalue())


def _is_a_submission(file: Path, header: list[str]) -> bool:
    """A challenge's table of true labels has the same headings, but only zeros and ones."""
    if not file.is_file():
        return False
    with file.open(encoding="utf-8", errors="replace", newline="") as stream:
        rows = list(csv.reader(io.StringIO(stream.read(2**16))))
    return not rows or (len(rows) > 1 and rows[0] == header and any(each.strip("01.") for each in rows[1][1:]))
