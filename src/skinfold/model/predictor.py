"""A bundle in use: pictures in, answers out."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np
import safetensors.numpy
from PIL import Image

from skinfold.decisions.abstention import UNCERTAIN, UNLIKE
from skinfold.decisions.correction import Correction
from skinfold.decisions.ensemble import Ensemble
from skinfold.errors import InputError, nearest
from skinfold.images.decode import Unreadable, decode, to_square
from skinfold.model.bundle import Bundle, MemberFiles
from skinfold.model.graphs import as_input, open_graph
from skinfold.model.heat import heat_of, log_odds, occluded, overlay
from skinfold.model.inputs import Input, Inputs, Item, items_of
from skinfold.options import ImageTableOptions, with_defaults
from skinfold.threads import cores, in_threads

if TYPE_CHECKING:
    import pandas as pd

UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Answer:
    """`possible` is the prediction set, and `reason` says why a status is not ok.

    With a referral rule, `risk` and `refer` are for the classes in `refer_for`.
    """

    path: str
    status: str
    reason: str = ""
    predicted: str | None = None
    probabilities: dict[str, float] = field(default_factory=dict)
    possible: list[str] = field(default_factory=list)
    risk: float | None = None
    refer: bool | None = None
    heat_map: Image.Image | None = None
    refer_for: list[str] = field(default_factory=list)


class Signals(NamedTuple):
    """What the ensemble decides by, as members x images x values; and the members' features, as images x width."""

    logits: np.ndarray
    ood: np.ndarray
    features: np.ndarray


