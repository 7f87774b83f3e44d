"""The report of an external validation, and its sentences."""

from skinfold.errors import counted, quoted
from skinfold.report.pages import scored_summary, write_scored
from skinfold.report.sentences import performance as sentences
from skinfold.report.sentences.audit import rejection_counts
from skinfold.results.names import CV, HOLDOUT
from skinfold.results.types import Validation


def write_validation_report(result: Validation) -> None:
    context = {
        "recipe": result.provenance["recipe"],
        "cautions": _cautions(result),
        "answer": _answer(result),
        "contrast": result.contrast.set_index(["on", "metric"]).to_dict("index"),
        "rejections": rejection_counts(result.rejected),
    }
    write_scored(result, "validation.html", context)


def validation_summary(result: Validation) -> list[str]:
    return scored_summary(result, _cautions(result) + _answer(result))


def _cautions(result: Validation) -> list[str]:
    found = sentences.cautions(result)
    if absent := result.classes["class"][result.classes["in_run"].eq(1) & result.classes["images"].eq(0)].tolist():
        found.append(f"These data cannot show how well the model finds {quoted(absent)}: none is left to test.")
    return found


def _answer(result: Validation) -> list[str]:
    found = sentences.answer_sentences(result, "On external photographs") + sentences.comparison_sentences(result)
    contrast = result.contrast.set_index(["on", "metric"])
    for split in {CV, HOLDOUT} & set(result.contrast["on"]):
        own, external = contrast.loc[split, "balanced_accuracy"], contrast.loc["external", "balanced_accuracy"]
        found.append(
            f"On the classes present, balanced accuracy went from {own['value']:.1%} in the run's own test to "
            f"{external['value']:.1%} here: a change of {-100 * own['gap']:+.1f} points "
            f"({-100 * own['gap_ci_high']:+.1f} to {-100 * own['gap_ci_low']:+.1f})."
        )
    if not (overlap := result.classes["overlap"].sum()):
        return [*found, "No image was found to overlap with the run's own data."]
    accuracy = contrast["value"][:, "accuracy"]
    return [
        *found,
        f"{counted(overlap, 'original overlaps', 'originals overlap')} with the run's own data, and "
        f"{'was' if overlap == 1 else 'were'} set aside. With the overlap left in, accuracy would have been "
        f"{accuracy['with_overlap']:.1%} in place of {accuracy['external']:.1%}.",
    ]
