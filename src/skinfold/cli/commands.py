"""The commands and their options."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Exit, Option, Typer

import skinfold
from skinfold.cli import data as data_commands
from skinfold.cli.options import (
    Address,
    Baseline,
    BlankIds,
    Compare,
    Data,
    Device,
    Encoding,
    Executor,
    Folds,
    GroupColumn,
    Ids,
    ImageColumn,
    Images,
    LabelColumn,
    LabelMap,
    Malignant,
    Model,
    Positive,
    Quiet,
    Recipe,
    Review,
    Seed,
    Settings,
    Sheet,
    Skip,
    Subgroups,
    option,
)
from skinfold.cli.repeats import OnceOnly
from skinfold.errors import InputError

app = Typer(
    help="From skin photographs to a leakage-aware, calibrated study. Research software, not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.add_typer(data_commands.app, name="data")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"skinfold {skinfold.__version__}")
        raise Exit


@app.callback()
def _common(
    version: Annotated[bool, Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    pass


@app.command(cls=OnceOnly)
def run(
    context: Context,
    data: Data,
    out: Annotated[Path | None, option("RUN", "The folder for the study. Repeat the command to resume.")] = None,
    recipe: Recipe = "default",
    positive: Positive = None,
    malignant: Malignant = None,
    backbones: Annotated[list[str] | None, option("NAME", "A timm backbone. Repeatable.", "--backbone")] = None,
    folds: Folds = None,
    epochs: Annotated[int | None, option("N", "The most epochs that a member trains for.")] = None,
    trials: Annotated[int | None, option("N", "Search trials for each fine-tuned backbone and fold.")] = None,
    seed: Seed = None,
    holdout: Annotated[
        str | None, option("SHARE|CONDITION", 'Test once on these groups: 0.2, site=B or "date>=2024-01-01".')
    ] = None,
    folds_by: Annotated[str | None, option("COLUMN", "Leave out one value at a time, such as a site.")] = None,
    subgroups: Subgroups = None,
    compare: Compare = None,
    baseline: Baseline = None,
    device: Device = "auto",
    executor: Executor = "local",
    address: Address = None,
    settings: Settings = None,
    review: Review = None,
    images: Images = None,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8",
    image_column: ImageColumn = None,
    label_column: LabelColumn = None,
    group_column: GroupColumn = None,
    ids: Ids = None,
    skip: Skip = None,
    label_map: LabelMap = None,
    blank_ids: BlankIds = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what was found, what would run and for how long.")] = False,
    quiet: Quiet = False,
) -> None:
    """Read, audit, split, train, calibrate, test, report and export."""
    keywords = _keywords(context)
    if dry_run:
        skinfold.plan(data, out, **keywords)
    elif out is None:
        raise InputError("Name a folder for the study with --out RUN.")
    else:
        skinfold.run(data, out, **keywords)


@app.command(cls=OnceOnly)
def audit(
    context: Context,
    data: Data,
    out: Annotated[Path, option("DIR", "The folder for the results.")],
    recipe: Recipe = "default",
    positive: Positive = None,
    malignant: Malignant = None,
    folds: Folds = None,
    seed: Seed = None,
    settings: Settings = None,
    review: Review = None,
    images: Images = None,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8",
    image_column: ImageColumn = None,
    label_column: LabelColumn = None,
    group_column: GroupColumn = None,
    ids: Ids = None,
    skip: Skip = None,
    label_map: LabelMap = None,
    blank_ids: BlankIds = None,
    quiet: Quiet = False,
) -> None:
    """Find copies, crops and second photographs, and group them. Labels are optional."""
    skinfold.audit(data, out, **_keywords(context))


@app.command(cls=OnceOnly)
def validate(
    context: Context,
    study: Annotated[Path, Argument(metavar="RUN", help="The folder of a finished study.")],
    data: Data,
    out: Annotated[Path, option("DIR", "The folder for the results.")],
    label_map: LabelMap = None,
    blank_ids: BlankIds = None,
    settings: Annotated[list[str] | None, option("labels.OLD=NEW", "Map one label. Repeatable.", "--set")] = None,
    subgroups: Subgroups = None,
    compare: Compare = None,
    baseline: Baseline = None,
    device: Device = "auto",
    executor: Executor = "local",
    address: Address = None,
    images: Images = None,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8",
    image_column: ImageColumn = None,
    label_column: LabelColumn = None,
    group_column: GroupColumn = None,
    ids: Ids = None,
    skip: Skip = None,
    quiet: Quiet = False,
) -> None:
    """Test a finished study's models on other data, after removing any overlap with its own."""
    skinfold.validate(study, data, out, **_keywords(context))


