"""A recipe's members, which callers use together whatever their kinds."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from skinfold.errors import InputError, nearest
from skinfold.files import Arrays, Record, digest
from skinfold.images.store import ImageStore
from skinfold.jobs.executor import Executor
from skinfold.jobs.job import Job
from skinfold.jobs.placement import Placement
from skinfold.members.base import Context, Fits, Member, NotExported, Output, Outputs, Work
from skinfold.progress import Progress
from skinfold.recipe.settings import Recipe
from skinfold.results.fits import SavedFits
from skinfold.results.provenance import Provenance, Weights
from skinfold.splits.training_sets import Split
from skinfold.threads import keep_large_blocks


@dataclass(frozen=True)
class Members:
    """In the recipe's order, which is that of the first axis of every `Output` that they give."""

    context: Context
    each: list[Member]

    def __iter__(self) -> Iterator[Member]:
        return iter(self.each)

    @property
    def by_kind(self) -> dict[type[Member], list[Any]]:
        """The quick kinds first."""
        kinds = sorted(dict.fromkeys(type(member) for member in self), key=lambda kind: not kind.cross_fitted)
        return {kind: [member for member in self if type(member) is kind] for kind in kinds}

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

    def fit(self, splits: list[Split], work: Work) -> dict[str, list[Arrays]]:
        """By the split's name."""
        fits: Fits = {}
        for kind, own in self.by_kind.items():
            fits |= kind.fit_all(own, splits, work)
        return {split.name: [fits[split.name, member.name] for member in self] for split in splits}

    def refit(
        self, fitted: Mapping[str, list[Arrays]], smaller: Mapping[str, list[Split]], work: Work
    ) -> dict[str, np.ndarray]:
        """By the split's name: the test logits of its `smaller` versions, as versions x members x rows x classes."""

        def job(name: str, member: Member) -> Job:
            images, splits = work.images, smaller[name]
            own = {key: each for key, each in fitted[name][self.each.index(member)].items() if not each.ndim}
            record = Record(work.file(name, member.name), digest([member.inputs(each, images) for each in splits]))
            return Job(record, lambda _: {"test": np.stack([member.refit(own, each, images) for each in splits])})

        fits: Fits = {}
        for kind, own in self.by_kind.items():
            jobs = {(name, member.name): job(name, member) for name in smaller for member in own}
            fits |= kind.run(own, jobs, work)
        return {name: np.stack([fits[name, member.name]["test"] for member in self], axis=1) for name in smaller}

    def predict(self, saved: SavedFits, fits: Mapping[str, bool], work: Work) -> dict[str, Output]:
        """By fit, such as `fold-1`. `fits` says of each whether it needs OOD scores."""
        found: Outputs = {}
        for kind, own in self.by_kind.items():
            found |= kind.predict_all(own, saved, fits, work)
        return {fit: Output.stack([found[fit, member.name] for member in self]) for fit in fits}

    def provenance(self) -> Provenance:
        backbones = [each.backbone for each in self if each.backbone]
        weights = {each.name: Weights(timm=each.tag, sha256=each.sha256) for each in backbones}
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
    context, members = Context(recipe, choose_device(device, recipe.precision), store, download, trained_with), []
    for name in recipe.backbones:
        if (learner := recipe.member(name).learner) not in Member.kinds:
            raise InputError(f'There is no learner "{learner}". {nearest(learner, Member.kinds)}')
        members.append(Member.kinds[learner](name, context))
    return Members(context, members)


def prepare_process(recipe: Recipe) -> None:
    """Before the first thread starts."""
    if recipe.fine_tuned:
        keep_large_blocks()
