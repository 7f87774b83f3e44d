"""The dry run: what was found, what will run, and about how long it will take here."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import pandas as pd

from skinfold.commands.overview import describe_cohort, suggest_unit
from skinfold.commands.reading import audit_views, follow_earlier, read_for_training, read_reviews
from skinfold.commands.request import resolve
from skinfold.datasets.scan import scan_manifest
from skinfold.errors import counted
from skinfold.evaluation.audit import class_table, image_table, rejected_table
from skinfold.evaluation.referral_scope import referral_scope
from skinfold.images.decode import decode
from skinfold.images.store import ImageStore, View, square_view
from skinfold.leakage.features import FRAME
from skinfold.members.collection import find_members, prepare_process
from skinfold.options import Data, RunOptions
from skinfold.pool import Pool
from skinfold.recipe.settings import Recipe
from skinfold.results import folder
from skinfold.splits.checks import check_trainable
from skinfold.splits.cohort import form_cohort
from skinfold.threads import in_threads
from skinfold.training.cross_validation import plan_training

_SAMPLE = 24
_REPORT_SECONDS = (20.0, 0.003)  # fixed, and for each image


@dataclass(frozen=True)
class Plan:
    """Groups here come from ids, file names and identical pixels; the content audit may merge more."""

    images: pd.DataFrame
    rejected: pd.DataFrame
    classes: pd.DataFrame
    seconds: dict[str, float]


def plan(data: Data, out: str | Path | None = None, **keywords: Unpack[RunOptions]) -> Plan:
    """Check what `run` would do, and time a little of each stage. Downloads no weights, and writes nothing to `out`."""
    request = resolve(data, out, keywords).with_own_size().as_begun()
    recipe, progress, say = request.recipe, request.progress, request.progress.say
    prepare_process(recipe)
    if request.folder:
        folder.check_folder(request.folder, "run", request.settings)
    manifest = read_for_training(request)
    members = find_members(recipe, request.placement.device, request.store, download=False)
    scan_manifest(manifest, request.store, [], Pool(progress))
    earlier = follow_earlier(request.folder, manifest) if request.folder else None
    cohort = form_cohort(manifest, None, read_reviews(request), recipe, earlier)
    say(
        "\n".join(
            describe_cohort(cohort)
            + suggest_unit(cohort)
            + referral_scope(cohort.images, cohort.classes, recipe).sentences
        )
    )
    check_trainable(cohort, recipe := request.with_folds(cohort.folds).recipe)

    splits, images = plan_training(cohort, recipe, members)
    seconds, holdout = _seconds_to_examine(cohort.originals, recipe, request.store), cohort.photographs(cohort.holdout)
    durations = members.durations(splits, images, holdout["key"].tolist(), progress)
    seconds |= {stage: taken for each in durations for stage, taken in each.seconds.items()}
    seconds["metrics and report"] = _REPORT_SECONDS[0] + _REPORT_SECONDS[1] * len(cohort.originals)

    for note in [
        "The content audit has not run yet, and may merge some of these groups."
    ] * recipe.audit.content + members.check():
        say(note)
    device = members.context.device
    what = "".join(each.plan for each in durations)
    what = what or f" and a final model, with {counted(len(recipe.backbones), 'backbone')}"
    say(f"\nWould run {recipe.folds} folds{what}, on {device.hardware} in {device.precision}:")
    width = max(map(len, seconds))
    say("\n".join(f"  {stage:<{width}}  {_duration(taken):>8}" for stage, taken in seconds.items()))
    total, saving = sum(seconds.values()), sum(each.saving for each in durations)
    sooner = f" Early stopping can shorten that, to {_duration(total - saving)} at best." * bool(saving)
    say(f"About {_duration(total)} in all.{sooner}")
    if request.placement.executor == "ray":
        say("That is for this one device. Ray shares the backbones' stages and the heads among its workers.")
    return Plan(image_table(cohort), rejected_table(cohort), class_table(cohort), seconds)


def _seconds_to_examine(originals: pd.DataFrame, recipe: Recipe, store: ImageStore) -> dict[str, float]:
    def uncached(view: View) -> int:
        return len(store.cache.missing(view.name, originals["key"]))

    def seconds_each(*views: View) -> float:
        """The rows are in content order, so the first are a fair sample."""

        def read(path: str) -> None:
            picture = decode(Path(path).read_bytes())
            for view in views:
                view.make(picture)

        start = time.perf_counter()
        done = list(in_threads(read, originals["path"][:_SAMPLE]))
        return (time.perf_counter() - start) / len(done)

    views = [square_view(recipe.image_size), *audit_views(recipe)]
    seconds = {"reading": seconds_each(*views) * max(map(uncached, views))}
    if recipe.audit.content:  # searching and checking take about as long as finding the keypoints
        seconds["content audit"] = max(0.0, seconds_each(FRAME) - seconds_each()) * uncached(FRAME)
    return seconds


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 48 * 3600 else f"{seconds / 86400:.1f} days"
