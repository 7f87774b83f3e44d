"""The folder `model/`: ONNX graphs, and a description that holds their hashes and its own."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError

from skinfold.decisions.cases import COLUMNS, CaseSpec
from skinfold.decisions.referral import Scope
from skinfold.errors import InputError
from skinfold.files import MARKER, absolute, digest, write_atomic, write_json
from skinfold.model.columns import ColumnModel
from skinfold.settings import Table

FORMAT = 2
FOLDER, DESCRIPTION, CARD = "model", "model.json", "MODEL_CARD.md"


class File(Table):
    name: str = Field(pattern=r"^\w[\w.-]*$")
    sha256: str


class MemberFiles(Table):
    """Its logits are the mean over what `views` makes of an image, and its OOD scores are the first view's."""

    name: str
    kind: str = ""  # of the photographs that it sees
    network: File
    head: File
    views: File | None

    @property
    def files(self) -> list[File]:
        return [self.network, self.head, *filter(None, [self.views])]


class Preprocessing(Table):
    size: int
    least_side: int
    steps: str = (
        "Decode, a JPEG at 1/2, 1/4 or 1/8 size while both sides keep least_side pixels. Turn upright and convert to "
        "sRGB. Resize the whole frame to size x size, bicubic. Give 1 x 3 x size x size float32 values from 0 to 255."
    )


class Card(Table):
    title: str
    cautions: list[str]
    sections: dict[str, list[str]]


class AdaptationStep(Table):
    """One `skinfold adapt`: the ensemble that it started from, and its correction to that one's log-probabilities."""

    decider: dict[str, Any]
    correction: File


class Home(Table):
    """How the model did where it was made. By class, it has the `shares` of the images and the `sensitivities`.

    `population` has, for each clinical column, the share of each value that many patients have.
    """

    images: int
    metrics: dict[str, float]
    shares: dict[str, float]
    sensitivities: dict[str, float]
    population: dict[str, dict[str, float]]


class Description(Table):
    """`decider` takes the members' logits or, if there are `adaptations`, the last one's."""

    format: int = FORMAT
    skinfold: str
    classes: list[str]
    preprocessing: Preprocessing
    members: list[MemberFiles]
    decider: dict[str, Any]
    referral: Scope
    card: Card
    adaptations: list[AdaptationStep] = Field(default_factory=list)
    home: Home | None = None
    settings: dict[str, Any] = Field(default_factory=dict)  # the recipe keys that `validate` and `adapt` follow
    cases: CaseSpec = Field(default_factory=CaseSpec)
    columns: ColumnModel | None = None  # the last member
    label_headings: list[str] = Field(default_factory=list)  # of the study's table, if it had a column for each class

    @property
    def member_names(self) -> list[str]:
        return [each.name for each in self.members] + [COLUMNS] * bool(self.columns)


@dataclass(frozen=True)
class Bundle:
    folder: Path

    @classmethod
    def find(cls, given: str | Path) -> Self:
        """From a run's folder, or the bundle's own."""
        path = absolute(given)
        for folder in (path, path / FOLDER, *[path.parent] * (path.name == DESCRIPTION)):
            if (folder / DESCRIPTION).is_file():
                return cls(folder)
        if (path / MARKER).exists():
            raise InputError(
                f"{path} has no model. Only a finished `skinfold run` writes one: repeat that command to resume it, "
                "or see its report for why there is none."
            )
        raise InputError(f"There is no model at {path}. Give the folder of a finished run, or its model/ folder.")

    def describe(self) -> Description:
        try:
            saved = json.loads((self.folder / DESCRIPTION).read_bytes())
            if saved["format"] > FORMAT:
                raise InputError(f"The model in {self.folder} was written by a newer skinfold. Upgrade to use it.")
            if saved.pop("checksum") == digest(saved):
                return Description.model_validate(_with_scope(saved) if saved["format"] == 1 else saved)
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, ValidationError):
            pass
        raise self._damaged(DESCRIPTION)

    def intact_members(self) -> list[MemberFiles] | None:
        """None if any file is missing or damaged."""
        try:
            members = self.describe().members
            for file in (file for member in members for file in member.files):
                self.read(file)
        except (InputError, FileNotFoundError):
            return None
        return members

    def read(self, file: File) -> bytes:
        path = self.folder / file.name
        if path.is_file() and hashlib.sha256(content := path.read_bytes()).hexdigest() == file.sha256:
            return content
        raise self._damaged(file.name)

    def add(self, name: str, graph: bytes) -> File:
        self.folder.mkdir(exist_ok=True)
        write_atomic(self.folder / name, graph)
        return File(name=name, sha256=hashlib.sha256(graph).hexdigest())

    def finish(self, description: Description) -> None:
        """Last, because a folder that has a description counts as a model."""
        saved = description.model_dump()
        write_json(self.folder / DESCRIPTION, saved | {"checksum": digest(saved)})

    def _damaged(self, name: str) -> InputError:
        return InputError(
            f"{self.folder / name} is missing, damaged or edited. Copy the whole model folder again, or repeat the "
            "study's own command to make it again."
        )


def _with_scope(saved: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had only the numbers of the classes to refer."""
    covered = (saved["decider"]["referral"] or {}).get("classes", [])
    return saved | {"referral": Scope(classes=[saved["classes"][number] for number in covered])}


def distinct_networks(members: list[MemberFiles]) -> list[MemberFiles]:
    """Kinds of photograph may share one."""
    networks = [each.network.sha256 for each in members]
    return [each for number, each in enumerate(members) if each.network.sha256 not in networks[:number]]
