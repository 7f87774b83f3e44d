"""The share of some images that a model calls unlike its training images.

python benchmarks/unlike.py MODEL DATA [--kind "clinical: close-up"] [--side 300] [--most 400]
"""

import argparse
import io
from pathlib import Path

from PIL import Image

import skinfold
from skinfold.commands.reading import read_data
from skinfold.commands.request import resolve
from skinfold.datasets.manifest import attributes
from skinfold.options import AuditOptions


def saved_at(path: str, side: int) -> Image.Image:
    picture, file = Image.open(path).convert("RGB"), io.BytesIO()
    picture.thumbnail((side, side), Image.Resampling.LANCZOS)
    picture.save(file, "JPEG", quality=85)
    return Image.open(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--kind", help="A value of the column image_type.")
    parser.add_argument("--side", type=int, help="Save each image again at this size first.")
    parser.add_argument("--most", type=int, default=400)
    given = parser.parse_args()
    images = read_data(resolve(given.data, None, {"quiet": True}, AuditOptions), need_labels=False).images
    paths = images["path"][attributes(images)["image_type"].eq(given.kind)] if given.kind else images["path"]
    paths = paths.sample(min(given.most, len(paths)), random_state=1)
    pictures = [saved_at(path, given.side) if given.side else path for path in paths]
    statuses = skinfold.load_model(given.model).predict(pictures)["status"]
    print(f"{statuses.eq('unlike').mean():.1%} of {len(statuses)} are unlike")


if __name__ == "__main__":
    main()
