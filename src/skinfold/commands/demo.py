"""`skinfold demo`: the real default recipe, on drawn images."""

from pathlib import Path

from skinfold.commands.opening import Study
from skinfold.commands.run import run
from skinfold.datasets.synthetic import CLASSES, draw_dataset
from skinfold.errors import InputError
from skinfold.results.names import SYNTHETIC


def demo(out: str | Path = "skinfold-demo", quiet: bool = False) -> Study:
    """Draw a small dataset under `out` and run the default recipe on it."""
    root = Path(out).expanduser()
    if root.exists() and (not root.is_dir() or {p.name for p in root.glob("[!.]*")} - {"synthetic-images", "run"}):
        raise InputError(f"{root} holds other files. Name a new or empty --out.")
    draw_dataset(images := root / "synthetic-images")
    return run(images, root / "run", positive=CLASSES[1], settings={"description": SYNTHETIC}, quiet=quiet)
