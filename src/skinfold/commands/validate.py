"""`skinfold validate`: a finished run's models on other data, once everything that the run has seen is removed."""

from pathlib import Path
from typing import Unpack

import pandas as pd

from skinfold.commands.external import Origin, audit_against, external_provenance, read_against, write_pages
from skinfold.commands.opening import Study, Validation
from skinfold.commands.request import Request, resolve
from skinfold.datasets.labels.diagnoses import is_cancer
from skinfold.errors import InputError
from skinfold.evaluation.external.shift import shift_table
from skinfold.evaluation.external.validation import data_tables, score_tables
from skinfold.model.bundle import FOLDER
from skinfold.model.predictor import Model, load_model
from skinfold.options import Data, ValidateOptions
from skinfold.report.terminal import summary, where
from skinfold.results import folder
from skinfold.results.names import ENSEMBLE, EXTERNAL
from skinfold.results.predictions import with_case_ids
from skinfold.results.provenance import analysis_provenance
from skinfold.threads import side_by_side
from skinfold.training.saved import SavedModels, apply_graphs, members_of_run

_CHANGEABLE = ("labels", "values", "analysis", "weights", "workers", "precision", "resamples")


def validate(run: str | Path, data: Data, out: str | Path, **keywords: Unpack[ValidateOptions]) -> Validation:
    """Test a model on other images, without changing it. `run` is a finished study, or a model folder alone.

    `data` is one or more folders or tables. The keywords are the options of `skinfold validate`.
    """
    origin = Origin.open(run)
    request = resolve(data, out, keywords, ValidateOptions, _CHANGEABLE, origin.recipe)
    recipe, progress, study, classes = request.recipe, request.progress, origin.study, origin.classes
    with folder.claimed(request.out, "validate", origin.settings(request)):
        manifest = read_against(request, origin)
        # Loading the models takes one core, so the images are read meanwhile.
        models, audited = side_by_side(
            lambda: (study and _saved_models(study, request)) or load_model(origin.path),
            lambda: audit_against(request, origin, manifest),
        )
        cohort, matches = audited
        folder.unfinish(request.out)
        folder.mark(request.out, "validate", origin.settings(request), cohort.fingerprint)

        images = cohort.images[cohort.images["is_original"] & cohort.images["leads"]]
        images = images[images["label"].isin(classes) | (images["label"].map(is_cancer) & bool(origin.scope.classes))]
        provenance = external_provenance(request, origin, cohort, classes, by_graphs=isinstance(models, Model))
        provenance |= analysis_provenance(recipe, EXTERNAL, ENSEMBLE)
        with progress.timed("models"):
            if isinstance(models, Model):
                tested = apply_graphs(models, images, cohort.photographs(images), request.store, progress)[0]
            else:
                with models.members.executor(
                    request.placement, request.out, progress, models.run / "models"
                ) as executor:
                    tested = models.apply(cohort, images, EXTERNAL, request.out / "logits", executor)
                provenance["hardware"] |= models.members.context.device.describe() | executor.describe()
        with progress.timed("metrics"):
            tables = data_tables(cohort, classes, matches, origin.seen) | score_tables(tested, cohort, study, recipe)
            result = Validation(request.out, provenance, **with_case_ids(tables, cohort), shift=pd.DataFrame())
            result.shift = shift_table(result, origin.home, cohort.attributes)
        write_pages(result, request, cohort)
        result.save()
    progress.say("\n".join(["", f"Tested the model of {origin.path}.", *summary(result), "", *where(result)]))
    return result


def _saved_models(study: Study, request: Request) -> SavedModels | None:
    """None where only the run's own graphs can serve. Weights that the user names now are used or refused."""
    members, obstacle = members_of_run(study, request.recipe, request.placement.device, request.store)
    if members:
        return SavedModels(
            study.folder, members, study.class_names, study.provenance["final_model"], study.recipe.folds
        )
    if request.recipe.weights != study.recipe.weights or not (study.folder / FOLDER).is_dir():
        raise InputError(obstacle)
    request.progress.say(f"{obstacle}\nThe run's own graphs in {FOLDER}/ are used, so only its final model is tested.")
    return None
