"""Making `model/` from the study's final fit."""

from functools import partial
from typing import Any

from skinfold.cache import Cache
from skinfold.files import write_atomic
from skinfold.images.store import square_view
from skinfold.model.bundle import CARD, DESCRIPTION, FOLDER, Bundle, Description, Member, Preprocessing
from skinfold.progress import Progress
from skinfold.report.card import card_markdown, model_card
from skinfold.report.results import Study
from skinfold.study.fits import SavedFits
from skinfold.study.members import Members
from skinfold.study.saved import SavedModels
from skinfold.training import export
from skinfold.training.device import choose_device
from skinfold.training.turns import frozen_views, tuned_views
from skinfold.version import __version__

_LEAST_WEIGHT = 1e-6  # a member with less changes no probability, and would only cost time


def export_warnings(members: Members, cache: Cache, progress: Progress) -> list[str]:
    """Try every backbone before any training."""
    tries: dict[str, Any] = {each.backbone.name: each.graph for each in members.frozen}
    tries |= {each.backbone.name: partial(export.try_untrained, each, cache) for each in members.tuned}
    warnings = []
    with progress.timed("export"):
        for name, attempt in tries.items():
            try:
                attempt()
            except export.NotExported as cause:
                warnings.append(
                    f"{name} does not export to ONNX ({cause}). The study is not affected, but if the final ensemble "
                    "uses this backbone there will be no model/ to predict with. Choose another --backbone to have one."
                )
    return warnings


def write_model(study: Study, models: SavedModels | None, graphs: list[Member] | None) -> None:
    """Adds to the study's provenance what the model is, or why there is none. `graphs` are any that it has already.

    The fit is read from `models/`, so that the bundle is the model that the holdout and `validate` test.
    """
    bundle, provenance = Bundle(study.folder / FOLDER), study.provenance
    decider, size = SavedFits(study.folder).decider(provenance["final_model"]), provenance["recipe"]["image_size"]
    used = [number for number, weight in enumerate(decider.weights) if weight >= _LEAST_WEIGHT]
    if graphs is None and models:
        weights = {models.recipe.backbones[number]: decider.weights[number] for number in used}
        graphs = _export(bundle, models, weights, provenance)
    if graphs is None:
        return
    card = model_card(study)
    write_atomic(bundle.folder / CARD, card_markdown(card))
    bundle.finish(
        Description(
            skinfold=__version__,
            classes=study.class_names,
            preprocessing=Preprocessing(size=size, least_side=square_view(size).least_side),
            members=graphs,
            decider=decider.only(used).to_json(),
            referral=study.referral_scope,
            card=card,
        )
    )


def _export(
    bundle: Bundle, models: SavedModels, weights: dict[str, float], provenance: dict[str, Any]
) -> list[Member] | None:
    licences = {each.name: each.licence for each in models.members.backbones}
    provenance["model"] = {"members": {name: {"weight": w, "licence": licences[name]} for name, w in weights.items()}}
    (bundle.folder / DESCRIPTION).unlink(missing_ok=True)
    try:
        return [_member(bundle, models, provenance["final_model"], name) for name in weights]
    except export.NotExported as cause:
        provenance["model"]["failure"] = str(cause)
        for graph in bundle.folder.glob("*.onnx"):
            graph.unlink()
        return None


def _member(bundle: Bundle, models: SavedModels, fit: str, name: str) -> Member:
    try:
        if extractor := next((each for each in models.members.frozen if each.backbone.name == name), None):
            network, logits_from = extractor.graph(), models.head(fit, name).logits_from
            change, count = frozen_views, extractor.views
        else:
            blueprint = next(each for each in models.members.tuned if each.backbone.name == name)
            model = models.network(fit, blueprint, choose_device("cpu", "fp32")).requires_grad_(False)
            network, logits_from = export.network_graph(model, blueprint.image_size), model.logits_from
            change, count = tuned_views, models.recipe.tuning_of(name).views
        head = export.head_graph(logits_from, models.novelty(fit, name))
        views = export.views_graph(change, count, models.recipe.image_size) if count > 1 else None
    except export.NotExported as cause:
        raise export.NotExported(f"{name} does not export to ONNX ({cause})") from None
    return Member(
        name=name,
        network=bundle.add(f"{name}.onnx", network),
        head=bundle.add(f"{name}.head.onnx", head),
        views=bundle.add(f"{name}.views.onnx", views) if views else None,
    )
