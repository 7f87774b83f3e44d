"""The dry run: what was found, what will run, and about how long it will take here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from skinfold.cache import Cache
from skinfold.datasets.scan import scan_manifest
from skinfold.errors import counted
from skinfold.images.store import ImageStore, square_view
from skinfold.leakage.features import FRAME
from skinfold.study import estimates, findings, folder
from skinfold.study.auditing import audit_views, follow_earlier
from skinfold.study.cancers import referral_scope
from skinfold.study.cohort import check_trainable, form_cohort
from skinfold.study.crossvalidation import plan_training
from skinfold.study.executor import Executor
from skinfold.study.exporting import export_warnings
from skinfold.study.members import find_members
from skinfold.study.overview import describe_cohort
from skinfold.study.request import Data, RunKeywords, resolve

_AUDIT_PER_READING = 1.0  # searching and checking take about as long as finding the keypoints
_REPORT_SECONDS = (20.0, 0.003)  # fixed, and for each image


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
    members = find_members(recipe, request.placement.device, download=False)
    store = ImageStore(Cache())
    scan_manifest(manifest, store, [], request.progress)
    earlier = follow_earlier(request.out, manifest) if request.out else None
    cohort = form_cohort(manifest, None, request.verdicts(), recipe, earlier)
    say("\n".join(describe_cohort(cohort) + referral_scope(cohort.images, cohort.classes, recipe).sentences))
    recipe = request.with_folds_of(cohort).recipe
    check_trainable(cohort, recipe)

    originals = cohort.originals

    def uncached(kind: str) -> int:
        return sum(not store.cache.has(kind, key) for key in originals["key"])

    views = [square_view(recipe.image_size), *audit_views(request)]
    reading = estimates.seconds_to_read(originals["path"], views)
    seconds = {"reading": reading * max(uncached(view.name) for view in views)}
    if recipe.audit.content:
        seconds["content audit"] = (
            _AUDIT_PER_READING * estimates.seconds_for_frames(originals["path"]) * uncached(FRAME.name)
        )
    splits, tuned = plan_training(cohort, recipe, members, store, Executor(request.progress))
    to_download = {each.name: " (to download)" * (not each.sha256) for each in members.backbones}
    width = sum(extractor.check() for extractor in members.frozen)
    for extractor in members.frozen:
        name = extractor.backbone.name
        seconds[name + to_download[name]] = extractor.seconds_an_image() * uncached(extractor.kind)
    if members.frozen:
        fits = {s.side.rows[s.side.inner != k].tobytes() for s in splits for k in (-1, *np.unique(s.side.inner))}
        # The naive split needs as many fits again.
        seconds["heads"] = estimates.seconds_for_heads(
            recipe, len(cohort.folded), width, len(fits) * (1 if tuned else 2)
        )
    most, least = (
        estimates.seconds_for_tuning(tuned, recipe, len(cohort.holdout), request.progress) if tuned else ({}, {})
    )
    seconds |= {f"{name}{to_download[name]}, {stage}": taken for (name, stage), taken in most.items()}
    seconds["metrics and report"] = _REPORT_SECONDS[0] + _REPORT_SECONDS[1] * len(originals)

    if recipe.audit.content:
        say("The content audit has not run yet, and may merge some of these groups.")
    for note in (
        members.notes + (tuned.notes if tuned else []) + export_warnings(members, store.cache, request.progress)
    ):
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
    if request.placement.executor == "ray":
        say("That is for this one device. Ray shares the backbones' stages and the heads among its workers.")
    return Plan(findings.image_table(cohort), findings.rejected_table(cohort), findings.class_table(cohort), seconds)


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 48 * 3600 else f"{seconds / 86400:.1f} days"
