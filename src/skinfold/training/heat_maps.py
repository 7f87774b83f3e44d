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
    """JPEGs by path, of one image from each group."""
    errors = study.confident_errors.merge(cohort.images[["path", "key"]])
    saved, store = SavedFits(study.folder), members.context.store
    maps, size, classes = {}, study.recipe.image_size, study.class_names
    for fit, rows in errors.groupby(tested_by(errors, study.provenance["final_model"])):
        squares = np.concatenate([occluded(store.get(square_view(size), key)["rgb"], _WINDOWS) for key in rows["key"]])
        ensemble, unused = saved.ensemble(fit), np.zeros((len(squares), len(classes)))
        logits = [
            member.predict_pixels(saved.member(fit, member.name), squares) if weight else unused
            for member, weight in zip(members, ensemble.weights, strict=True)
        ]
        probabilities = np.split(ensemble.decide(np.stack(logits)).probabilities, len(rows))
        for row, own in zip(rows.itertuples(), probabilities, strict=True):
            heat = heat_of(log_odds(own, classes.index(row.predicted)), size)
            picture = Image.open(io.BytesIO(thumbnail(store, row.key)))
            overlay(picture, heat).save(jpeg := io.BytesIO(), "JPEG", quality=85)
            maps[row.path] = jpeg.getvalue()
    return maps