class Model:
    """A study's final model. Threads may share it."""

    def __init__(self, bundle: Bundle) -> None:
        self.folder, self.description = bundle.folder, bundle.describe()
        self.classes, self.card = self.description.classes, self.description.card
        self.referral = self.description.referral
        self.ensemble, members = Ensemble.from_json(self.description.decider), self.description.members
        files = [file for each in members for file in each.files]
        self._graphs = dict(in_threads(lambda file: (file, open_graph(bundle.read(file))), files))
        self._adaptations = [
            (Ensemble.from_json(each.decider), Correction(**safetensors.numpy.load(bundle.read(each.correction))))
            for each in self.description.adaptations
        ]
        self._decoding = threading.Semaphore(cores())  # a large file's pixels take hundreds of megabytes

    def __repr__(self) -> str:
        return f"<Model of {', '.join(self.classes)} in {self.folder}>"

    @property
    def columns(self) -> list[str]:
        referral = ["risk", "refer"] * bool(self.referral.classes) + ["refer_for"] * self.referral.is_partial
        return ["path", "predicted", *(f"p_{name}" for name in self.classes), "status", "reason", *referral]

    def row(self, answer: Answer) -> list[Any]:
        """Under `columns`."""
        refer = None if answer.refer is None else int(answer.refer)
        referral: list[Any] = [answer.risk, refer] * bool(self.referral.classes)
        referral += [" or ".join(answer.refer_for)] * self.referral.is_partial
        probabilities = map(answer.probabilities.get, self.classes)
        return [answer.path, answer.predicted, *probabilities, answer.status, answer.reason, *referral]

    def predict(self, inputs: Inputs, **keywords: Unpack[ImageTableOptions]) -> "pd.DataFrame":
        """A row for each image. `inputs` is one or more files, folders, tables, PIL images or (name, bytes) pairs."""
        import pandas as pd

        table = pd.DataFrame(map(self.row, self.stream(inputs, **keywords)), columns=self.columns)
        return table.astype({f"p_{name}": float for name in self.classes})

    def stream(
        self, inputs: Inputs, heat_maps: bool = False, **keywords: Unpack[ImageTableOptions]
    ) -> Iterator[Answer]:
        """The answers in order, as they come, in constant memory."""
        items = items_of(inputs, with_defaults(ImageTableOptions, keywords))
        return in_threads(lambda item: self._answer(item, heat_maps), items)

    def heat(self, image: Input, of: str | None = None) -> np.ndarray:
        """A square array: how far the log-odds of a class, or else the predicted one, fall as each place is blurred."""
        if of is not None and of not in self.classes:
            raise InputError(f'The model has no class "{of}". {nearest(of, self.classes)}')
        item = next(items_of(image, with_defaults(ImageTableOptions, {})))
        try:
            pixels = self._open(item)[1]
        except Unreadable as cause:
            raise InputError(f"{item.name}: {cause}.") from None
        predicted = self.ensemble.decide(self.run(pixels).logits).predicted[0]
        return self._heat(pixels, predicted if of is None else self.classes.index(of))

    def _answer(self, item: Item, with_heat_map: bool) -> Answer:
        referral, covered = self.ensemble.referral, list(self.referral.classes)
        try:
            picture, pixels = self._open(item)
        except Unreadable as cause:
            return Answer(item.name, UNREADABLE, str(cause), refer=True if referral else None, refer_for=covered)
        found = self.ensemble.outcomes(*self.run(pixels)[:2])
        status, predicted = str(found.statuses[0]), self.classes[found.predicted[0]]
        possible = [name for name, is_in in zip(self.classes, found.sets[0], strict=True) if is_in]
        is_explained = with_heat_map and status != UNLIKE
        return Answer(
            path=item.name,
            status=status,
            reason=_reason(status, predicted, possible),
            predicted=predicted,
            probabilities=dict(zip(self.classes, found.probabilities[0].tolist(), strict=True)),
            possible=possible,
            risk=float(referral.risk(found.probabilities)[0]) if referral else None,
            refer=bool(referral.refers(found.probabilities, found.statuses)[0]) if referral else None,
            refer_for=covered,
            heat_map=overlay(picture, self._heat(pixels, found.predicted[0])) if is_explained else None,
        )

    def _open(self, item: Item) -> tuple[Image.Image, np.ndarray]:
        """A small picture to show, and the model's input."""
        preprocessing = self.description.preprocessing
        with self._decoding:
            picture = decode(item.content(), preprocessing.least_side).image
            return picture.reduce(max(1, max(picture.size) // 512)), to_square(picture, preprocessing.size)

    def run(self, pixels: np.ndarray, plain: bool = False) -> Signals:
        """With `plain`, from one view."""
        return self.signals([self.features(member, pixels, plain) for member in self.description.members])

    def features(self, member: MemberFiles, pixels: np.ndarray, plain: bool = False) -> np.ndarray:
        """Views x width."""
        image, network = as_input(pixels), self._graphs[member.network]
        (views,) = self._graphs[member.views].run(None, {"image": image}) if member.views and not plain else [image]
        return np.concatenate([network.run(None, {"image": view[None]})[0] for view in views])

    def signals(self, by_member: list[np.ndarray]) -> Signals:
        """From each member's `features` of one image."""
        heads = [self._graphs[member.head] for member in self.description.members]
        outputs = [
            [head.run(None, {"features": view[None]}) for view in views]
            for head, views in zip(heads, by_member, strict=True)
        ]
        logits = np.array([np.mean([view[0] for view in own], axis=0, dtype=float) for own in outputs])
        ood, features = (
            np.array([own[0][1] for own in outputs], float),
            np.concatenate([each[:1] for each in by_member], 1),
        )
        for earlier, correction in self._adaptations:
            logits, ood = correction(earlier.log_probabilities(logits), features)[None], earlier.ood_scores(ood)[None]
        return Signals(logits, ood, features)

    def _heat(self, pixels: np.ndarray, of_class: int) -> np.ndarray:
        logits = list(in_threads(lambda square: self.run(square, plain=True).logits, occluded(pixels)))
        probabilities = self.ensemble.decide(np.concatenate(logits, axis=1)).probabilities
        return heat_of(log_odds(probabilities, of_class), len(pixels))


def load_model(run: str | Path) -> Model:
    """The model of a finished run. `run` is its folder, or its `model/` folder alone."""
    return Model(Bundle.find(run))


def _reason(status: str, predicted: str, possible: list[str]) -> str:
    if status == UNLIKE:
        return "unlike the training images, so the probabilities mean nothing"
    if status == UNCERTAIN and possible:
        return f"could be {' or '.join(dict.fromkeys([predicted] * (len(possible) == 1) + possible))}"
    return "not typical of any class" * (status == UNCERTAIN)
