"""Heat maps of a study's surest errors, each from the fit that tested the image and so never trained on it."""

import io

import numpy as np
from PIL import Image

from skinfold.images.store import square_view
from skinfold.leakage.features import thumbnail
from skinfold.members.collection import Members
from skinfold.model.heat import heat_of, log_odds, occluded, overlay
from skinfold.results.fits import SavedFits
from skinfold.results.predictions import tested_by
from skinfold.results.types import Study
from skinfold.splits.cohort import Cohort

_WINDOWS = 3  # coarser than the model's own maps, which would add a fifth to a small study's time


def heat_maps(study: Study, cohort: Cohort, members: Members) -> dict[str, bytes]:
    """JPEGs by path, of one image from each group. A map is of what the ensemble makes of that image alone."""
    errors = study.confident_errors.merge(cohort.images.reindex(columns=["path", "key", "kind"], fill_value=""))
    saved, store = SavedFits(study.folder), members.context.store
    maps, size, classes = {}, study.recipe.image_size, study.class_names
    parts = members.parts(study.spec)
    for (fit, kind), rows in errors.groupby([tested_by(errors, study.provenance["final_model"]), "kind"]):
        squares = np.concatenate([occluded(store.get(square_view(size), key)["rgb"], _WINDOWS) for key in rows["key"]])
        ensemble, unused = saved.ensemble(fit), np.full((len(squares), len(classes)), np.nan)
        logits = [
            member.predict_pixels(saved.member(part.fit(fit), member.name), squares)
            if part.kind == kind and (weight or ensemble.blends)
            else unused
            for (part, member), weight in zip(parts.items(), ensemble.weights, strict=True)
        ]
        probabilities = np.split(ensemble.decide(np.stack(logits)).probabilities, len(rows))
        for row, own in zip(rows.itertuples(), probabilities, strict=True):
            heat = heat_of(log_odds(own, classes.index(row.predicted)), size)
            picture = Image.open(io.BytesIO(thumbnail(store, row.key)))
            overlay(picture, heat).save(jpeg := io.BytesIO(), "JPEG", quality=85)
            maps[row.path] = jpeg.getvalue()
    return maps
