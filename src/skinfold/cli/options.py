"""The options that commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def option(metavar: str, description: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=description, show_default=False)


Data = Annotated[list[Path], Argument(metavar="DATA...", help="Folders or tables. Several are pooled.")]
Model = Annotated[Path, Argument(metavar="RUN", help="A finished study's folder, or its model/ folder.")]
Recipe = Annotated[str, option("NAME|FILE", "A built-in recipe or a TOML file.")]
Positive = Annotated[
    list[str] | None,
    option("CLASS", "This class against the rest. Repeat it to pool classes; malignant is every cancer."),
]
Malignant = Annotated[list[str] | None, option("CLASS", "A cancer, beside those known by name. Repeatable.")]
Folds = Annotated[int | None, option("N", "Cross-validation folds (5).")]
Seed = Annotated[int | None, option("N", "Fixes the folds and the training.")]
Settings = Annotated[list[str] | None, option("KEY=VALUE", "Any other recipe key. Repeatable.", "--set")]
Subgroups = Annotated[list[str] | None, option("COLUMN", "Give results by this column too. Repeatable.", "--subgroup")]
Compare = Annotated[list[str] | None, option("COLUMN", "Score a recorded diagnosis on the same images. Repeatable.")]
Baseline = Annotated[list[str] | None, option("COLUMN,...", "Add a model that sees these columns and no image.")]
Review = Annotated[Path | None, option("FILE", "Decisions on links, saved from review.html.")]
Images = Annotated[Path | None, option("DIR", "Where a table's images are, if not under its folder.")]
Sheet = Annotated[str | None, option("NAME", "The sheet of a workbook that has several.")]
Encoding = Annotated[str, option("NAME", "A text table's encoding, if not UTF-8.")]
ImageColumn = Annotated[str | None, option("NAME", "The column that names the images.")]
LabelColumn = Annotated[
    str | None, option("NAME", "The column of labels, or A,B,C for columns of crosses; none takes the folders.")
]
GroupColumn = Annotated[str | None, option("NAME|none", "The column of patient ids; none ignores all ids.")]
LabelMap = Annotated[Path | None, option("FILE", "A table of two columns: a label, and its class.")]
Device = Annotated[str, option("NAME", "auto, cpu, cuda, cuda:N or mps.")]
Executor = Annotated[str, option("local|ray", "ray shares the jobs among all GPUs, or the machines of a cluster.")]
Address = Annotated[str | None, option("HOST:PORT", "The Ray cluster to join, if not this machine alone.")]
Ids = Annotated[str | None, option("shared|separate", "Whether an id means the same in every source.")]
BlankIds = Annotated[str | None, option("above|none", "Whether a blank id repeats the one above it, or is no id.")]
Skip = Annotated[list[str] | None, option("NAME", "A table in DATA to leave unread; * matches any text. Repeatable.")]
Quiet = Annotated[bool, Option("--quiet", help="Print only errors.")]
