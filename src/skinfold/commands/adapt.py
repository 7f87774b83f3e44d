"""`skinfold adapt`: a model adjusted to another clinic's photographs, and an honest estimate of what that gained."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd
from scipy.special import betaincinv
from threadpoolctl import threadpool_limits

from skinfold.commands.external import Origin, audit_against, external_provenance, read_against, write_pages
from skinfold.commands.opening import Adaptation
from skinfold.commands.request import resolve
from skinfold.datasets.labels.classes import natural_order, require_known
from skinfold.datasets.labels.diagnoses import OTHER_CANCER, Nature, class_for, nature_of
from skinfold.datasets.labels.resolver import LEFT_OUT
from skinfold.datasets.shares import Shares
from skinfold.decisions.abstention import fewest_for
from skinfold.decisions.adaptation import OUTSIDE, Adapted, Adapter, Local
from skinfold.decisions.ensemble import Ensemble
from skinfold.decisions.referral import Scope
from skinfold.errors import InputError, counted, quoted
from skinfold.evaluation.external.changes import adaptation_tables
from skinfold.evaluation.external.shift import home_of
from skinfold.evaluation.external.validation import data_tables
from skinfold.files import write_atomic
from skinfold.leakage.groups import tied_by_ids
from skinfold.leakage.reference_index import write_reference_index
from skinfold.model.bundle import CARD, FOLDER
from skinfold.model.predictor import load_model
from skinfold.options import AdaptOptions, Data
from skinfold.recipe.settings import Recipe
from skinfold.report.card import adapted_card, card_markdown
from skinfold.report.terminal import summary, where
from skinfold.results import folder
from skinfold.results.names import ADAPTED, CV
from skinfold.results.predictions import group_numbers, with_case_ids
from skinfold.results.provenance import Adapting, analysis_provenance
from skinfold.splits.stratify import assign_folds
from skinfold.threads import side_by_side
from skinfold.training.adaptation import CrossAdapted, write_adapted
from skinfold.training.saved import apply_graphs

FEWEST_GROUPS, MOST_IMAGES, FEWEST_FOR_A_CLASS = 15, 5000, 10

_CHANGEABLE = ("labels", "values", "analysis", "resamples", "seed", "decision", "referral", "abstention")
_FOLDS = 5


def adapt(model: str | Path, data: Data, out: str | Path, **keywords: Unpack[AdaptOptions]) -> Adaptation:
    """Adapt a model to diagnosed photographs from elsewhere. `model` is a model folder, or a whole finished study.

    `data` is one or more folders or tables. The keywords are the options of `skinfold adapt`.
    """
    origin, original = Origin.open(model), load_model(model)
    request = resolve(data, out, keywords, AdaptOptions, _CHANGEABLE, origin.recipe)
    recipe, progress, root = request.recipe, request.progress, request.out
    if original.folder.is_relative_to(root):
        raise InputError(f"--out {root} holds the model that is being adapted. Name another --out.")
    settings = {"run": origin.provenance["data_fingerprint"]}  # the rest may change, since adapting again takes seconds
    with folder.claimed(root, "adapt", settings):
        manifest = read_against(request, origin)
        _check_size(manifest.images[~manifest.images["augmented"]], tied_by_ids(manifest.images), origin.classes)
        cohort, matches = audit_against(request, origin, manifest)
        images = cohort.cases[cohort.cases["label"].ne("")]
        _check_size(images, cohort.images["group"].to_numpy(), origin.classes)
        classes, scope, is_cancer = _classes(images, origin, recipe)
        shares = Shares.read(given, classes, scope.classes) if (given := keywords.get("shares")) else None
        images = images[images["label"].isin(classes) | (images["label"].map(is_cancer) & bool(scope.classes))]
        labels, groups = pd.Index(classes).get_indexer(images["label"]), group_numbers(images)
        folds = 1 + assign_folds(labels, cohort.group_keys(images), _FOLDS, recipe.seed)
        images = images.assign(fold=folds)
        cohort.images["fold"] = (
            cohort.images["group"].map(dict(zip(images["group"], folds, strict=True))).astype("Int64")
        )
        folder.unfinish(root)
        folder.mark(root, "adapt", settings, cohort.fingerprint)

        with progress.timed("models"):
            before, features = apply_graphs(original, images, cohort.photographs(images), request.store, progress)
        assert before.ood is not None
        log_p, ood = before.ensemble.log_probabilities(before.logits), before.ensemble.ood_scores(before.ood)
        local = Local(log_p, features, ood, labels, images["label"].map(is_cancer).to_numpy(bool), groups)
        with progress.timed("adapting"), threadpool_limits(1):
            adapter = adapter_for(local, before.ensemble, classes, scope, recipe, shares)
            final, crossed = side_by_side(lambda: adapter.fit(local), lambda: CrossAdapted.fit(adapter, local, folds))
            curve = crossed.learning_curve()
        with progress.timed("metrics"):
            tables = adaptation_tables(
                replace(before, split=CV), crossed.tested(images, classes), cohort, recipe, is_cancer
            )
            tables |= data_tables(cohort, classes, matches, origin.seen) | {"learning_curve": curve}
        provenance = external_provenance(request, origin, cohort, classes, by_graphs=True)
        provenance |= analysis_provenance(recipe, CV, ADAPTED) | {"referral": scope.model_dump()}
        provenance["adaptation"] = _described(final, crossed, classes, origin.classes, recipe)
        result = Adaptation(root, provenance, **with_case_ids(tables, cohort))

        card = adapted_card(result, original.card)
        described = {"classes": classes, "referral": scope, "home": home_of(result), "settings": recipe.for_other_data}
        write_adapted(original, final, root / FOLDER, card=card, **described)
        write_atomic(root / FOLDER / CARD, card_markdown(card))
        write_reference_index(root, cohort.images, request.store, with_frames=True)
        write_pages(result, request, cohort)
        result.save()
    progress.say(
        "\n".join(["", *summary(result), "", *where(result), f'Try the model:              skinfold serve "{root}"'])
    )
    return result


def adapter_for(
    local: Local, original: Ensemble, classes: list[str], scope: Scope, recipe: Recipe, shares: Shares | None = None
) -> Adapter:
    sensitivity, goal = recipe.referral.sensitivity, "f1" if recipe.decision == "f1_at_precision" else recipe.decision
    can_refer = len(set(local.groups[local.is_cancer])) >= fewest_for(1 - sensitivity)
    cancers, folds = (
        [classes.index(name) for name in scope.classes],
        partial(assign_folds, folds=_FOLDS, seed=recipe.seed + 1),
    )
    return Adapter(original, len(classes), cancers, can_refer, goal, sensitivity, recipe.abstention, folds, shares)


def _check_size(images: pd.DataFrame, groups: np.ndarray, classes: list[str]) -> None:
    known = images[images["label"].isin(classes)]
    if (count := len(set(groups[known.index]))) < FEWEST_GROUPS:
        raise InputError(
            f"These data have {counted(count, 'independent group')} (patients or lesions) of the model's classes. "
            f"Adapting needs at least {FEWEST_GROUPS}, and about 100 work well. To only test it, use validate."
        )
    if images["label"][images["label"].ne("")].nunique() < 2:
        raise InputError(f"All the images are {quoted(known['label'].unique())}. Adapting needs two classes or more.")
    if len(images) > MOST_IMAGES:
        raise InputError(
            f"There are {len(images):,} images, over the limit of {MOST_IMAGES:,} for adapting. With so many, train a "
            "new study on them with `skinfold run`, or give a sample."
        )


def _classes(images: pd.DataFrame, origin: Origin, recipe: Recipe) -> tuple[list[str], Scope, Callable[[str], bool]]:
    """The model's classes and any new ones, what referral then covers, and whether a label counts as a cancer."""
    sizes, named, old = images.groupby("label")["group"].nunique(), recipe.referral.malignant, origin.scope.classes
    outside = sorted((name for name in sizes.index if name not in origin.classes), key=natural_order)
    outside = [name for name in outside if not name.endswith(LEFT_OUT) and name != OTHER_CANCER]
    if old and not named:
        require_known(outside)
    classes = [*origin.classes, *(name for name in outside if sizes[name] >= FEWEST_FOR_A_CLASS)]

    def is_cancer(label: str) -> bool:
        is_new = label not in origin.classes and nature_of(label) is Nature.MALIGNANT
        return is_new or label in old or bool(class_for(label, named))

    covered = [name for name in classes if is_cancer(name)]
    scope = origin.scope.model_copy(update={"classes": covered if len(covered) < len(classes) else []})
    return classes, scope, is_cancer


def _described(final: Adapted, crossed: CrossAdapted, classes: list[str], old: list[str], recipe: Recipe) -> Adapting:
    local, miss = crossed.local, 1 - recipe.referral.sensitivity
    cancers, needed = len(set(local.groups[local.is_cancer])), fewest_for(miss)
    rank = int(miss * (cancers + 1) + 1e-9)  # the sensitivity of the rank-th lowest risk has a beta distribution
    sizes = {name: len(set(local.groups[local.labels == number])) for number, name in enumerate(classes)}
    stated = final.ensemble.members[0](final.logits(local)[0]).probabilities[local.labels != OUTSIDE].mean(axis=0)
    return Adapting(
        change=final.change.name,
        by_fold=[each.change.name for _, each in crossed.by_fold],
        new_classes=classes[len(old) :],
        borrowed=[name for name in old if sizes[name] < fewest_for(1 - recipe.abstention.coverage)],
        shares=dict(zip(classes, shares(stated).tolist(), strict=True)) if (shares := crossed.adapter.shares) else None,
        cancers=cancers,
        cancers_needed=needed,
        sensitivity_range=betaincinv(cancers + 1 - rank, rank, [0.05, 0.95]).tolist() if rank else None,
    )
