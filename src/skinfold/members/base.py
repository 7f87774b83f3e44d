"""The member protocol. To add a kind of model, subclass `Member`; nothing outside this package asks which it has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from skinfold.decisions.cases import CaseSpec
from skinfold.files import Arrays, Record, digest, file_stem
from skinfold.images.store import ImageStore
from skinfold.jobs.executor import Executor
from skinfold.jobs.job import Batch, Job, Portable
from skinfold.progress import Progress
from skinfold.recipe.settings import Recipe
from skinfold.results.fits import SavedFits
from skinfold.results.predictions import group_numbers
from skinfold.results.provenance import Provenance, Weights
from skinfold.splits.training_sets import Split

if TYPE_CHECKING:  # these import torch, which a mistake in the input should not have to wait for
    from skinfold.members.backbones import Backbone
    from skinfold.members.device import Device

Fits = dict[tuple[str, str], Arrays]  # by the names of the split and of the member
Outputs = dict[tuple[str, str], "Output"]  # likewise
Row = dict[str, Any]


class NotExported(Exception):
    """The message is the cause."""


@dataclass(frozen=True)
class Context:
    """What all of a study's members share. `trained_with` has the pretrained weights of a run that is finished."""

    recipe: Recipe
    device: "Device"
    store: ImageStore
    download: bool = True
    trained_with: Mapping[str, Weights] | None = None


@dataclass
class Images(Portable):
    """A member's rows are positions in `keys`, which name images in the store, and then in `augmented`.

    The rest is for `Members`, whose rows are cases. `cases`, `inputs` and `groups` have an entry for each key, and
    `kinds` for each augmented file too. A patient's photographs have `own_labels`: a label and a subclass each.
    """

    keys: list[str]
    classes: list[str]
    augmented: list[str] = field(default_factory=list)
    spec: CaseSpec = field(default_factory=CaseSpec)
    cases: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    kinds: np.ndarray = field(default_factory=lambda: np.empty(0, str))
    inputs: list[dict[str, str]] = field(default_factory=list)
    groups: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    own_labels: np.ndarray | None = None

    @classmethod
    def of(cls, photographs: pd.DataFrame, classes: list[str], spec: CaseSpec) -> Self:
        """From what `Cohort.photographs` gives."""
        keys, cases = photographs["key"].tolist(), photographs["row"].to_numpy()
        if spec.is_one_image:
            return cls(keys, classes, cases=cases)
        kinds, inputs = photographs["kind"].to_numpy(str), photographs["inputs"].tolist()
        return cls(keys, classes, [], spec, cases, kinds, inputs, group_numbers(photographs))

    def shared[Value](self, name: str, make: Callable[[], Value]) -> Value:
        """Something large, such as features, that is made once in each process and freed with these images."""
        if name not in self._made:
            self._made[name] = make()
        return self._made[name]

    @cached_property
    def _made(self) -> dict[str, Any]:
        return {}


@dataclass(frozen=True)
class Work:
    """A batch of jobs on `images`, whose results are kept under `folder` so that it can resume."""

    images: Images
    folder: Path
    executor: Executor
    title: str = ""

    def file(self, fit: str, member: str) -> Path:
        return self.folder / fit / f"{file_stem(member)}.safetensors"


@dataclass(frozen=True)
class Output:
    """Rows x classes of logits, and rows x 2 OOD scores. With test-time augmentation, `plain` is the logits without."""

    logits: np.ndarray
    ood: np.ndarray | None = None
    plain: np.ndarray | None = None

    def arrays(self, name: str) -> Arrays:
        named = {name: self.logits, f"{name}_novelty": self.ood, f"{name}_plain": self.plain}
        return {key: each for key, each in named.items() if each is not None}

    @classmethod
    def read(cls, arrays: Arrays, name: str) -> Self:
        return cls(arrays[name], arrays.get(f"{name}_novelty"), arrays.get(f"{name}_plain"))

    @classmethod
    def stack(cls, outputs: Sequence["Output"]) -> Self:
        """Several members', with the member as the first axis."""
        ood = [each.ood for each in outputs if each.ood is not None]
        plain = np.stack([each.logits if each.plain is None else each.plain for each in outputs])
        has_plain = any(each.plain is not None for each in outputs)
        logits = np.stack([each.logits for each in outputs])
        return cls(logits, np.stack(ood) if ood else None, plain if has_plain else None)


@dataclass(frozen=True)
class Graphs:
    """In ONNX: from an image to features, from those to logits and OOD scores, and from an image to any views of it."""

    network: bytes
    head: bytes
    views: bytes | None = None


@dataclass(frozen=True)
class Duration:
    """Seconds by stage, the most that early stopping could save, and any `plan` to describe the study by."""

    seconds: dict[str, float] = field(default_factory=dict)
    saving: float = 0
    plan: str = ""


