"""A bundle in use: pictures in, answers out."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np
import safetensors.numpy
from PIL import Image

from skinfold.decisions.abstention import UNCERTAIN, UNLIKE
from skinfold.decisions.cases import CaseSpec
from skinfold.decisions.correction import Correction
from skinfold.decisions.ensemble import Ensemble
from skinfold.errors import InputError, nearest
from skinfold.images.decode import Unreadable, decode, to_square
from skinfold.model.bundle import Bundle, MemberFiles, distinct_networks
from skinfold.model.columns import Values
from skinfold.model.graphs import as_input, open_graph
from skinfold.model.heat import heat_of, log_odds, occluded, overlay
from skinfold.model.inputs import Case, Input, Inputs, Item, cases_of
from skinfold.options import ImageTableOptions, PredictOptions, with_defaults
from skinfold.threads import cores, in_threads

if TYPE_CHECKING:
    import pandas as pd

UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Answer:
    """`possible` is the prediction set, and `reason` says why a status is not ok.

    With a referral rule, `risk` and `refer` are for the classes in `refer_for`. `path` is that of the case's
    first photograph, `note` says what the answer had to do without, and `ids` are from the case's table.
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
    photographs: int = 1
    note: str = ""
    ids: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Embeddings:
    """`embeddings` has a row for each of `paths`, and `widths` each network's share of the columns, in order.

    `unreadable` says why each other file has no row.
    """

    paths: list[str]
    embeddings: np.ndarray
    widths: dict[str, int]
    unreadable: dict[str, str]


class Seen(NamedTuple):
    """One photograph: its clinical columns, and its features (views x width) for each member that sees it."""

    values: Values
    features: dict[str, np.ndarray]


class Signals(NamedTuple):
    """What the ensemble decides by, as members x cases x values; and the members' features, as cases x width."""

    logits: np.ndarray
    ood: np.ndarray
    features: np.ndarray


class _Opened(NamedTuple):
    item: Item
    picture: Image.Image
    pixels: np.ndarray


