"""The commands under `skinfold data`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer

import skinfold
from skinfold.cli.parsing import OnceOnly, Quiet, flag

app = Typer(help="List, download and merge public datasets.", rich_markup_mode=None)
build = Typer(help="Merge downloads into a table that `run` reads.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(build, name="build")

Folders = Annotated[list[Path], Argument(metavar="DATA...", help="The downloads' folders, or one that holds them.")]
Table = Annotated[Path, flag("FILE.csv", "The table to write. Its ledger goes beside it.")]


@app.callback(invoke_without_command=True)
def _alone(context: Context) -> None:
    if not context.invoked_subcommand:
        list_()


@app.command("list")
def list_() -> None:
    """List the known datasets, with their size, licence and citation."""
    for row in skinfold.known_datasets().itertuples():
        print(f"{row.name:<10}{row.title}\n{'':<10}{row.images:,} images. Licence: {row.licence}. {row.citation}.")


@app.command(cls=OnceOnly)
def download(
    name: Annotated[str, Argument(metavar="NAME", help="As `skinfold data list` gives it.")],
    out: Annotated[Path | None, flag("DIR", "Where to put it (a folder called NAME).")] = None,
    quiet: Quiet = False,
) -> None:
    """Download, check and unpack one dataset. Repeat the command to resume."""
    skinfold.download(name, out or name, quiet)


@build.command(cls=OnceOnly)
def mpox(data: Folders, out: Table = Path("mpox.csv"), quiet: Quiet = False) -> None:
    """MSLD v1 and v2, as the mpox benchmark merges them."""
    skinfold.build_mpox(data, out, quiet)


@build.command(cls=OnceOnly)
def ham20000(
    data: Folders,
    out: Table = Path("ham20000.csv"),
    with_bcn: Annotated[bool, Option("--with-bcn", help="Keep the BCN20000 images that ISIC 2019 holds.")] = False,
    with_2024: Annotated[bool, Option("--with-2024", help="Add the diagnosed images of ISIC 2024.")] = False,
    most_nevi: Annotated[int | None, flag("N", "The cap on nevi (as many as the study had); 0 is none.")] = None,
    seed: Annotated[int, flag("N", "Fixes which nevi are kept (0).")] = 0,
    quiet: Quiet = False,
) -> None:
    """ISIC 2017 to 2020 in seven classes. Their tables alone give the counts."""
    skinfold.build_ham20000(data, out, with_bcn, with_2024, most_nevi, seed, quiet)
