"""Every option, declared once: as a keyword of the Python API, and as a flag of the command line."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict, get_type_hints

from skinfold.errors import InputError

Data = str | Path | Sequence[str | Path]
Names = str | Sequence[str] | None


@dataclass(frozen=True)
class Option:
    """`sets` has the recipe keys that it stands for, and `flag` is needed where that is not the keyword's own name."""

    metavar: str
    help: str
    default: Any = None
    sets: tuple[str, ...] = ()
    flag: str = ""
    choices: tuple[str, ...] = ()


_MALIGNANT = Option("CLASS", "A cancer, beside those known by name. Repeatable.", sets=("referral.malignant",))


class TableOptions(TypedDict, total=False):
    sheet: Annotated[str | None, Option("NAME", "The sheet of a workbook that has several.")]
    encoding: Annotated[str, Option("NAME", "A text table's encoding, if not UTF-8.", "utf-8")]
    image_column: Annotated[str | None, Option("NAME", "The column that names the images.")]


class ImageTableOptions(TableOptions, total=False):
    images: Annotated[str | Path | None, Option("DIR", "Where a table's images are, if not under its folder.")]


class KindOptions(TypedDict, total=False):
    kind_column: Annotated[
        str | None, Option("NAME|none", "The column that says what kind each photograph is.", sets=("kind_column",))
    ]


class NewCaseOptions(KindOptions, total=False):
    kind: Annotated[str | None, Option("NAME", "The kind of every photograph, if the model tells kinds apart.")]


class PredictOptions(ImageTableOptions, NewCaseOptions):
    """The keywords of `predict`."""


class ColumnOptions(TableOptions, total=False):
    label_column: Annotated[
        str | None, Option("NAME", "The column of labels, or A,B,C for columns of crosses; none takes the folders.")
    ]
    group_column: Annotated[str | None, Option("NAME|none", "The column of patient ids; none ignores all ids.")]
    label_map: Annotated[str | Path | None, Option("FILE", "A table of two columns: a label, and its class.")]
    blank_ids: Annotated[
        Literal["above", "none"] | None,
        Option("above|none", "Whether a blank id repeats the one above it, or is no id.", choices=("above", "none")),
    ]


class ReadOptions(ImageTableOptions, ColumnOptions, total=False):
    ids: Annotated[
        Literal["shared", "separate"] | None,
        Option("shared|separate", "Whether an id means the same in every source.", choices=("shared", "separate")),
    ]
    skip: Annotated[
        str | Sequence[str], Option("NAME", "A table in DATA to leave unread; * matches any text. Repeatable.", ())
    ]


class CommonOptions(TypedDict, total=False):
    settings: Annotated[
        Mapping[str, Any] | None,
        Option("KEY=VALUE", "A recipe key, such as labels.OLD=NEW to map a label. Repeatable.", flag="--set"),
    ]
    quiet: Annotated[bool, Option("", "Print only errors.", False)]


class ClassOptions(TypedDict, total=False):
    positive: Annotated[
        Names,
        Option("CLASS", "This class against the rest. Repeat to pool; malignant is every cancer.", sets=("positive",)),
    ]
    malignant: Annotated[Names, _MALIGNANT]


class CohortOptions(ClassOptions, total=False):
    recipe: Annotated[str | Path, Option("NAME|FILE", "A built-in recipe or a TOML file.", "default")]
    folds: Annotated[int | None, Option("N", "Cross-validation folds (5).", sets=("folds",))]
    seed: Annotated[int | None, Option("N", "Fixes the folds and the training.", sets=("seed",))]
    review: Annotated[str | Path | None, Option("FILE", "Decisions on links, saved from review.html.")]


