"""Making `model/` from the study's final fit."""

from skinfold.decisions.cases import COLUMNS
from skinfold.files import file_stem
from skinfold.images.store import square_view
from skinfold.members.base import NotExported
from skinfold.members.collection import Members
from skinfold.model.bundle import DESCRIPTION, FOLDER, Bundle, Card, Description, File, Home, MemberFiles, Preprocessing
from skinfold.model.columns import ColumnModel
from skinfold.results.fits import SavedFits
from skinfold.results.types import Study
from skinfold.version import __version__

_LEAST_WEIGHT = 1e-6  # a member with less changes no probability, and would only cost time


def export_members(study: Study, members: Members) -> list[MemberFiles] | None:
    """The graphs of the final fit as `models/` has it, which is the model that the holdout and `validate` test.

    Adds to the study's provenance what the model is, or why there is none.
    """
    bundle, saved, fit = Bundle(study.folder / FOLDER), SavedFits(study.folder), study.provenance["final_model"]
    parts, weights = members.parts(study.spec), saved.ensemble(fit).weights
    # With several inputs, a member of no weight may be needed for a case that lacks the others.
    used = {part: w for part, w in zip(parts, weights, strict=True) if w >= _LEAST_WEIGHT or saved.ensemble(fit).blends}
    licences = {part: backbone.licence if (backbone := parts[part].backbone) else None for part in used}
    described = {part.name: {"weight": weight, "licence": licences[part]} for part, weight in used.items()}
    study.provenance["model"], files, added = {"members": described}, [], dict[bytes, File]()
    (bundle.folder / DESCRIPTION).unlink(missing_ok=True)

    def add(name: str, graph: bytes) -> File:
        """Kinds of photograph share a frozen network."""
        return added[graph] if graph in added else added.setdefault(graph, bundle.add(name, graph))

    for part in used:
        try:
            graphs = parts[part].export(saved.member(part.fit(fit), part.member))
        except NotExported as cause:
            study.provenance["model"]["failure"] = f"{part.member} does not export to ONNX ({cause})"
            for graph in bundle.folder.glob("*.onnx"):
                graph.unlink()
            return None
        if graphs:
            name = ".".join(filter(None, [file_stem(part.member), part.folder]))
            network, head = add(f"{name}.onnx", graphs.network), bundle.add(f"{name}.head.onnx", graphs.head)
            views = bundle.add(f"{name}.views.onnx", graphs.views) if graphs.views else None
            files.append(MemberFiles(name=part.name, kind=part.kind, network=network, head=head, views=views))
    return files


def describe_model(study: Study, members: list[MemberFiles], card: Card, home: Home) -> None:
    saved, fit, size = SavedFits(study.folder), study.provenance["final_model"], study.recipe.image_size
    names = [each.name for each in members] + [COLUMNS] * bool(study.spec.columns)
    description = Description(
        skinfold=__version__,
        classes=study.class_names,
        preprocessing=Preprocessing(size=size, least_side=square_view(size).least_side),
        members=members,
        decider=saved.ensemble(fit).only([[*study.parts].index(name) for name in names]).to_json(),
        referral=study.referral_scope,
        card=card,
        home=home,
        cases=study.spec,
        columns=ColumnModel.saved(saved.member(fit, COLUMNS)) if study.spec.columns else None,
        label_headings=study.provenance.get("label_headings", []),
        settings=study.recipe.for_other_data,
    )
    Bundle(study.folder / FOLDER).finish(description)
