"""The dry run: what was found, what will run, and about how long it will take here."""

import time
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from skinfold.cache import Cache
from skinfold.datasets.scan import scan_manifest
from skinfold.errors import counted
from skinfold.images.decode import decode
from skinfold.images.store import ImageStore, View, square_view
from skinfold.leakage.features import FRAME
from skinfold.progress import Progress
from skinfold.study import findings, folder
from skinfold.study.auditing import audit_views
from skinfold.study.cohort import check_trainable, fingerprint, form_cohort
from skinfold.study.crossvalidation import plan_training
from skinfold.study.frozen import head_workers
from skinfold.study.members import find_members
from skinfold.study.overview import describe_cohort
from skinfold.study.recipe import Recipe
from skinfold.study.request import Data, RunKeywords, resolve
from skinfold.study.tuned import TunedMembers
from skinfold.threads import in_threads
from skinfold.training.device import threads_each
from skinfold.training.head import HeadSettings, train_heads

Stages = dict[tuple[str, str], float]  # seconds by backbone and stage

_SAMPLE = 24
_AUDIT_PER_READING = 1.0  # searching and checking take about as long as finding the keypoints
_REPORT_SECONDS = (8.0, 0.002)  # fixed, and for each image


@dataclass(frozen=True)
class Plan:
    """Groups here come from ids, file names and identical pixels; the content audit may merge more."""

    images: pd.DataFrame
    rejected: pd.DataFrame
    classes: pd.DataFrame
    seconds: dict[str, float]


def plan(data: Data, out: str | Path | None = None, **keywords: Unpack[RunKeywords]) -> Plan:
    """Check what `run` would do, and time a little of each stage. Downloads nothing and writes nothing to `out`."""
    request = resolve(data, out, keywords, RunKeywords)
    recipe, say = request.recipe, request.progress.say
    if request.out:
        folder.check_folder(request.out, "run", request.settings)
    manifest = request.read_for_training()
    members = find_members(recipe, keywords.get("device", "auto"), download=False)
    store = ImageStore(Cache())
    scan_manifest(manifest, store, [], request.progress)
    if request.out:
        folder.check_data(request.out, fingerprint(manifest.images))
    cohort = form_cohort(manifest, None, request.verdicts(), recipe)
    say("\n".join(describe_cohort(cohort)))
    check_trainable(cohort, recipe)

    originals = cohort.originals

    def uncached(kind: str) -> int:
        return sum(not store.cache.has(kind, key) for key in originals["key"])

    views = [square_view(recipe.image_size), *audit_views(request)]
    reading = _seconds_to_read(originals["path"], views)
    seconds = {"reading": reading * max(uncached(view.name) for view in views)}
    if recipe.audit.content:
        seconds["content audit"] = _AUDIT_PER_READING * _seconds_for_frames(originals["path"]) * uncached(FRAME.name)
    splits, tuned = plan_training(cohort, recipe, members, store, request.progress)
    to_download = {each.name: " (to download)" * (not each.sha256) for each in members.backbones}
    width = sum(extractor.check() for extractor in members.frozen)
    for extractor in members.frozen:
        name = extractor.backbone.name
        seconds[name + to_download[name]] = extractor.seconds_an_image() * uncached(extractor.kind)
    if members.frozen:
        fits = {s.side.rows[s.side.inner != k].tobytes() for s in splits for k in (-1, *np.unique(s.side.inner))}
        # The naive split needs as many fits again.
        seconds["heads"] = _seconds_for_heads(recipe, len(cohort.folded), width, len(fits) * (1 if tuned else 2))
    most, least = _seconds_for_tuning(tuned, recipe, len(cohort.holdout), request.progress) if tuned else ({}, {})
    seconds |= {f"{name}{to_download[name]}, {stage}": taken for (name, stage), taken in most.items()}
    seconds["metrics and report"] = _REPORT_SECONDS[0] + _REPORT_SECONDS[1] * len(originals)

    if recipe.audit.content:
        say("The content audit has not run yet, and may merge some of these groups.")
    for note in members.notes + (tuned.notes if tuned else []):
        say(note)
    what = f"{recipe.folds} folds and a final model, with {counted(len(members.backbones), 'backbone')}"
    if tuned:
        trials = f" after {counted(len(tuned.fits) * recipe.search.trials, 'trial')}" * bool(recipe.search.trials)
        models = counted(len(tuned.fits), "fine-tuned model")
        what = f"{recipe.folds} folds, with {models}{trials}, {tuned.lanes.count} at once"
    say(f"\nWould run {what}, on {members.device.hardware} in {members.device.precision}:")
    width = max(map(len, seconds))
    say("\n".join(f"  {stage:<{width}}  {_duration(taken):>8}" for stage, taken in seconds.items()))
    total, saved = sum(seconds.values()), sum(most.values()) - sum(least.values())
    sooner = f" Early stopping can shorten that, to {_duration(total - saved)} at best." * bool(saved)
    say(f"About {_duration(total)} in all.{sooner}")
    return Plan(findings.image_table(cohort), findings.rejected_table(cohort), findings.class_table(cohort), seconds)


