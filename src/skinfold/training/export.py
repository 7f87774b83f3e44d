"""Making `model/` from the study's final fit."""

from skinfold.images.store import square_view
from skinfold.members.base import NotExported
from skinfold.members.collection import Members
from skinfold.model.bundle import DESCRIPTION, FOLDER, Bundle, Card, Description, Home, MemberFiles, Preprocessing
from skinfold.results.fits import SavedFits
from skinfold.results.types import Study
from skinfold.version import __version__

_LEAST_WEIGHT = 1e-6  # a member with less changes no probability, and would only cost time


def export_members(study: Study, members: Members) -> list[MemberFiles] | None:
    """The graphs of the final fit as `models/` has it, which is the model that the holdout and `validate` test.

    Adds to the study's provenance what the model is, or why there is none.
    """
    bundle, saved, fit = Bundle(study.folder / FOLDER), SavedFits(study.folder), study.provenance["final_model"]
    used = [(each, w) for each, w in zip(members, saved.ensemble(fit).weights, strict=True) if w >= _LEAST_WEIGHT]
    described = {each.name: {"weight": w, "licence": each.backbone and each.backbone.licence} for each, w in used}
    study.provenance["model"], files = {"members": described}, []
    (bundle.folder / DESCRIPTION).unlink(missing_ok=True)
    for member, _ in used:
        try:
            graphs, name = member.export(saved.member(fit, member.name)), member.name
        except NotExported as cause:
            study.provenance["model"]["failure"] = f"{member.name} does not export to ONNX ({cause})"
            for graph in bundle.folder.glob("*.onnx"):
                graph.unlink()
            return None
        network, head = bundle.add(f"{name}.onnx", graphs.network), bundle.add(f"{name}.head.onnx", graphs.head)
        views = bundle.add(f"{name}.views.onnx", graphs.views) if graphs.views else None
        files.append(MemberFiles(name=name, network=network, head=head, views=views))
    return files


def describe_model(study: Study, members: list[MemberFiles], card: Card, home: Home) -> None:
    ensemble, size = SavedFits(study.folder).ensemble(study.provenance["final_model"]), study.recipe.image_size
    description = Description(
        skinfold=__version__,
        classes=study.class_names,
        preprocessing=Preprocessing(size=size, least_side=square_view(size).least_side),
        members=members,
        decider=ensemble.only([study.recipe.backbones.index(each.name) for each in members]).to_json(),
        referral=study.referral_scope,
        card=card,
        home=home,
        settings=study.recipe.for_other_data,
    )
    Bundle(study.folder / FOLDER).finish(description)