class Model:
    """A study's final model. Threads may share it."""

    def __init__(self, bundle: Bundle) -> None:
        self.folder, self.description = bundle.folder, bundle.describe()
        self.classes, self.card = self.description.classes, self.description.card
        self.referral, self.spec = self.description.referral, self.description.cases
        self.ensemble, members = Ensemble.from_json(self.description.decider), self.description.members
        files = dict.fromkeys(file for each in members for file in each.files)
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
        return [
            "path",
            "predicted",
            *(f"p_{name}" for name in self.classes),
            "status",
            "reason",
            *referral,
            *self._more,
        ]

    @property
    def _more(self) -> list[str]:
        return ["photographs"] * (self.spec.unit != "image") + ["note"] * (not self.spec.is_one_image)

    def id_heading(self, name: str) -> str:
        """A table's own column must not pass for one of `columns`."""
        return f"{name} (table)" if name.lower() in (*self.columns, "heat_map") else name

    def row(self, answer: Answer) -> list[Any]:
        """Under `columns`."""
        refer = None if answer.refer is None else int(answer.refer)
        referral: list[Any] = [answer.risk, refer] * bool(self.referral.classes)
        referral += [" or ".join(answer.refer_for)] * self.referral.is_partial
        probabilities = map(answer.probabilities.get, self.classes)
        more = (getattr(answer, name) for name in self._more)
        return [answer.path, answer.predicted, *probabilities, answer.status, answer.reason, *referral, *more]

    def predict(self, inputs: Inputs, **keywords: Unpack[PredictOptions]) -> "pd.DataFrame":
        """A row for each case. `inputs` is one or more files, folders, tables, PIL images, (name, bytes) or `Case`s."""
        import pandas as pd

        answers = list(self.stream(inputs, **keywords))
        table = pd.DataFrame(map(self.row, answers), columns=self.columns)
        ids = pd.DataFrame([each.ids for each in answers], table.index, dtype=str).rename(columns=self.id_heading)
        return table.astype({f"p_{name}": float for name in self.classes}).join(ids)

    def stream(self, inputs: Inputs, heat_maps: bool = False, **keywords: Unpack[PredictOptions]) -> Iterator[Answer]:
        """The answers in order, as they come, in constant memory."""
        return self.answers(self.cases(inputs, **keywords), heat_maps)

    def cases(self, inputs: Inputs, **keywords: Unpack[PredictOptions]) -> Iterator[list[Item]]:
        return cases_of(inputs, with_defaults(PredictOptions, keywords), self.spec)

    def answers(self, cases: Iterable[list[Item]], heat_maps: bool = False) -> Iterator[Answer]:
        return in_threads(lambda items: self._answer(items, heat_maps), cases)

    def heat(self, image: Input | Case, of: str | None = None) -> np.ndarray:
        """A square array: how far the log-odds of a class, or else the predicted one, fall as each place is blurred.

        Of a case, it is the first photograph that is blurred.
        """
        if of is not None and of not in self.classes:
            raise InputError(f'The model has no class "{of}". {nearest(of, self.classes)}')
        opened, causes = self._open_all(next(self.cases(image)))
        for name, cause in causes.items():
            raise InputError(f"{name}: {cause}.")
        seen = [self._look(item, pixels) for item, _, pixels in opened]
        predicted = self.ensemble.decide(self.signals(seen).logits).predicted[0]
        return self._heat(opened[0], seen, predicted if of is None else self.classes.index(of))

    def embed(self, inputs: Inputs, **keywords: Unpack[ImageTableOptions]) -> Embeddings:
        """The features of each image as it is, from each of the model's networks in turn."""
        networks = distinct_networks(self.description.members)
        cases = cases_of(
            inputs, with_defaults(PredictOptions, {}) | with_defaults(ImageTableOptions, keywords), CaseSpec()
        )

        def of(item: Item) -> tuple[str, np.ndarray | str]:
            try:
                pixels = self._open(item)[1]
            except Unreadable as cause:
                return item.name, str(cause)
            return item.name, np.concatenate([self.features(each, pixels, plain=True)[0] for each in networks])

        found = list(in_threads(of, (item for (item,) in cases)))
        read = [(name, row) for name, row in found if not isinstance(row, str)]
        widths = {each.name: self._graphs[each.head].get_inputs()[0].shape[1] for each in networks}
        rows = np.array([row for _, row in read], np.float32).reshape(len(read), sum(widths.values()))
        return Embeddings(
            [name for name, _ in read], rows, widths, {n: why for n, why in found if isinstance(why, str)}
        )

    def _answer(self, items: list[Item], with_heat_map: bool) -> Answer:
        referral, (opened, causes) = self.ensemble.referral, self._open_all(items)
        ids = {name: next((each.ids[name] for each in items if each.ids[name]), "") for name in items[0].ids}
        own: dict[str, Any] = {"refer_for": list(self.referral.classes), "ids": ids, "photographs": len(opened)}
        if not opened:
            return Answer(items[0].name, UNREADABLE, causes[items[0].name], refer=True if referral else None, **own)
        seen = [self._look(item, pixels) for item, _, pixels in opened]
        found = self.ensemble.outcomes(*self.signals(seen)[:2])
        status, predicted = str(found.statuses[0]), self.classes[found.predicted[0]]
        possible = [name for name, is_in in zip(self.classes, found.sets[0], strict=True) if is_in]
        is_explained = with_heat_map and status != UNLIKE
        is_unseen = bool(causes) and self.spec.unit == "patient"  # the lost photograph may be of another lesion
        return Answer(
            path=opened[0].item.name,
            status=status,
            reason=_reason(status, predicted, possible),
            predicted=predicted,
            probabilities=dict(zip(self.classes, found.probabilities[0].tolist(), strict=True)),
            possible=possible,
            risk=float(referral.risk(found.probabilities)[0]) if referral else None,
            refer=is_unseen or bool(referral.refers(found.probabilities, found.statuses)[0]) if referral else None,
            heat_map=overlay(opened[0].picture, self._heat(opened[0], seen, found.predicted[0]))
            if is_explained
            else None,
            note=self._note([each.item for each in opened], causes),
            **own,
        )

    def _note(self, items: list[Item], causes: dict[str, str]) -> str:
        lacking = [f"{Path(name).name}: {cause}" for name, cause in causes.items()]
        lacking += [f'no "{kind}" photograph' for kind in self.spec.kinds if all(each.kind != kind for each in items)]
        if columns := self.description.columns:
            lacking += [text for each in items for text in columns.unused(each.values)]
        return "; ".join(dict.fromkeys(lacking))

    def _open_all(self, items: list[Item]) -> tuple[list[_Opened], dict[str, str]]:
        """Those that can be read, and by name why the others cannot."""
        opened, causes = [], {}
        for item in items:
            try:
                opened.append(_Opened(item, *self._open(item)))
            except Unreadable as cause:
                causes[item.name] = str(cause)
        return opened, causes

    def _open(self, item: Item) -> tuple[Image.Image, np.ndarray]:
        """A small picture to show, and the model's input."""
        preprocessing = self.description.preprocessing
        with self._decoding:
            picture = decode(item.content(), preprocessing.least_side).image
            return picture.reduce(max(1, max(picture.size) // 512)), to_square(picture, preprocessing.size)

    def _look(self, item: Item, pixels: np.ndarray, plain: bool = False) -> Seen:
        """With `plain`, from one view."""
        return self.seen(item.kind, item.values, lambda member: self.features(member, pixels, plain))

    def seen(self, kind: str, values: Values, features: Callable[[MemberFiles], np.ndarray]) -> Seen:
        return Seen(values, {each.name: features(each) for each in self.description.members if each.kind == kind})

    def features(self, member: MemberFiles, pixels: np.ndarray, plain: bool = False) -> np.ndarray:
        """Views x width."""
        image, network = as_input(pixels), self._graphs[member.network]
        (views,) = self._graphs[member.views].run(None, {"image": image}) if member.views and not plain else [image]
        return np.concatenate([network.run(None, {"image": view[None]})[0] for view in views])

    def signals(self, photographs: list[Seen]) -> Signals:
        """Of one case. What it has no photograph for is NaN."""
        by_member, ood, rows = [], [], []
        for member in self.description.members:
            head = self._graphs[member.head]
            own = [each.features[member.name] for each in photographs if member.name in each.features]
            outputs = [[head.run(None, {"features": view[None]}) for view in views] for views in own]
            by_member.append([np.mean([view[0][0] for view in views], axis=0, dtype=float) for views in outputs])
            ood.append(np.max([views[0][1] for views in outputs], axis=0) if own else np.full((1, 2), np.nan))
            absent = np.full(head.get_inputs()[0].shape[1], np.nan, np.float32)
            rows.append(np.mean([views[0] for views in own], axis=0) if own else absent)
        if columns := self.description.columns:
            by_member.append(list(columns.logits([each.values for each in photographs])))
            ood.append(np.full((1, 2), np.nan))
        logits = np.array([self._pooled(np.reshape(each, (-1, self._width))) for each in by_member])
        scores, features = np.array(ood, float), np.concatenate(rows)[None]
        for earlier, correction in self._adaptations:
            logits = correction(earlier.log_probabilities(logits), features)[None]
            scores = earlier.ood_scores(scores)[None]
        return Signals(logits, scores, features)

    @property
    def _width(self) -> int:
        """The number of classes that the members know. Adapting may have added more."""
        return len((self._adaptations[0][0] if self._adaptations else self.ensemble).readout.class_weights)

    def _pooled(self, logits: np.ndarray) -> np.ndarray:
        return self.spec.pooled(logits, np.zeros(len(logits), int), 1, self.classes[: self._width])

    def _heat(self, first: _Opened, seen: list[Seen], of_class: int) -> np.ndarray:
        def logits(square: np.ndarray) -> np.ndarray:
            return self.signals([self._look(first.item, square, plain=True), *seen[1:]]).logits

        found = np.concatenate(list(in_threads(logits, occluded(first.pixels))), axis=1)
        return heat_of(log_odds(self.ensemble.decide(found).probabilities, of_class), len(first.pixels))


def load_model(run: str | Path) -> Model:
    """The model of a finished run. `run` is its folder, or its `model/` folder alone."""
    return Model(Bundle.find(run))


def _reason(status: str, predicted: str, possible: list[str]) -> str:
    if status == UNLIKE:
        return "unlike the training images, so the probabilities mean nothing"
    if status == UNCERTAIN and possible:
        return f"could be {' or '.join(dict.fromkeys([predicted] * (len(possible) == 1) + possible))}"
    return "not typical of any class" * (status == UNCERTAIN)