class Member(Portable, ABC):
    """Anything that gives logits for photographs. A recipe chooses a subclass by its `learner`.

    One that is not `cross_fitted` gets a validation set in each split, and is too slow to fit more than once a fold.
    """

    learner: ClassVar[str]
    cross_fitted: ClassVar[bool] = True
    kinds: ClassVar[dict[str, type["Member"]]] = {}
    backbone: "Backbone | None" = None

    def __init_subclass__(cls) -> None:
        Member.kinds[cls.learner] = cls

    def __init__(self, name: str, context: Context) -> None:
        """Refuse here whatever cannot work. `notes` are for the user and the report."""
        self.name, self.context, self.notes = name, context, list[str]()

    @abstractmethod
    def fit(self, split: Split, images: Images) -> Arrays:
        """The fitted parameters, with an `Output` named "held_out" for `split.held_out` and one named "test"."""

    @abstractmethod
    def predict(self, fitted: Arrays, images: Images, with_ood: bool) -> Output:
        """For images that the fit has not seen."""

    @abstractmethod
    def predict_pixels(self, fitted: Arrays, squares: np.ndarray) -> np.ndarray:
        """The logits of altered pictures (squares x height x width x 3), for heat maps."""

    @abstractmethod
    def export(self, fitted: Arrays) -> Graphs | None:
        """None if it has no network. Raises `NotExported`."""

    # The rest is optional. First, what a member can say of itself:

    def check(self) -> None:
        """A first try, before any slow work. Raises `NotExported` if the fitted member would."""

    def is_intact(self, fitted: Arrays, graph: bytes | None) -> bool:
        """Whether today's libraries still build the network that was fitted, and exported as `graph`."""
        return True

    def reuse(self, graph: bytes) -> None:
        """The intact network's graph, from its run, which saves exporting it again."""

    def embed(self, fitted: Arrays, keys: list[str]) -> np.ndarray | None:
        """Images x the features that its exported network gives, for finding similar cases."""
        return None

    def provenance(self) -> Provenance:
        return {}

    def choices(self, fitted: Arrays, split: Split) -> Row:
        """Its columns of choices.csv."""
        return {}

    def tables(self, fitted: Mapping[str, Arrays], classes: int) -> dict[str, list[Row]]:
        """Its rows of the tables `epochs`, `trials` and `networks`, from each split's fit."""
        return {}

    @classmethod
    def duration(
        cls, members: list[Self], splits: list[Split], images: Images, holdout: list[str], progress: Progress
    ) -> Duration:
        """For the dry run."""
        return Duration()

    # Then, how the members of one kind work together, which is where speed comes from:

    def prepare(self, images: Images, executor: Executor) -> None:
        """Work that all of its fits share, such as computing features."""

    def inputs(self, split: Split, images: Images) -> str:
        """A digest of all that a fit depends on. A saved fit with the same digest is not made again."""
        rows = *vars(split.training).values(), split.held_out.rows, split.test
        return digest(self.learner, images.keys, images.classes, self.context.recipe.seed, *rows)

    def refit(self, fitted: Arrays, split: Split, images: Images) -> np.ndarray:
        """Test logits from a smaller training set, for the learning curve. `fitted` has the whole fit's scalars."""
        return self.fit(split, images)["test"]

    @classmethod
    def running(cls, members: list[Self], images: Images) -> AbstractContextManager[int]:
        """Entered once in each process that runs their jobs. It yields how many may run at once."""
        return nullcontext(1)

    @classmethod
    def run(cls, members: list[Self], jobs: dict[tuple[str, str], Job], work: Work) -> Fits:
        batch, executor = Batch([*jobs.values()]), work.executor
        with executor.progress.timed("features"):
            for member in members if batch.pending else ():
                member.prepare(work.images, executor)
        with executor.progress.timed("heads"):
            results = executor.run(work.title, batch, partial(cls.running, members, work.images), on_device=False)
        return dict(zip(jobs, results, strict=True))

    @classmethod
    def fit_all(cls, members: list[Self], splits: list[Split], work: Work) -> Fits:
        def job(split: Split, member: Member) -> Job:
            record = Record(work.file(split.name, member.name), member.inputs(split, work.images))
            return Job(record, lambda _: member.fit(split, work.images))

        jobs = {(split.name, member.name): job(split, member) for split in splits for member in members}
        return cls.run(members, jobs, work)

    @classmethod
    def predict_all(cls, members: list[Self], saved: SavedFits, fits: Mapping[str, bool], work: Work) -> Outputs:
        """`fits` says of each whether it needs OOD scores."""
        found: Outputs = {}
        for member in members:
            member.prepare(work.images, work.executor)
            for fit, with_ood in fits.items():
                found[fit, member.name] = member.predict(saved.member(fit, member.name), work.images, with_ood)
        return found