class TrainingOptions(CohortOptions, KindOptions, total=False):
    unit: Annotated[
        Literal["image", "lesion", "patient"] | None,
        Option(
            "image|lesion|patient",
            "What gets one answer (image).",
            sets=("unit",),
            choices=("image", "lesion", "patient"),
        ),
    ]
    inputs: Annotated[Names, Option("COLUMN,...", "Clinical columns that the model may use too, such as age,sex.")]
    backbones: Annotated[
        Names,
        Option(
            "NAME|DIR",
            "A timm or hub name, a folder, or NAME=FILE. Repeatable.",
            sets=("backbones",),
            flag="--backbone",
        ),
    ]
    epochs: Annotated[
        int | None, Option("N", "The most epochs that a member trains for.", sets=("head.epochs", "finetune.epochs"))
    ]
    trials: Annotated[
        int | None, Option("N", "Search trials for each fine-tuned backbone and fold.", sets=("search.trials",))
    ]
    holdout: Annotated[
        float | str | None, Option("SHARE|CONDITION", 'Test once on these groups: 0.2, site=B or "date>=2024-01-01".')
    ]
    folds_by: Annotated[
        str | None, Option("COLUMN", "Leave out one value at a time, such as a site.", sets=("folds_by",))
    ]


class AnalysisOptions(TypedDict, total=False):
    subgroups: Annotated[Names, Option("COLUMN", "Give results by this column too. Repeatable.", flag="--subgroup")]
    compare: Annotated[Names, Option("COLUMN", "Score a recorded diagnosis on the same images. Repeatable.")]
    source_names: Annotated[Names, Option("NAME,...", "What the report calls each DATA, in place of a number.")]
    baseline: Annotated[Names, Option("COLUMN,...", "Add a model that sees these columns and no image.")]


class PlacementOptions(TypedDict, total=False):
    device: Annotated[str, Option("NAME", "auto, cpu, cuda, cuda:N or mps.", "auto")]
    executor: Annotated[str, Option("local|ray", "ray shares the jobs among all GPUs, or a cluster.", "local")]
    address: Annotated[str | None, Option("HOST:PORT", "The Ray cluster to join, if not this machine alone.")]


class AuditOptions(CohortOptions, ReadOptions, CommonOptions):
    """The keywords of `audit`."""


class RunOptions(TrainingOptions, AnalysisOptions, PlacementOptions, AuditOptions):
    """The keywords of `run` and `plan`."""


class ValidateOptions(NewCaseOptions, AnalysisOptions, PlacementOptions, ReadOptions, CommonOptions):
    """The keywords of `validate`."""


class AdaptOptions(NewCaseOptions, AnalysisOptions, ReadOptions, CommonOptions, total=False):
    shares: Annotated[
        str | Sequence[str] | Mapping[str, float] | None,
        Option("CLASS=SHARE,...", "How common classes really are at the clinic, as in MEL=2%,BCC=5% or malignant=7%."),
    ]
    malignant: Annotated[Names, _MALIGNANT]


class ScoreOptions(ClassOptions, AnalysisOptions, ColumnOptions, CommonOptions, total=False):
    lead: Annotated[str | None, Option("MODEL", "The model to look at in depth, if not the ensemble or the best.")]


def declared(kind: Any) -> dict[str, tuple[Any, Option]]:
    """Each keyword of one of the classes above, with its type."""
    hints = get_type_hints(kind, include_extras=True)
    return {name: (hint.__origin__, hint.__metadata__[0]) for name, hint in hints.items()}


def with_defaults(kind: Any, given: Mapping[str, Any]) -> Any:
    """The keywords that were `given`, checked, and the default of every other that `kind` has."""
    options = {name: option for name, (_, option) in declared(kind).items()}
    for name, value in given.items():
        if name not in options:
            raise TypeError(f"unexpected keyword argument {name!r}")
        if (choices := options[name].choices) and value not in (None, *choices):
            allowed = " or ".join(f'"{each}"' for each in choices)
            raise InputError(f'--{name.replace("_", "-")} is {allowed}, not "{value}".')
    return {name: option.default if given.get(name) is None else given[name] for name, option in options.items()}
