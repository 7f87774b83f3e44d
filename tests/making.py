"""Images, folders and settings that tests share."""

import zlib
from unittest import mock

import numpy as np
import pandas as pd
from PIL import Image

from skinfold.datasets.synthetic import draw_dataset, draw_skin, photograph_of
from skinfold.report.figures import gallery

BACKBONES = ["test_efficientnet", "test_resnet"]
TINY_SETTINGS = {
    "image_size": 64,
    "resamples": 200,
    "head.epochs": 4,
    **{f"weights.{name}": "random" for name in BACKBONES},
}
TINY = {"backbones": BACKBONES, "settings": TINY_SETTINGS, "quiet": True}
TINY_FLAGS = [f"--backbone={name}" for name in BACKBONES] + [f"--set={k}={v}" for k, v in TINY_SETTINGS.items()]
KINDS = ["clinical: close-up", "dermoscopic"]
IDS_ONLY = {"audit.content": False}


def tiny(settings=None, **keywords):
    return TINY | {"settings": TINY_SETTINGS | (settings or {})} | keywords


def drawn_dataset(folder):
    draw_dataset(folder, patients=30)
    return folder


def photograph(seed):
    random = np.random.default_rng(seed)
    return photograph_of(draw_skin(random, random.random()), random)


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def scatter(root, *names):
    """A small, distinct picture at each name."""
    for name in names:
        pixels = np.random.default_rng(zlib.crc32(name.encode())).integers(0, 256, (8, 8, 3), np.uint8)
        save(Image.fromarray(pixels), root / name, format="PNG")
    return root


def by_name(table, column):
    return dict(zip(table["path"].str.replace("\\", "/").str.rsplit("/", n=1).str[-1], table[column], strict=True))


_DRAW_ALL = gallery.draw_all


def with_figures():
    """Figures take most of a tiny study's time, so only tests that look at them have them drawn."""
    return mock.patch.object(gallery, "draw_all", _DRAW_ALL)


def by_torch(extractor):
    """As on a GPU, or for a backbone that does not export."""
    extractor.may_use_graph = False
    return extractor


def lesions(folder, count, seed, lacking=0.15):
    """In MILK10k's layout. Each kind of photograph shows one cancer, noisily, and age hints at both."""
    random, rows = np.random.default_rng(seed), []
    for number in range(count):
        label, lesion = ["MEL", "NV", "BCC"][number % 3], f"L{seed}x{number}"
        age = round(random.normal({"MEL": 55, "NV": 35, "BCC": 75}[label], 14))
        own = {
            "age": age if number % 11 else "",
            "sex": "FM"[number % 2],
            "site": ["back", "face", "leg"][number % 7 % 3],
        }
        absent = random.integers(2) if random.random() < lacking else None
        for place, kind in enumerate(KINDS):
            colour = np.array([140.0, 110, 90]) + random.normal(0, 9, 3)
            colour[place] += 30 * (label == ["BCC", "MEL"][place])
            pixels = (colour + random.normal(0, 8, (48, 48, 3))).clip(0, 255).astype(np.uint8)
            if place != absent:
                name = f"p{seed}-{number}-{place}"
                save(Image.fromarray(pixels), folder / f"{name}.png")
                rows.append({"lesion_id": lesion, "image_type": kind, "image": name, "label": label} | own)
    table = pd.DataFrame(rows)
    table.drop(columns="label").to_csv(folder / "metadata.csv", index=False)
    truth = table.drop_duplicates("lesion_id").set_index("lesion_id")["label"]
    pd.get_dummies(truth)[["MEL", "NV", "BCC"]].astype(float).to_csv(folder / "truth.csv")
    return folder
