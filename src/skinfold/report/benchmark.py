"""What the report shows fold by fold, and beside a published study."""

from typing import Any

import pandas as pd

from skinfold.report.sentences.performance import LEVEL, unscored_folds
from skinfold.results.names import CV, ENSEMBLE, MOST_LIKELY, POOLED, REPORTED
from skinfold.results.types import Study


def fold_context(study: Study) -> dict[str, Any]:
    is_small = study.fold_metrics["fold"].isin(unscored_folds(study, CV))
    scored = study.fold_metrics if is_small.all() else study.fold_metrics[~is_small]
    measured = scored.drop(columns="fold").groupby(["model", "variant"])
    reported = study.fold_metrics[study.fold_metrics["variant"].eq(REPORTED)]
    by_fold = study.comparisons[study.comparisons["fold"].ne(POOLED)]
    tested = by_fold.dropna(subset="p")
    by_pair = tested.assign(differs=tested["p_adjusted"] < LEVEL).groupby(["model_a", "model_b", "test"])["differs"]
    pairs = by_fold[["model_a", "model_b"]].drop_duplicates()
    differing = by_pair.sum().groupby(["model_a", "model_b"]).sum().reindex(pd.MultiIndex.from_frame(pairs)).gt(0)
    return {
        "means": measured.mean().to_dict("index"),
        "spreads": measured.std().to_dict("index"),
        "by_fold": reported.set_index(["model", "fold"]).to_dict("index"),
        "folds_differing": by_pair.sum().to_dict(),
        "pairs": len(pairs),
        "shown_pairs": [pair for pair, differs in differing.items() if differs or ENSEMBLE in pair],
    }


def family_context(study: Study) -> dict[str, Any]:
    """Accuracy on training and test images: by family, then by backbone, as mean and SD over folds."""
    tested = study.fold_metrics[study.fold_metrics["variant"].eq(MOST_LIKELY)]
    tested = tested.assign(fit="fold-" + tested["fold"].astype(str))
    rows = study.choices.merge(tested, on=["fit", "model"]).merge(study.networks[["model", "family"]], on="model")
    if rows.empty:
        return {"families": {}}

    def spread(part: pd.DataFrame) -> list[tuple[float, float]]:
        by_fold = part.groupby("fit")[["train_accuracy", "accuracy"]].mean()
        return list(zip(by_fold.mean(), by_fold.std(), strict=True))

    return {
        "families": {
            family: {"": spread(part)} | {model: spread(own) for model, own in part.groupby("model", sort=False)}
            for family, part in rows.groupby("family", sort=False)
        }
    }


def published_context(study: Study) -> dict[str, Any]:
    """The published figures of those of our models that have any, and how our data and members differ."""
    published = study.provenance["recipe"]["published"]
    if not published:
        return {}
    theirs, ours = published["models"], [ENSEMBLE, *study.provenance["recipe"]["backbones"]]
    reference = {model: found for model in ours if (found := theirs.get(model) or theirs.get(model.partition(".")[0]))}
    departures = [*_data_sentences(study, published), published["remark"]]
    if not len(ours) == len(reference) == len(theirs):
        departures.append(
            f"It had {len(theirs) - 1} backbones; this has {len(ours) - 1}, {len(reference) - 1} of them the same."
        )
    return {"reference": reference, "departures": departures}


def _data_sentences(study: Study, published: dict[str, Any]) -> list[str]:
    originals, distinct = study.originals, study.provenance["distinct_files"]
    layouts = {part for source in study.provenance["sources"].values() for part in source["layout"].split(" and ")}
    theirs, ours = "", ""
    if published["positives"] and published["groups"]:
        theirs = f" ({published['positives']:,} positive) in {published['groups']:,} groups made from file names"
        ours = f" ({originals['label'].eq(study.class_names[-1]).sum():,} positive)"
    return [
        f"These data match the published study's ({published['data']}) in layout and in number."
        if layouts == set(published["layouts"]) and distinct == published["images"]
        else f"These are not the published study's data ({published['data']}), so the figures are not comparable.",
        f"It had {published['images']:,} distinct files{theirs}. Here there are {distinct:,} distinct files, of which "
        f"{len(originals):,} are originals once copies count once{ours}, in {originals['group'].nunique():,} groups.",
    ]