def _seconds_to_read(paths: pd.Series, views: list[View]) -> float:
    """An image's share of the time, from a sample. The rows are in content order, so the first are a fair one."""

    def read(path: str) -> None:
        picture = decode(Path(path).read_bytes())
        for view in views:
            view.make(picture)

    start = time.perf_counter()
    done = list(in_threads(read, paths[:_SAMPLE]))
    return (time.perf_counter() - start) / len(done)


def _seconds_for_frames(paths: pd.Series) -> float:
    return max(0.0, _seconds_to_read(paths, [FRAME]) - _seconds_to_read(paths, []))


def _seconds_for_heads(recipe: Recipe, images: int, width: int, fits: int) -> float:
    """From one epoch over as many features as all the members have."""
    settings = HeadSettings(**recipe.head.model_dump())
    rows = min(images * (recipe.folds - 1) // recipe.folds, 2000)
    features = np.random.default_rng(0).random((rows, width), np.float32)
    taken = []
    with threads_each(1):
        for epochs in (1, 1, 3):  # the first warms up
            start = time.perf_counter()
            train_heads(features.copy(), np.arange(rows) % 2, 2, replace(settings, epochs=epochs), 0.5, 0)
            taken.append(time.perf_counter() - start)
    one_fit = taken[1] + max(0.0, taken[2] - taken[1]) / 2 * (settings.epochs - 1)
    scale = max(1.0, 0.7 * images / rows)
    return one_fit * scale * fits * len(settings.dropout) / head_workers(recipe)


def _seconds_for_tuning(tuned: TunedMembers, recipe: Recipe, holdout: int, progress: Progress) -> tuple[Stages, Stages]:
    """If no fit stops early, and if each stops as early as it can."""
    most: Stages = defaultdict(float)
    least: Stages = defaultdict(float)
    first_fits, paces = {fit.model: fit for fit in reversed(tuned.fits)}, {}
    with progress.bar("Timing a few steps", len(first_fits)) as advance:
        for name, fit in first_fits.items():
            paces[name] = tuned.pace(fit)
            advance(1)
    rounds = -(-len(tuned.fits) // tuned.lanes.count)  # the last round of fits may leave lanes idle
    for fit in tuned.fits:
        jobs = {
            "search": (recipe.search.trials / tuned.lanes.count, recipe.search.for_trial(fit.tuning), 0),
            "fine-tuning": (
                rounds / len(tuned.fits),
                fit.tuning,
                len(fit.side.validation.rows) + len(fit.test) + holdout,
            ),
        }
        for stage, (share, tuning, predicted) in jobs.items():
            fewest = min(tuning.epochs, tuning.patience + 1) if tuning.patience else tuning.epochs
            for seconds, epochs in [(most, tuning.epochs), (least, fewest)] if share else []:
                seconds[fit.model, stage] += share * paces[fit.model].seconds(fit.side, tuning, epochs, predicted)
    return most, least


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 48 * 3600 else f"{seconds / 86400:.1f} days"
