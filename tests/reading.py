"""Reading small folders and tables, as `run` does."""

from pathlib import Path

from making import scatter

from skinfold.commands.reading import read_data
from skinfold.commands.request import resolve
from skinfold.leakage.groups import tied_by_ids


def read(*data, labels=None, settings=None, **options):
    settings = {f"labels.{old}": new for old, new in (labels or {}).items()} | (settings or {})
    return read_data(resolve(data, None, {"settings": settings, "quiet": True} | options), need_labels=True)


def write(root, **tables):
    """`a_b_csv="..."` writes a_b.csv, and two underscores stand for a slash."""
    for name, text in tables.items():
        (root / ".".join(name.replace("__", "/").rsplit("_", 1))).write_text(text, encoding="utf-8")
    return root


def tied(manifest):
    images = manifest.images.assign(name=manifest.images["path"].map(lambda path: Path(path).stem))
    return sorted("".join(sorted(names)) for _, names in images.groupby(tied_by_ids(images))["name"])


def reasons(manifest):
    return {Path(path).name: reason for path, reason in manifest.rejected}


def listed(root, text, files="abcd"):
    scatter(root, *(f"img/{name}.jpg" for name in files))
    (root / "t.csv").write_text(text, encoding="utf-8")
    return root
