"""A recipe's members, which callers use together whatever their kinds."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from skinfold.decisions.cases import COLUMNS, CaseSpec, Part
from skinfold.errors import InputError, nearest
from skinfold.files import Arrays, Record, digest
from skinfold.images.store import ImageStore
from skinfold.jobs.executor import Executor
from skinfold.jobs.job import Job, Tell
from skinfold.jobs.placement import Placement
from skinfold.members.base import Context, Duration, Fits, Images, Member, NotExported, Output, Outputs, Work
from skinfold.members.columns import ColumnsMember
from skinfold.members.pooling import Pooling
from skinfold.progress import Progress
from skinfold.recipe.settings import Recipe
from skinfold.results.fits import SavedFits
from skinfold.results.provenance import Provenance, Weights
from skinfold.splits.training_sets import Split, TrainingSet
from skinfold.threads import keep_large_blocks


@dataclass(frozen=True)
class Members:
    """Their rows are cases. The first axis of every `Output` that they give follows their `parts`."""

    context: Context
    each: list[Member]

    def __iter__(self) -> Iterator[Member]:
        return iter(self.each)

    def parts(self, spec: CaseSpec) -> dict[Part, Member]:
        named = {member.name: member for member in self}
        return {part: named[part.member] for part in spec.parts(self.context.recipe.backbones)}

    def _by_learner(self, images: Images) -> Iterator[tuple[type[Member], list[Any], list[Pooling]]]:
        """The quick ones first, each with its members and the kinds of photograph that they see."""
        parts = self.parts(images.spec)
        for learner in sorted(
            dict.fromkeys(type(each) for each in parts.values()), key=lambda each: not each.cross_fitted
        ):
            own = [member for member in self if type(member) is learner]
            yield learner, own, [Pooling(images, part) for part, member in parts.items() if member is own[0]]

    def can_train(self, training: TrainingSet, images: Images) -> bool:
        """Whether it has enough of every kind of photograph."""
        return all(Pooling(images, part).can_train(training) for part in self.parts(images.spec))

    @property
    def are_cross_fitted(self) -> bool:
        return all(member.cross_fitted for member in self)

    @property
    def notes(self) -> list[str]:
        return [*self.context.device.notes, *(note for member in self for note in member.notes)]

    def check(self) -> list[str]:
        """Try each before any training. Returns what the user should be warned of."""
        warnings = []
        for member in self:
            try:
                member.check()
            except NotExported as cause:
                warnings.append(
                    f"{member.name} does not export to ONNX ({cause}). The study is not affected, but if the final "
                    "ensemble uses it there will be no model/ to predict with. Choose another --backbone to have one."
                )
        return self.notes + warnings

    def executor(
        self, placement: Placement, out: Path, progress: Progress, *read: Path
    ) -> AbstractContextManager[Executor]:
        files = [*read, *(each.backbone.file for each in self if each.backbone and each.backbone.file)]
        return placement.open(self.context.device.torch.type, [out, self.context.store.cache.create()], files, progress)

    def durations(self, splits: list[Split], images: Images, holdout: list[str], progress: Progress) -> list[Duration]:
        return [
            learner.duration(own, [kind.split(each) for each in splits for kind in kinds], images, holdout, progress)
            for learner, own, kinds in self._by_learner(images)
        ]

    def fit(self, splits: list[Split], work: Work) -> dict[str, list[Arrays]]:
        """By the split's name."""
        fits: Fits = {}
        for learner, own, kinds in self._by_learner(work.images):
            fits |= learner.fit_all(own, [kind.split(each) for each in splits for kind in kinds], work)
        poolings = {part: Pooling(work.images, part) for part in self.parts(work.images.spec)}
        return {
            split.name: [each.fitted(fits[part.fit(split.name), part.member], split) for part, each in poolings.items()]
            for split in splits
        }

    def refit(
        self, fitted: Mapping[str, list[Arrays]], smaller: Mapping[str, list[Split]], work: Work
    ) -> dict[str, np.ndarray]:
        """By the split's name: the test logits of its `smaller` versions, as versions x parts x rows x classes."""
        images, parts = work.images, self.parts(work.images.spec)

        def job(name: str, part: Part) -> Job:
            member, pooling, test = parts[part], Pooling(images, part), smaller[name][0].test
            splits = [pooling.split(each) for each in smaller[name]]
            own = {key: each for key, each in fitted[name][[*parts].index(part)].items() if not each.ndim}

            def refit(tell: Tell) -> Arrays:
                outputs = (pooling.output(Output(member.refit(own, each, images)), test) for each in splits)
                return {"test": np.stack([each.logits for each in outputs])}

            inputs = digest([member.inputs(each, images) for each in splits])
            return Job(Record(work.file(part.fit(name), part.member), inputs), refit)

        fits: Fits = {}
        for learner, own, _ in self._by_learner(images):
            jobs = {(name, part.name): job(name, part) for name in smaller for part in parts if parts[part] in own}
            fits |= learner.run(own, jobs, work)
        return {name: np.stack([fits[name, part.name]["test"] for part in parts], axis=1) for name in smaller}

    def predict(self, saved: SavedFits, fits: Mapping[str, bool], work: Work) -> dict[str, Output]:
        """By fit, such as `fold-1`. `fits` says of each whether it needs OOD scores."""
        images, found = work.images, Outputs()
        for learner, own, kinds in self._by_learner(images):
            for kind in (kind for kind in kinds if kind.seen.keys):
                wanted = {kind.part.fit(fit): with_ood for fit, with_ood in fits.items()}
                found |= learner.predict_all(own, saved, wanted, replace(work, images=kind.seen))

        def output(fit: str, part: Part) -> Output:
            none = Output(np.empty((0, len(images.classes))), np.empty((0, 2)) if fits[fit] else None)
            return Pooling(images, part).output(found.get((part.fit(fit), part.member), none), np.unique(images.cases))

        return {fit: Output.stack([output(fit, part) for part in self.parts(images.spec)]) for fit in fits}

    def provenance(self) -> Provenance:
        backbones = [each.backbone for each in self if each.backbone]
        weights = {each.name: each.record for each in backbones}
        found: Any = {"weights": weights, "fine_tuned": {}, "frozen_views": {}, "notes": self.notes}
        for key, own in (item for member in self for item in member.provenance().items()):
            found[key] = found.get(key, {}) | own
        return found


def find_members(
    recipe: Recipe,
    device: str,
    store: ImageStore,
    download: bool = True,
    trained_with: Mapping[str, Weights] | None = None,
) -> Members:
    """This imports torch, which takes seconds."""
    from skinfold.members.device import choose_device

    for package in ("frozen", "finetune"):
        import_module(f"skinfold.members.{package}.member")
    chosen = choose_device(device, recipe.precision)
    if recipe.precision == "auto" and not (recipe.fine_tuned and chosen.is_cuda):
        chosen = replace(chosen, precision="fp32")  # as the model folder is, so that what ships is what was tested
    context, members = Context(recipe, chosen, store, download, trained_with), []
    for name in recipe.backbones:
        if (learner := recipe.member(name).learner) not in Member.kinds:
            raise InputError(f'There is no learner "{learner}". {nearest(learner, Member.kinds)}')
        members.append(Member.kinds[learner](name, context))
    return Members(context, members + [ColumnsMember(COLUMNS, context)] * bool(recipe.inputs))


def prepare_process(recipe: Recipe) -> None:
    """Before the first thread starts."""
    if recipe.fine_tuned:
        keep_large_blocks()
