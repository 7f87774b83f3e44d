"""The benchmark data, and the fixed halves of it: one to tune the audit on and one to report."""

import hashlib
from pathlib import Path

import pandas as pd

TUNED, HELD_OUT = "tuned", "held out"


def half_of(name: str) -> str:
    """By patient or lesion, so that related images fall in one half."""
    return TUNED if hashlib.sha256(name.encode()).digest()[0] % 2 else HELD_OUT


def ham(data: Path) -> pd.DataFrame:
    table = pd.read_csv(data / "ham10000" / "HAM10000_metadata.csv")
    paths = {path.stem: path for path in (data / "ham10000").rglob("*.jpg")}
    return table.assign(path=table["image_id"].map(paths), half=table["lesion_id"].map(half_of))


def msld(data: Path) -> pd.DataFrame:
    """`version` is blank for an original. Version 00, the original again, is left out."""
    rows = [(path, *[*path.stem.split("_"), ""][:3]) for path in sorted((data / "msld_v1").glob("*Images/*/*/*.jpg"))]
    table = pd.DataFrame(rows, columns=["path", "patient", "photograph", "version"]).query("version != '00'")
    return table.assign(original=table["patient"] + "_" + table["photograph"], half=table["patient"].map(half_of))


def msid(data: Path) -> pd.DataFrame:
    return pd.DataFrame({"path": sorted((data / "msid").rglob("*.jpg"))})
