"""Heat maps of a study's surest errors, each from the fit that tested the image and so never trained on it."""

import io
from functools import partial

import numpy as np
import pandas as pd
from PIL import Image

from skinfold.images.store import square_view
from skinfold.leakage.features import THUMBNAIL
from skinfold.model.heat import heat_of, log_odds, occluded, overlay
from skinfold.report.results import HOLDOUT, Study
from skinfold.study.cohort import Cohort
from skinfold.study.saved import SavedModels
from skinfold.training.features import Extractor
from skinfold.training.views import plain_logits

_ERRORS = 12
_WINDOWS = 3  # coarser than the model's own maps, which would add a fifth to a small study's time


def heat_maps(study: Study, cohort: Cohort, models: SavedModels) -> dict[str, bytes]:
    """JPEGs by path, of one image from each group."""
    errors = study.mistakes.sort_values("p_predicted", ascending=False, kind="stable").drop_duplicates("group")[
        :_ERRORS
    ]
    if errors.empty:
        return {}
    keys, size = cohort.images.set_index("path")["key"][errors["path"]].tolist(), models.recipe.image_size
    squares = np.stack([occluded(models.store.get(square_view(size), key)["rgb"], _WINDOWS) for key in keys])
    features = {each.backbone.name: _features(each, models, keys, squares) for each in models.members.frozen}
    fits = ("fold-" + errors["fold"].astype(str)).where(errors["split"].ne(HOLDOUT), study.provenance["final_model"])
    maps = {}
    for fit, rows in pd.Series(range(len(errors))).groupby(fits.to_numpy()).indices.items():
        decider, shape = models.fits.decider(fit), (len(rows), squares.shape[1], len(models.classes))
        logits = {name: models.head(fit, name).logits(np.concatenate(each[rows])) for name, each in features.items()}
        for blueprint in models.members.tuned:
            if decider.weights[models.recipe.backbones.index(name := blueprint.backbone.name)]:
                network = models.network(fit, blueprint, models.members.device)
                logits[name] = plain_logits(network, np.concatenate(squares[rows]), models.members.device)
        unused = np.zeros((shape[0] * shape[1], shape[2]))
        probabilities = decider.probabilities(np.stack([logits.get(name, unused) for name in models.recipe.backbones]))
        for row, own in zip(rows, probabilities[-1].reshape(shape), strict=True):
            heat = heat_of(log_odds(own, models.classes.index(errors["predicted"].iloc[row])), size)
            thumbnail = Image.open(io.BytesIO(models.store.get(THUMBNAIL, keys[row])["jpeg"].tobytes()))
            overlay(thumbnail, heat).save(jpeg := io.BytesIO(), "JPEG", quality=85)
            maps[errors["path"].iloc[row]] = jpeg.getvalue()
    return maps


def _features(extractor: Extractor, models: SavedModels, keys: list[str], squares: np.ndarray) -> np.ndarray:
    """Images x squares x features. They are cached, since another seed makes many of the same errors."""
    blurred = [
        extractor.remembered(f"{key}-occluded-{_WINDOWS}", partial(np.asarray, own[1:]))
        for key, own in zip(keys, squares, strict=True)
    ]
    return np.concatenate([extractor.features(models.store, keys)[:, :1], blurred], axis=1)