@app.command(cls=OnceOnly)
def score(
    context: Context,
    data: Annotated[
        list[Path], Argument(metavar="TABLE...", help="Labels and probabilities, of one model or several.")
    ],
    out: Annotated[Path, option("DIR", "The folder for the results.")],
    positive: Positive = None,
    malignant: Malignant = None,
    lead: Annotated[
        str | None, option("MODEL", "The model to look at in depth, if not the ensemble or the best.")
    ] = None,
    subgroups: Subgroups = None,
    compare: Compare = None,
    baseline: Baseline = None,
    settings: Annotated[
        list[str] | None, option("KEY=VALUE", "labels.OLD, analysis.KEY or resamples.", "--set")
    ] = None,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8",
    image_column: Annotated[str | None, option("NAME|none", "The column that names the cases.")] = None,
    label_column: LabelColumn = None,
    group_column: GroupColumn = None,
    label_map: LabelMap = None,
    blank_ids: BlankIds = None,
    quiet: Quiet = False,
) -> None:
    """Write the statistics and the report for predictions made by any other tool."""
    skinfold.score(data, out, **_keywords(context))


@app.command(cls=OnceOnly)
def predict(
    model: Model,
    data: Annotated[list[Path], Argument(metavar="IMAGES...", help="Files, folders or tables.")],
    out: Annotated[Path | None, option("FILE.csv", "Save the answers, which are otherwise printed.")] = None,
    heat_maps: Annotated[
        Path | None, option("DIR", "Also save a heat map of each image. About 25 times as slow.")
    ] = None,
    images: Images = None,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8",
    image_column: ImageColumn = None,
    quiet: Quiet = False,
) -> None:
    """Classify new images with a study's model."""
    skinfold.predict(
        model, data, out, heat_maps, quiet, images=images, sheet=sheet, encoding=encoding, image_column=image_column
    )


@app.command(cls=OnceOnly)
def serve(
    model: Model,
    port: Annotated[int, option("N", "The port (8000); 0 takes any free one.")] = 8000,
    host: Annotated[str, option("ADDRESS", "Where to listen. Any but 127.0.0.1 needs a token.")] = "127.0.0.1",
    token: Annotated[
        str | None, Option("--token", metavar="TEXT", envvar="SKINFOLD_TOKEN", help="In place of a random one.")
    ] = None,
) -> None:
    """Serve a web page and an HTTP API for a study's model."""
    skinfold.serve(model, port, host, token)


@app.command(cls=OnceOnly)
def recipes(name: Annotated[str | None, Argument(metavar="[NAME]", help="The recipe to print.")] = None) -> None:
    """List the recipes, or print one as commented TOML to edit."""
    if name:
        print(skinfold.recipe_text(name), end="")
    else:
        print("\n".join(f"{each:<16}{description}" for each, description in skinfold.recipes().items()))


@app.command(cls=OnceOnly)
def demo(
    out: Annotated[Path, option("DIR", "Where to put the images and the study.")] = Path("skinfold-demo"),
    quiet: Quiet = False,
) -> None:
    """Run the default recipe on synthetic images."""
    skinfold.demo(out, quiet)


def _keywords(context: Context) -> dict[str, Any]:
    """A command's options, which are named as the API's keywords are."""
    given = {name: value for name, value in context.params.items() if value not in (None, (), [])}
    settings: dict[str, str] = {}
    for setting in given.get("settings", ()):
        key, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f'--set takes KEY=VALUE, as in --set head.hidden=256, not "{setting}".')
        if settings.setdefault(key.strip(), value.strip()) != value.strip():
            raise InputError(f"--set {key.strip()} is given twice, with two values. Give it once; a list is [A,B].")
    return {name: given[name] for name in given.keys() - {"study", "data", "out", "dry_run"}} | {"settings": settings}
