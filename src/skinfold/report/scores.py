"""The report on predictions that were made elsewhere, and its sentences."""

from skinfold.errors import counted
from skinfold.report.pages import scored_summary, write_scored
from skinfold.report.sentences import performance as sentences
from skinfold.report.sentences.audit import rejection_counts
from skinfold.results.types import Scores


def write_score_report(result: Scores) -> None:
    context = {
        "cautions": _cautions(result),
        "answer": _answer(result),
        "rejections": rejection_counts(result.rejected),
    }
    write_scored(result, "imported.html", context)


def score_summary(result: Scores) -> list[str]:
    return scored_summary(result, _cautions(result) + _answer(result))


def _answer(result: Scores) -> list[str]:
    where = f'In the split "{result.main_split}"' if result.predictions["split"].nunique() > 1 else "On these cases"
    found = sentences.answer_sentences(result, where) + sentences.fold_sentences(result, result.main_split)
    others = [split for split in result.predictions["split"].unique() if split != result.main_split]
    found += [sentences.split_sentence(result, split, f'In the split "{split}"') for split in others]
    found += sentences.comparison_sentences(result)
    chosen = f"It had the highest AUC of {len(result.models)} models here, and choosing by that flatters it."
    return found + [chosen] * (result.provenance["lead_by"] == "auc")


def _cautions(result: Scores) -> list[str]:
    found, rows = sentences.cautions(result), result.predictions[result.predictions["model"].eq(result.lead)]
    if not result.provenance["grouping"]:
        found.append(
            "The table has no patient or lesion ids, so each image counts as independent. If any patient has "
            "several, the intervals are too narrow."
        )
    for what, keys in {"fold": ["split", "group"], "split": ["group"]}.items():
        if crossing := rows.groupby(keys)[what].nunique().gt(1).sum():
            found.append(
                f"{counted(crossing, 'group has', 'groups have')} images in more than one {what}. If a model trained "
                "on one and was tested on another, that is leakage, and these scores are too good."
            )
    return found
