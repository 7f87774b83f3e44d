"""What each kind of report opens with: the cautions, and then the main findings."""

from collections.abc import Iterator

from skinfold.errors import counted, quoted
from skinfold.report.sentences import external, inputs, performance
from skinfold.results.names import FEW_GROUPS, SYNTHETIC
from skinfold.results.types import Adaptation, Audit, External, ModelScores, Results, Scores, Study, Validation


def main_findings(result: Scores) -> list[str]:
    comparisons = performance.comparison_sentences(result)
    if isinstance(result, Study):
        return [*performance.performance_sentences(result), *inputs.worth(result), *comparisons, *_naive(result)]
    if isinstance(result, Validation):
        found = performance.answer_sentences(result, "On external photographs")
        return [*external.fall(result), *found, *comparisons, *external.against_the_run(result)]
    if isinstance(result, Adaptation):
        found = performance.answer_sentences(result, "On local photographs that it was not adapted on")
        return [
            *external.verdict(result),
            *found,
            *performance.comparison_sentences(result, with_models=False),
            *external.overlap(result),
        ]
    places = {split: f'In the split "{split}"' for split in result.predictions["split"].unique()}
    main = places.pop(result.main_split)
    found = performance.answer_sentences(result, main if places else "On these cases")
    found += performance.fold_sentences(result, result.main_split)
    found += [performance.split_sentence(result, split, where) for split, where in places.items()] + comparisons
    if result.provenance["lead_by"] == "auc":
        found.append(
            f"It is the primary model because it had the highest AUC of {len(result.models)} models here. Choosing "
            "it that way makes its scores optimistic."
        )
    return found


def _naive(study: Study) -> Iterator[str]:
    if study.naive.empty:
        if study.provenance["final_model"] == "final" and study.unit == "image":  # else none was tried
            yield "No two images share a group, so a naive split by image would have been no different."
        return
    auc, accuracy = (study.naive.set_index("metric").loc[name] for name in ("auc", "accuracy"))
    cause = "That gain is leakage: the naive split has related images in training and testing."
    if study.recipe.folds_by:
        cause = (
            f'The naive split scores higher because it has the same "{study.recipe.folds_by}" in training and testing.'
        )
    yield (
        f"In cross-validation, a naive split by image would have claimed an AUC of {auc['naive']:.3f} in place of "
        f"{auc['honest']:.3f}, and an accuracy of {accuracy['naive']:.1%} in place of {accuracy['honest']:.1%}. "
    ) + (cause if max(auc["gain_ci_low"], accuracy["gain_ci_low"]) > 0 else "Here that is no clear gain.")


def cautions(result: Results) -> Iterator[str]:
    """What a reader must know before trusting any number."""
    if result.is_synthetic:
        yield SYNTHETIC
    if isinstance(result, Audit | ModelScores) and not result.recipe.audit.content:
        yield "The content audit was switched off, so edited copies of one photograph may be in both training and test."
    yield from _revised(result)
    if not isinstance(result, Scores):
        return
    weights = result.recipe.weights if isinstance(result, ModelScores) else {}
    if random := [name for name, file in weights.items() if file == "random"]:
        yield f"Random weights were asked for in place of pretrained ones: {', '.join(random)}."
    groups = result.tested().groupby("label")["group"].nunique()
    absent = [name for name in result.class_names if name not in groups]
    if absent and isinstance(result, Study):
        yield f"The holdout has no image of {quoted(absent)}, so only cross-validation tests that."
    if groups.min() < FEW_GROUPS:
        yield (
            f'"{groups.idxmin()}" has only {counted(groups.min(), "group")} (patients, lesions or sets of related '
            "images), so its figures are rough, and intervals on so few groups may be too narrow."
        )
    if absent and isinstance(result, External):
        yield f"These data cannot show how well the model finds {quoted(absent)}: none is left to test."
    if isinstance(result, External) and result.provenance["run"].get("overlap_checked", "all") != "all":
        yield external.UNCHECKED
    if not isinstance(result, ModelScores):
        yield from _imported_cautions(result)


def _revised(result: Results) -> Iterator[str]:
    relabelled, excluded = (result.provenance.get("review", {}).get(name, 0) for name in ("relabelled", "excluded"))
    if not relabelled + excluded:
        return
    done = f"A review changed the label of {counted(relabelled, 'photograph')}, and left out {excluded:,}."
    if isinstance(result, Study):
        auc, accuracy = (
            result.revised_labels.set_index(["metric", "labels"])["value"][name] for name in ("auc", "accuracy")
        )
        done += (
            " Revising only the labels that a model disputes inflates its scores. On the original labels the AUC is "
            f"{auc['original']:.3f} in place of {auc['revised']:.3f}, and the accuracy {accuracy['original']:.1%} "
            f"in place of {accuracy['revised']:.1%}."
        )
    yield done


def _imported_cautions(result: Scores) -> Iterator[str]:
    yield from result.provenance.get("notes", [])
    if not result.provenance["grouping"]:
        yield (
            "The table has no patient or lesion ids, so each image counts as independent. If any patient has "
            "several images, the intervals are too narrow."
        )
    rows = result.predictions[result.predictions["model"].eq(result.lead)]
    for what, keys in {"fold": ["split", "group"], "split": ["group"]}.items():
        if crossing := rows.groupby(keys)[what].nunique().gt(1).sum():
            yield (
                f"{counted(crossing, 'group has', 'groups have')} images in more than one {what}. If a model trained "
                "on one of a group's images and was tested on another, that is leakage, and these scores are too high."
            )
