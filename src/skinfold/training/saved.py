"""A study's saved models, applied to images that no fit has seen: the holdout, or external data."""

from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

from skinfold.errors import InputError
from skinfold.files import digest
from skinfold.images.store import ImageStore, square_view
from skinfold.jobs.executor import Executor
from skinfold.members.base import Images, Work
from skinfold.members.collection import Members, find_members
from skinfold.model.bundle import FOLDER, Bundle, MemberFiles
from skinfold.model.predictor import Model, Seen, Signals
from skinfold.pool import Pool
from skinfold.progress import Progress
from skinfold.recipe.settings import Recipe
from skinfold.results.fits import SavedFits
from skinfold.results.names import EXTERNAL
from skinfold.results.predictions import Tested
from skinfold.results.types import Study
from skinfold.splits.cohort import Cohort


def members_of_run(study: Study, recipe: Recipe, device: str, store: ImageStore) -> tuple[Members | None, str]:
    """A finished run's members, or else why today's libraries and weights cannot give them."""
    from skinfold.members.device import choose_device  # torch is slow to import

    fastest = choose_device(device, recipe.precision).precision  # a mistyped device is the user's to fix
    if fastest == study.provenance["hardware"]["precision"]:  # its heads were trained on such features
        recipe = recipe.model_copy(update={"precision": fastest})
    bundle, saved, final = Bundle(study.folder / FOLDER), SavedFits(study.folder), study.provenance["final_model"]
    graphs = {each.name: bundle.read(each.network) for each in bundle.intact_members() or ()}
    try:
        members = find_members(recipe, device, store, trained_with=study.provenance["weights"])
        changed = dict.fromkeys(
            member.name
            for part, member in members.parts(study.spec).items()
            if not member.is_intact(saved.member(part.fit(final), member.name), graphs.get(part.name))
        )
    except InputError as cause:
        return None, str(cause)
    timm = study.provenance["versions"]["timm"]
    if changed:
        names = " and ".join(changed)
        return None, f"The installed timm builds {names} differently from timm {timm}, which trained this run."
    for part, member in members.parts(study.spec).items():
        if part.name in graphs and timm == version("timm"):  # by which its features are cached
            member.reuse(graphs[part.name])
    return members, ""


@dataclass(frozen=True)
class SavedModels:
    """The `final` fit of the study in `run`, and those of its `folds`."""

    run: Path
    members: Members
    classes: list[str]
    final: str
    folds: int

    def apply(self, cohort: Cohort, images: pd.DataFrame, split: str, folder: Path, executor: Executor) -> Tested:
        """`images` has a row for each case. Results are kept under `folder`, so that this can resume."""
        saved, names = SavedFits(self.run), [part.name for part in self.members.parts(cohort.spec)]
        folds = [f"fold-{number}" for number in range(1, self.folds + 1)]
        wanted = dict.fromkeys(folds, False) | {self.final: True}
        given = Images.of(cohort.photographs(images), self.classes, cohort.spec)
        tested = {
            fit: Tested(split, images, self.classes, names, saved.ensemble(fit), each.logits, each.ood)
            for fit, each in self.members.predict(saved, wanted, Work(given, folder, executor)).items()
        }
        return replace(tested[self.final], by_fold=[tested[fit] for fit in folds])


def apply_graphs(
    model: Model, cases: pd.DataFrame, photographs: pd.DataFrame, store: ImageStore, progress: Progress
) -> tuple[Tested, np.ndarray]:
    """A model folder on external cases, without torch; and their features, which are cached for the next command."""
    view = square_view(model.description.preprocessing.size)
    images = Images.of(photographs, model.classes, model.spec)

    def features(member: MemberFiles, key: str) -> np.ndarray:
        kind = f"graph-{digest(member.network.sha256, member.views and member.views.sha256)[:16]}"
        if not (entry := store.cache.get(kind, key)):
            store.cache.put(kind, key, entry := {"features": model.features(member, store.get(view, key)["rgb"])})
        return entry["features"]

    def signals(rows: np.ndarray) -> Signals:
        def seen(row: int) -> Seen:
            kind, values = ("", {}) if model.spec.is_one_image else (images.kinds[row], images.inputs[row])
            return model.seen(kind, values, lambda member: features(member, images.keys[row]))

        return model.signals([seen(row) for row in rows])

    by_case = np.split(np.arange(len(images.keys)), np.flatnonzero(np.diff(images.cases)) + 1)
    found = list(Pool(progress).map("Applying the model", signals, by_case))
    logits, ood, rows = (np.concatenate(each, axis=-2) for each in zip(*found, strict=True))
    names = [] if model.description.adaptations else model.description.member_names
    return Tested(EXTERNAL, cases, model.classes, names, model.ensemble, logits, ood), rows
