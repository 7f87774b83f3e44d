"""The commands and their options."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

import skinfold
from skinfold.cli import data as data_commands
from skinfold.cli.parsing import OnceOnly, Quiet, flag, taking
from skinfold.errors import InputError
from skinfold.options import (
    AdaptOptions,
    AuditOptions,
    ImageTableOptions,
    PredictOptions,
    RunOptions,
    ScoreOptions,
    ValidateOptions,
)

Sources = Annotated[list[Path], Argument(metavar="DATA...", help="Folders or tables. Several are pooled.")]
Tables = Annotated[list[Path], Argument(metavar="TABLE...", help="Labels and probabilities, of one model or several.")]
ModelFolder = Annotated[Path, Argument(metavar="RUN", help="A finished study's folder, or its model/ folder.")]
Out = Annotated[Path, flag("DIR", "The folder for the results.")]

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
@taking(RunOptions)
def run(
    data: Sources,
    out: Annotated[Path | None, flag("RUN", "The folder for the study. Repeat the command to resume.")] = None,
    dry_run: Annotated[bool, flag("", "Say what was found, what would run and for how long.", "--dry-run")] = False,
    **keywords: Any,
) -> None:
    """Read, audit, split, train, calibrate, test, report and export."""
    if dry_run:
        skinfold.plan(data, out, **keywords)
    elif out is None:
        raise InputError("Name a folder for the study with --out RUN.")
    else:
        skinfold.run(data, out, **keywords)


@app.command(cls=OnceOnly)
@taking(AuditOptions)
def audit(data: Sources, out: Out, **keywords: Any) -> None:
    """Find copies, crops and second photographs, and group them. Labels are optional."""
    skinfold.audit(data, out, **keywords)


@app.command(cls=OnceOnly)
@taking(ValidateOptions)
def validate(study: ModelFolder, data: Sources, out: Out, **keywords: Any) -> None:
    """Test a model on other data. Given its whole study, this first removes any overlap with that one's data."""
    skinfold.validate(study, data, out, **keywords)


@app.command(cls=OnceOnly)
@taking(AdaptOptions)
def adapt(model: ModelFolder, data: Sources, out: Out, **keywords: Any) -> None:
    """Adjust a model to your clinic, from about a hundred diagnosed photographs."""
    skinfold.adapt(model, data, out, **keywords)


@app.command(cls=OnceOnly)
@taking(ScoreOptions)
def score(data: Tables, out: Out, **keywords: Any) -> None:
    """Write the statistics and the report for predictions made by any other tool."""
    skinfold.score(data, out, **keywords)


@app.command(cls=OnceOnly)
@taking(PredictOptions)
def predict(
    model: ModelFolder,
    data: Annotated[list[Path], Argument(metavar="IMAGES...", help="Files, folders or tables.")],
    out: Annotated[Path | None, flag("FILE.csv", "Save the answers, which are otherwise printed.")] = None,
    heat_maps: Annotated[
        Path | None, flag("DIR", "Also save a heat map of each image. About 25 times as slow.")
    ] = None,
    submission: Annotated[Path | None, flag("FILE.csv", "Write the answers as an ISIC challenge takes them.")] = None,
    quiet: Quiet = False,
    **keywords: Any,
) -> None:
    """Classify new images with a study's model."""
    skinfold.predict(model, data, out, heat_maps, quiet, submission, **keywords)


@app.command(cls=OnceOnly)
@taking(ImageTableOptions)
def embed(
    model: ModelFolder,
    data: Annotated[list[Path], Argument(metavar="IMAGES...", help="Files, folders or tables.")],
    out: Annotated[Path, flag("FILE.npz", "Where to save the paths and the embeddings.")],
    quiet: Quiet = False,
    **keywords: Any,
) -> None:
    """Save the features that a study's model computes for each image."""
    skinfold.embed(model, data, out, quiet, **keywords)


@app.command(cls=OnceOnly)
def similar(
    study: Annotated[Path, Argument(metavar="RUN", help="The folder of a finished study.")],
    image: Annotated[Path, Argument(metavar="IMAGE", help="A photograph.")],
    count: Annotated[int, flag("N", "How many to list (5).")] = 5,
) -> None:
    """List the training images that are most like a photograph, with their labels."""
    from skinfold.commands.predict import csv_line

    table = skinfold.similar(study, image, count)
    print("".join(map(csv_line, [table.columns, *table.to_numpy()])), end="")


@app.command(cls=OnceOnly)
def serve(
    model: ModelFolder,
    port: Annotated[int, flag("N", "The port (8000); 0 takes any free one.")] = 8000,
    host: Annotated[str, flag("ADDRESS", "Where to listen. Any but 127.0.0.1 needs a token.")] = "127.0.0.1",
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
    out: Annotated[Path, flag("DIR", "Where to put the images and the study.")] = Path("skinfold-demo"),
    quiet: Quiet = False,
) -> None:
    """Run the default recipe on synthetic images."""
    skinfold.demo(out, quiet)
