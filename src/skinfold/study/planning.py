"""The dry run: what was found, what will run, and about how long it will take here."""

import time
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
from skinfold.study import findings, folder
from skinfold.study.auditing import audit_views
from skinfold.study.cohort import check_classes, check_trainable, fingerprint, form_cohort
from skinfold.study.fitting import make_splits
from skinfold.study.overview import describe_cohort
from skinfold.study.recipe import Recipe
from skinfold.study.request import Data, RunKeywords, resolve
from skinfold.threads import cores, in_threads
from skinfold.training.backbones import find_backbone
from skinfold.training.device import choose_device, threads_each
from skinfold.training.features import Extractor
from skinfold.training.head import HeadSettings, train_heads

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
    manifest = request.read(need_labels=True)
    check_classes(manifest.images["label"])
    device = choose_device(keywords.get("device", "auto"), recipe.precision)
    backbones = [find_backbone(name, recipe.weights.get(name), download=False) for name in recipe.backbones]
    store = ImageStore(Cache())
    scan_manifest(manifest, store, [], request.progress)
    if request.out:
        folder.check_data(request.out, fingerprint(manifest.images))
    cohort = form_cohort(manifest, None, request.verdicts(), recipe)
    say("\n".join(describe_cohort(cohort)))
    check_trainable(cohort, recipe.folds)

    originals = cohort.originals

    def uncached(kind: str) -> int:
        return sum(not store.cache.has(kind, key) for key in originals["key"])

    views = [square_view(recipe.image_size), *audit_views(request)]
    reading = _seconds_to_read(originals["path"], views)
    seconds = {"reading": reading * max(uncached(view.name) for view in views)}
    if recipe.audit.content:
        seconds["content audit"] = _AUDIT_PER_READING * _seconds_for_frames(originals["path"]) * uncached(FRAME.name)
    widths = []
    for backbone in backbones:
        extractor = Extractor(backbone, recipe.image_size, device)
        widths.append(extractor.check())
        each = extractor.seconds_an_image()
        seconds[backbone.name + ("" if backbone.sha256 else " (to download)")] = each * uncached(extractor.kind)
    labels, groups = cohort.class_numbers(originals), originals["group"].to_numpy(str)
    splits = make_splits(labels, groups, originals["fold"].to_numpy(int), recipe.seed)
    fits = {s.side.rows[s.side.inner != k].tobytes() for s in splits for k in (-1, *np.unique(s.side.inner))}
    seconds["heads"] = _seconds_for_heads(recipe, len(originals), sum(widths), len(fits))
    seconds["metrics and report"] = _REPORT_SECONDS[0] + _REPORT_SECONDS[1] * len(originals)

    if recipe.audit.content:
        say("The content audit has not run yet, and may merge some of these groups.")
    say(
        f"\nWould run {recipe.folds} folds and a final model, with {counted(len(backbones), 'backbone')}, "
        f"on {device.hardware} in {device.precision}:"
    )
    width = max(map(len, seconds))
    say("\n".join(f"  {stage:<{width}}  {_duration(taken):>8}" for stage, taken in seconds.items()))
    say(f"About {_duration(sum(seconds.values()))} in all.")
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
    """From one epoch over as many features as all the members have. The naive split needs as many fits."""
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
    return one_fit * scale * 2 * fits * len(settings.dropout) / min(cores(), 6)


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
