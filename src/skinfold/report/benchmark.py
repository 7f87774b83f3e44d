"""What the report shows fold by fold, and beside a published study."""

from typing import Any

import pandas as pd

from skinfold.report.results import ENSEMBLE, REPORTED, Study

_LEVEL = 0.05


def fold_context(study: Study) -> dict[str, Any]:
    measured = study.fold_metrics.drop(columns="fold").groupby(["model", "variant"])
    reported = study.fold_metrics[study.fold_metrics["variant"].eq(REPORTED)]
    tested = study.comparisons.dropna(subset="p")
    by_pair = tested.assign(differs=tested["p_adjusted"] < _LEVEL).groupby(["model_a", "model_b", "test"])["differs"]
    pairs = study.comparisons[["model_a", "model_b"]].drop_duplicates()
    differing = by_pair.sum().groupby(["model_a", "model_b"]).sum().reindex(pd.MultiIndex.from_frame(pairs)).gt(0)
    return {
        "means": measured.mean().to_dict("index"),
        "spreads": measured.std().to_dict("index"),
        "by_fold": reported.set_index(["model", "fold"]).to_dict("index"),
        "folds_differing": by_pair.sum().to_dict(),
        "pairs": len(pairs),
        "shown_pairs": [pair for pair, differs in differing.items() if differs or ENSEMBLE in pair],
    }


def published_context(study: Study) -> dict[str, Any]:
    """The published figures of those of our models that have any, and how our data and method differ."""
    published = study.provenance["recipe"]["published"]
    if not published:
        return {}
    names = {model: model.partition(".")[0] for model in [ENSEMBLE, *study.provenance["recipe"]["backbones"]]}
    return {
        "reference": {ours: published["models"][name] for ours, name in names.items() if name in published["models"]},
        "departures": _departures(study, published, set(names.values())),
    }


def _departures(study: Study, published: dict[str, Any], models: set[str]) -> list[str]:
    originals, distinct = study.originals, study.provenance["distinct_files"]
    layouts = {part for source in study.provenance["sources"].values() for part in source["layout"].split(" and ")}
    theirs, positives = " and ".join(published["layouts"]), originals["label"].eq(study.class_names[-1]).sum()
    is_same = layouts == set(published["layouts"]) and distinct == published["images"]
    sentences = [
        f"These data match the published study's ({theirs}) in layout and in number."
        if is_same
        else f"These are not the published study's data ({theirs}), so the figures cannot be compared directly.",
        f"It had {published['images']:,} distinct files ({published['positives']:,} positive) in "
        f"{published['groups']:,} groups made from file names. Here there are {distinct:,} distinct files, of which "
        f"{len(originals):,} are originals once copies count once ({positives:,} positive), "
        f"in {originals['group'].nunique():,} groups.",
    ]
    if models != set(published["models"]):
        sentences.append(
            f"Its ensemble had {len(published['models']) - 1} members; this one has {len(models) - 1}, "
            f"{len(models & set(published['models'])) - 1} of them the same architectures."
        )
    return sentences
