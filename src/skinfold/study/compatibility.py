"""Whether today's libraries still build a finished run's networks. Where they do not, its own ONNX graphs serve."""

import numpy as np

from skinfold.errors import InputError
from skinfold.images.decoys import decoys
from skinfold.images.store import ImageStore
from skinfold.model.bundle import FOLDER, Bundle
from skinfold.model.graphs import as_input, open_graph
from skinfold.report.results import Study
from skinfold.study.executor import Executor
from skinfold.study.members import members_of_run
from skinfold.study.recipe import Recipe
from skinfold.study.saved import SavedModels
from skinfold.training.device import choose_device
from skinfold.training.embedding import Embedder, features_in_fp32
from skinfold.training.network import Classifier

_TOLERANCE = 0.01  # of the features' length


def models_of_run(study: Study, recipe: Recipe, device: str, store: ImageStore) -> tuple[SavedModels | None, str]:
    """The run's models, or else why they cannot be had."""
    choose_device(device, recipe.precision)  # a mistyped device is the user's to fix
    try:
        members = members_of_run(recipe, device, study.provenance["weights"])
        models = SavedModels(study.folder, recipe, study.class_names, members, store, Executor())
        changed = [name for name in recipe.backbones if not _gives_the_same_features(models, name, study)]
    except InputError as cause:
        return None, str(cause)
    if changed:
        return None, (
            f"The installed timm builds {' and '.join(changed)} differently from timm "
            f"{study.provenance['versions']['timm']}, which trained this run."
        )
    return models, ""


def _gives_the_same_features(models: SavedModels, name: str, study: Study) -> bool:
    """As its graph in `model/` does or, for a member that is not there, as many as it was trained on."""
    fit, size = study.provenance["final_model"], models.recipe.image_size
    image = as_input(decoys(size)[0])
    try:
        if blueprint := next((each for each in models.members.tuned if each.backbone.name == name), None):
            network: Classifier | Embedder = models.network(fit, blueprint, choose_device("cpu", "fp32"))
        else:
            network = Embedder(next(each for each in models.members.backbones if each.name == name).build(size))
        features = features_in_fp32(network, image)
    except (KeyError, RuntimeError):  # its layers have other names or shapes
        return False
    if features.shape[1] != len(models.novelty(fit, name).mean):
        return False
    try:
        bundle = Bundle(study.folder / FOLDER)
        graphs = [bundle.read(each.network) for each in bundle.describe().members if each.name == name]
    except (InputError, FileNotFoundError):
        graphs = []
    saved = (open_graph(graph).run(None, {"image": image})[0] for graph in graphs)
    return all(np.linalg.norm(features - each) <= _TOLERANCE * np.linalg.norm(each) for each in saved)
