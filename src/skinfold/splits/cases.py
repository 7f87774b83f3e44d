"""Gathering the photographs of a manifest into cases: each image alone, or all those of a lesion or a patient."""

from pathlib import Path

import pandas as pd

from skinfold.datasets.labels.classes import gravity, natural_order
from skinfold.datasets.manifest import Manifest, own_columns
from skinfold.datasets.tables.columns import find_column, is_about_images, named, squeezed
from skinfold.datasets.tables.ids import id_keys, unit_column
from skinfold.datasets.tables.inputs import input_values, kind_column, kinds_for_a_model
from skinfold.datasets.tables.values import as_levels
from skinfold.decisions.cases import COLUMNS, CaseSpec
from skinfold.errors import InputError, counted, quoted
from skinfold.leakage.groups import ORIGINAL
from skinfold.recipe.settings import Recipe

MOST_KINDS, FEWEST_OF_A_KIND = 4, 10


def study_spec(manifest: Manifest, recipe: Recipe, group_column: str | None) -> CaseSpec:
    """From a new study's own data."""
    images = manifest.images[~manifest.images["augmented"]]
    if recipe.unit == "image" and recipe.kind_column.lower() not in ("", "none"):
        raise InputError("--kind-column needs --unit lesion or --unit patient.")
    if recipe.unit == "image" and not recipe.inputs:
        return CaseSpec()
    table = own_columns(images)
    spec = CaseSpec(columns=list(dict.fromkeys(_input_heading(table, name) for name in recipe.inputs)))
    if recipe.unit == "image":
        return spec
    column, classes = kind_column(table, recipe.kind_column), recipe.ordered(images["label"].value_counts().to_dict())
    grave = [0, 1] if len(classes) == 2 else [gravity(name, recipe.referral.malignant) for name in classes]
    own = {
        "unit": recipe.unit,
        "id_column": unit_column(table, recipe.unit, group_column),
        "kind_column": column,
        "kinds": _kinds(as_levels(table[column]), images) if column else [],
        "gravity": dict(zip(classes, map(int, grave), strict=True)) if recipe.unit == "patient" else {},
    }
    return spec.model_copy(update=own)


def describe_photographs(manifest: Manifest, spec: CaseSpec, asked_column: str, every_kind: str | None) -> None:
    """Add the columns case, case_id, kind and inputs, unless a case is just an image."""
    if spec.is_one_image:
        return
    images, table, manifest.cases = manifest.images, own_columns(manifest.images), spec.model_dump()
    images["inputs"], images["kind"] = input_values(table, spec.columns), ""
    if spec.kinds:
        own = table[~images["augmented"] | table.ne("").any(axis=1)]
        kinds = kinds_for_a_model(own, spec.kinds, spec.kind_column, asked_column, every_kind)
        images["kind"] = kinds.reindex(images.index, fill_value="")
    images["case"], images["case_id"] = images["path"], ""
    if spec.unit != "image":
        keys, images["case_id"] = _case_keys(images, table, spec)
        if keys.eq("").all():
            raise InputError(
                f"Each case is a {spec.unit}, but these data have no {spec.unit} ids. Give a table with a column "
                f'"{spec.unit}_id"{", or name the column with --group-column" * (spec.unit == "patient")}.'
            )
        if alone := (keys.eq("") & ~images["augmented"]).sum():
            manifest.notes.append(f"{counted(alone, 'image has', 'images have')} no {spec.unit} id; each is a case.")
        images["case"] = keys.mask(keys.eq(""), images["path"])
    if spec.unit == "lesion":
        _refuse_two_labels(images[~images["augmented"] & images["label"].ne("")])


def choose_leads(images: pd.DataFrame, spec: CaseSpec, malignant: list[str]) -> pd.DataFrame:
    """Add `leads`, for the one original that stands for each case in the tables. It has the case's gravest label."""
    if spec.unit == "image":
        return images.assign(case=images["path"], leads=True)
    own = images[images["role"].eq(ORIGINAL)]
    grave = {name: (gravity(name, malignant) if name else -1, spec.gravity.get(name, 0)) for name in set(own["label"])}
    ranks = pd.DataFrame(own["label"].map(grave).tolist(), own.index, ["nature", "order"]).assign(
        votes=own.groupby(["case", "label"])["case"].transform("size"), label=own["label"]
    )
    order = ["order", "nature"] if len(spec.gravity) == 2 else ["nature"]  # of two classes, the positive one is graver
    first = own.loc[ranks.sort_values([*order, "votes", "label"], ascending=False, kind="stable").index]
    leads = images.index.isin(first.drop_duplicates("case").index)
    return images.assign(case=images["case"].where(images["role"].eq(ORIGINAL), ""), leads=leads)


def _input_heading(table: pd.DataFrame, name: str) -> str:
    """A manifest does not keep the column that names the images, nor one called "label"."""
    if not find_column(table, name) and (is_about_images(name) or squeezed(name) == "label"):
        raise InputError(
            f'--inputs: "{name}" is an id of the images or their label, not a clinical column. Leave it out.'
        )
    return named(table, name, "--inputs")


def _case_keys(images: pd.DataFrame, table: pd.DataFrame, spec: CaseSpec) -> tuple[pd.Series, pd.Series]:
    """What tells the cases apart, and their ids as they were written."""

    def id_of(kind: str) -> pd.Series:
        return images["ids"].map(lambda ids: next((each for each in ids if each.split("\n")[1] == kind), ""))

    keys, column = id_of(spec.unit), unit_column(table, spec.unit, spec.id_column)
    if not column:
        return keys, keys.str.split("\n").str[-1]
    patients, within = id_of("patient"), id_keys(table[column])  # lesions may be numbered within each patient
    keys = keys.mask(keys.eq("") & patients.ne("") & within.ne(""), patients + "\n" + within)
    return keys, table[column].where(keys.ne(""), "")


def _kinds(kinds: pd.Series, images: pd.DataFrame) -> list[str]:
    counts, heading = kinds.value_counts(), kinds.name
    if len(counts) < 2:
        return []
    if "" in counts:
        name = Path(images["path"][kinds.eq("")].iloc[0]).name
        problem = f"is blank for {counted(counts[''], 'photograph')}, such as {name}. Fill it in"
    elif len(counts) > MOST_KINDS or counts.min() < FEWEST_OF_A_KIND or COLUMNS in counts:
        problem = (
            f"has {len(counts)} kinds, and {counted(counts.min(), 'photograph')} of the rarest. There may be "
            f"{MOST_KINDS}, with at least {FEWEST_OF_A_KIND} of each. Merge some, as with "
            f'--set "values.{heading}.{counts.index[-1]}={counts.index[0]}"'
        )
    else:
        return sorted(counts.index, key=natural_order)
    raise InputError(f'The column "{heading}" {problem}, or treat all photographs alike with --kind-column none.')


def _refuse_two_labels(images: pd.DataFrame) -> None:
    doubtful = images[images.groupby("case")["label"].transform("nunique") > 1]
    if len(doubtful):
        first = doubtful[doubtful["case"].eq(doubtful["case"].iloc[0])].drop_duplicates("label")
        labels = " and ".join(f'"{row.given_label}" ({Path(row.path).name})' for row in first.itertuples())
        raise InputError(
            f"The photographs of one lesion must have one label, but those of "
            f"{counted(doubtful['case'].nunique(), 'lesion')} differ. "
            f"Lesion {quoted(first['case_id'][:1])} is {labels}. Correct the labels or the ids. If an id "
            "covers several lesions, head its column patient_id, and use --unit patient."
        )
