"""`skinfold score`: a study's statistics and report, for predictions that were made elsewhere."""

import re
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency

from skinfold.commands.opening import Scores
from skinfold.commands.request import Request, resolve
from skinfold.datasets.layouts.folders import split_named
from skinfold.datasets.manifest import FIXED
from skinfold.datasets.tables.label_map import mapped_labels
from skinfold.datasets.tables.predictions import read_predictions
from skinfold.datasets.tables.renaming import alike_values, refuse_unmet
from skinfold.errors import InputError, counted, nearest, quoted
from skinfold.evaluation.imported.cases import Imported, line_up
from skinfold.evaluation.imported.classes import classify
from skinfold.evaluation.imported.runs import as_runs
from skinfold.evaluation.tables import check_analysis, evaluate
from skinfold.files import absolute, digest
from skinfold.options import Data, ScoreOptions
from skinfold.recipe.settings import AnalysisSettings
from skinfold.report.pages import write_report
from skinfold.report.terminal import summary, where
from skinfold.results import folder
from skinfold.results.names import BASELINE, CV, ENSEMBLE, EXTERNAL, HOLDOUT
from skinfold.results.predictions import as_arrays, strata_of
from skinfold.results.provenance import analysis_provenance, common_provenance
from skinfold.stats.metrics import measure

_SPLIT_WORDS = dict.fromkeys(["ext", "prospective"], EXTERNAL) | dict.fromkeys(["heldout", "held"], HOLDOUT)
_SPLIT_WORDS |= dict.fromkeys(["oof", "crossvalidation", "cross", "fold", "internal"], CV) | {"dev": "validation"}


def score(tables: Data, out: str | Path, **keywords: Unpack[ScoreOptions]) -> Scores:
    """Score one or more tables of labels and probabilities. The keywords are the options of `skinfold score`."""
    request = resolve(tables, out, keywords, ScoreOptions, changeable=("labels", "values", "analysis", "resamples"))
    recipe, progress = request.recipe, request.progress
    with folder.claimed(request.out, "score", {}):
        with progress.timed("reading"):
            found, grouping, runs, cautions = _read(request)
        labels = found.cases.drop_duplicates("path").set_index("path")["label"]
        check_analysis(found.attributes, labels, found.classes, recipe.analysis)
        if recipe.analysis.within_folds is None:
            recipe = recipe.with_analysis(within_folds=_folds_differ(found.cases))
        split = min(found.cases["split"].unique(), key=_preference)
        primary, how = _primary(found, split, keywords.get("lead") or "".join(runs[-1:]), recipe.analysis)
        fingerprint = digest(pd.util.hash_pandas_object(found.predictions).to_numpy())
        folder.check_data(request.out, fingerprint)
        folder.unfinish(request.out)
        folder.mark(request.out, "score", {}, fingerprint)

        with progress.timed("metrics"):
            evaluated = evaluate(found.predictions, found.attributes, found.classes, recipe, primary)
        provenance = common_provenance(fingerprint, found.classes, progress.seconds)
        provenance |= analysis_provenance(recipe, split, primary) | {
            "grouping": grouping,
            "lead_by": how,
            "notes": cautions,
        }
        result = Scores(request.out, provenance, **evaluated, **_data_tables(found))
        with progress.timed("pages"):
            write_report(result)
        result.save()
    progress.say("\n".join([*summary(result), "", *where(result)]))
    return result


def _read(request: Request) -> tuple[Imported, list[str], list[str], list[str]]:
    """The predictions, the columns that group them, and any runs' names and cautions.

    A folder stands for its predictions.csv.
    """
    paths = [path / "predictions.csv" if path.is_dir() else path for path in dict.fromkeys(map(absolute, request.data))]
    if not paths:
        raise InputError("Give at least one table.")
    tables, runs, cautions = as_runs(paths, [read_predictions(path, request.reading) for path in paths])
    tables.sort(key=lambda table: not table.grouping)  # the first gives the groups
    refuse_unmet(request.recipe.values, [each for table in tables for each in table.renamed])
    labels = [mapped_labels(each.rows["label"], request.options, request.recipe.labels) for each in tables]
    classified = [classify(each, own, request.recipe) for each, own in zip(tables, labels, strict=True)]
    found = line_up(tables, classified, bool(request.recipe.analysis.baseline))
    without = sum(not each for each in tables[0].ids) * bool(tables[0].grouping)
    notes = [f"{counted(without, 'case has', 'cases have')} no id."] * bool(without) + classified[0].notes
    grouped = f"grouped by {quoted(tables[0].grouping)}" if tables[0].grouping else "no patient or lesion ids"
    positive = f' The positive class is "{found.classes[1]}".' * (len(found.classes) == 2)
    models = counted(found.predictions["model"].nunique(), "model")
    request.progress.say(
        f"{counted(len(found.cases), 'case')} of {len(found.classes)} classes; {models}; {grouped}.{positive}\n"
        + "".join(f"{note}\n" for note in [*notes, *alike_values(found.attributes.drop(columns="given_label"))])
    )
    return found, tables[0].grouping, runs, cautions


def _preference(split: str) -> int:
    """The hardest test comes first. A split of an unknown name, such as a hospital's, may be external."""
    order = [EXTERNAL, HOLDOUT, "test", "", CV, "validation", "train"]
    words = re.findall("[a-z]+", split.lower())
    named = [
        _SPLIT_WORDS.get(word) or (word if word in order else split_named(word)) for word in ["".join(words), *words]
    ]
    return min((order.index(name) for name in named if name), default=order.index(""))


def _folds_differ(cases: pd.DataFrame) -> bool:
    """Clearly, in their mix of classes, as when each is a hospital. A group counts once for each of its classes."""
    counted_once = cases.dropna(subset="fold").drop_duplicates(["group", "label"])
    table = pd.crosstab(counted_once["fold"], counted_once["label"])
    return min(table.shape) > 1 and bool(chi2_contingency(table).pvalue < 0.001)


def _primary(found: Imported, split: str, asked: str | None, settings: AnalysisSettings) -> tuple[str, str]:
    """The model to look at in depth, and whether it was chosen by its name or by its score."""
    models = dict(iter(found.predictions[found.predictions["split"].eq(split)].groupby("model", sort=False)))
    if asked and asked not in models:
        raise InputError(f'--lead: there is no model "{asked}". {nearest(asked, models)}')
    candidates = [name for name in models if name != BASELINE] or [BASELINE]
    if named := asked or next((name for name in candidates if name.lower() == ENSEMBLE or len(candidates) == 1), None):
        return named, "name"

    def auc(name: str) -> float:
        rows = as_arrays(models[name], found.classes, strata_of(models[name], settings))
        return float(np.nan_to_num(measure(rows, np.ones((rows.groups.max() + 1, 1)))[0]["auc"][0]))

    return max(candidates, key=auc), "auc"


def _data_tables(found: Imported) -> dict[str, pd.DataFrame]:
    cases = found.cases.assign(source="table", role="original")
    own = found.attributes.rename(columns=lambda name: f"{name} (table)" if name.lower() in FIXED else name)
    counts = cases.groupby("label")["group"].agg(images="size", groups="nunique").reindex(found.classes, fill_value=0)
    return {
        "images": cases[FIXED].join(own, on="path").reset_index(drop=True),
        "rejected": found.rejected,
        "classes": counts.rename_axis("class").reset_index(),
    }
