"""The TRIPOD+AI checklist, filled where the results know the answer."""

import tomllib
from pathlib import Path

from skinfold.errors import counted, quoted
from skinfold.results.names import HOLDOUT, split_title
from skinfold.results.types import ModelScores, Scores, Study, Validation

_AUTHORS = "The authors must add"
_REUSE = (
    f"The card gives the weights' licences. {_AUTHORS} where to get it, and any limits that the data set on its reuse."
)


def checklist(result: Scores) -> list[tuple[str, str, str]]:
    """Each item's number, what it asks, and the answer, which is blank where only the authors know it."""
    items = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    answers = _of_any_predictions(result)
    answers |= _of_our_models(result) if isinstance(result, ModelScores) else {}
    answers |= _of_a_study(result) if isinstance(result, Study) else {}
    answers |= _of_a_validation() if isinstance(result, Validation) else {}
    return [(number, asks, answers.get(number, "")) for number, asks in items.items()]


def _of_any_predictions(result: Scores) -> dict[str, str]:
    tested, columns = result.tested(), result.subgroups["column"].unique()
    counts = f"{counted(len(tested), 'image')} in {counted(tested['group'].nunique(), 'group')}"
    answers = {
        "4": f"To evaluate {counted(len(result.models), 'model')}.",
        "8a": f"One of {quoted(result.class_names)}. {_AUTHORS} how the labels were settled, and whether that was done "
        "alike in all sociodemographic groups.",
        "10": f"{counts}; see Is there enough data? {_AUTHORS} why there are this many.",
        "11": f"{counted(len(result.rejected), 'file or row was', 'files or rows were')} left out; none was imputed.",
        "12e": "See Method. Discrimination, calibration and net benefit, with intervals that resample groups.",
        "12f": "None.",
        "20a": "See the diagram under Data.",
        "20b": "The table of characteristics, under Data, gives each class by "
        + (
            f"{quoted(columns)}. {_AUTHORS} what the differences mean."
            if len(columns)
            else f"no subgroup. {_AUTHORS} sex, age and skin type."
        ),
        "21": " ".join(_events(result, split) for split in result.predictions["split"].unique()),
        "23a": "See Models" + (", and Subgroups." if len(columns) else f". {_AUTHORS} subgroups; none was recorded."),
        "24": "There was none.",
        "26": f"See What threatens it. {_AUTHORS} those of the design.",
    }
    if len(columns):
        answers["14"] = f"Results are given by {quoted(columns)}. {_AUTHORS} any step taken to even them out."
    return answers


def _events(result: Scores, split: str) -> str:
    rows = result.tested(split)
    by_class = rows.groupby("label")["group"].agg(["size", "nunique"])
    events = by_class.reindex(result.class_names[len(result.class_names) == 2 :], fill_value=0)
    listed = "; ".join(
        f'"{name}", {images:,} in {counted(groups, "group")}' for name, images, groups in events.itertuples()
    )
    cases = f"{counted(len(rows), 'image')} in {counted(rows['group'].nunique(), 'group')}"
    return f"{split_title(split)}: {cases}. Events: {listed}."


def _of_our_models(result: ModelScores) -> dict[str, str]:
    recipe, sources = result.provenance["recipe"], len(result.provenance["sources"])
    searched = (
        "ids, identical pixels and a search of their content"
        if recipe["audit"]["content"]
        else "ids and identical pixels"
    )
    answers = {
        "5a": f"{counted(sources, 'source')} of photographs. {_AUTHORS} their origin.",
        "7": f"Unreadable files and copies with conflicting labels were left out. "
        f"Related images were grouped by {searched}. Every image had the same checks. {_AUTHORS} whether those left "
        "out came more from some sociodemographic groups.",
        "9a": "The photograph alone.",
        "9b": f"The pixels of the whole frame. {_AUTHORS} how the photographs were taken.",
        "9c": "None needs it.",
        "12b": f"Turned upright, converted to sRGB, and resized to {recipe['image_size']} pixels square.",
        "12g": "By the fitted networks, their calibration and the ensemble's weights; see Method.",
        "15": "Calibrated probabilities, a class, and whether it is uncertain or unlike the training images. "
        "Thresholds were set on training data alone.",
        "18e": f"share/ has the predictions and folds under random codes. {_AUTHORS} where the images are.",
        "18f": f"skinfold {result.provenance['versions']['skinfold']} (Apache-2.0), with the run's recipe.toml.",
        "27a": "An unreadable file gets no answer, and an image unlike the training images is flagged.",
    }
    if sources > 1 or recipe["folds_by"]:
        answers["23b"] = "See Subgroups."
    return answers


def _of_a_study(study: Study) -> dict[str, str]:
    recipe, tuned, held = study.provenance["recipe"], study.provenance["fine_tuned"], len(study.tested(HOLDOUT))
    by = f', one for each "{recipe["folds_by"]}"' if recipe["folds_by"] else ", stratified by class"
    is_weighted = recipe["head"]["class_weighting"] and len(tuned) < len(recipe["backbones"])
    steps = ["class weights"] * bool(is_weighted) + ["balanced sampling"] * any(
        each["sampler"] == "balanced" for each in tuned.values()
    )
    steps += ["focal loss"] * any(each["loss"] == "focal" for each in tuned.values())
    answers = {
        "4": "To develop a model and validate it internally.",
        "12a": f"Whole groups in {recipe['folds']} folds{by}"
        + (f", and a holdout of {counted(held, 'image')}." if held else "."),
        "12c": f"An ensemble of {counted(len(recipe['backbones']), 'network')}, {len(tuned)} of them fine-tuned. "
        "Every choice was made within a fold's training set; see Method.",
        "13": (f"Training used {' and '.join(steps)}." if steps else "No resampling or weighting.")
        + " Probabilities were then calibrated.",
    }
    if recipe["folds_by"]:
        answers["12d"] = f'Each "{recipe["folds_by"]}" was left out in turn.'
    if held:
        answers["20c"] = "The table of characteristics is given for the folds and for the holdout."
    if "failure" not in study.provenance["model"]:
        answers["22"] = f"model/ has it as ONNX graphs, with a model card. {_REUSE}"
    return answers


def _of_a_validation() -> dict[str, str]:
    return {
        "4": "To evaluate a finished model on external data.",
        "12a": "All were used for testing, once any overlap with the training data was removed.",
        "22": f"The run's model/ has it as ONNX graphs, with a model card. {_REUSE}",
    }
