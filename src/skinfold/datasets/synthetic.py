"""Drawn images of skin, with patients and planted copies, for the demo and the tests."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from scipy.ndimage import gaussian_filter

from skinfold.files import write_atomic, write_csv

CLASSES = ("even spot", "ragged spot")


_SKIN = np.array([[241, 205, 182], [222, 172, 140], [186, 132, 96], [132, 88, 62]])
_CANVAS, _SIDE = 340, 256
_TABLE = "synthetic.csv"


def draw_dataset(folder: Path, patients: int = 70, seed: int = 0) -> None:
    """Each patient has one lesion, photographed up to three times. Some photographs turn up again without an id."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(seed)
    rows: list[tuple[str, str, str]] = []

    def save(image: Image.Image, label: str, patient: str, quality: int = 90) -> None:
        rows.append((f"synthetic_{len(rows):04d}.jpg", label, patient))
        jpeg = io.BytesIO()
        image.save(jpeg, "JPEG", quality=quality)
        write_atomic(folder / rows[-1][0], jpeg.getvalue())

    for patient in range(patients):
        is_ragged = patient % 5 < 2
        skin = draw_skin(random, raggedness=float(np.clip(random.normal(0.65 if is_ragged else 0.25, 0.15), 0, 1)))
        for _ in range(random.integers(1, 4)):
            photograph = photograph_of(skin, random)
            save(photograph, CLASSES[is_ragged], f"P{patient:03d}")
        if patient % 4 == 0:
            edits = [photograph.resize((180, 180)), ImageOps.mirror(photograph), photograph.crop((30, 20, 230, 210))]
            save(edits[patient // 4 % 3], CLASSES[is_ragged], "", quality=70)
    write_csv(folder / _TABLE, pd.DataFrame(rows, columns=["image", "label", "patient_id"]))


def draw_skin(random: np.random.Generator, raggedness: float) -> Image.Image:
    """A patch of textured skin with one spot, whose border and colour are as uneven as `raggedness` (0 to 1)."""

    def noise(grain: float) -> np.ndarray:
        field = gaussian_filter(random.standard_normal((_CANVAS, _CANVAS)), grain)
        return field / field.std()

    y, x = np.mgrid[:_CANVAS, :_CANVAS] - _CANVAS / 2 + random.uniform(-20, 20, (2, 1, 1))
    distance = np.hypot(x, y * random.uniform(0.8, 1.25)) / random.uniform(42, 72)
    spot = 1 / (1 + np.exp((distance + raggedness * (0.2 * noise(12) + 0.08 * noise(4)) - 1).clip(-3, 3) / 0.06))
    skin = _SKIN[random.integers(len(_SKIN))] * random.uniform(0.95, 1.05, 3)
    pigment = skin * np.array([0.55, 0.42, 0.4]) * (1 + 0.28 * raggedness * noise(7))[..., None]
    texture = 1 + 0.02 * noise(1.2) + 0.02 * noise(3) + 0.015 * noise(14)
    pixels = (skin + (pigment - skin) * spot[..., None]) * texture[..., None]
    image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    for left, top, size in random.uniform([0, 0, 1.5], [_CANVAS, _CANVAS, 4], (random.integers(5, 25), 3)):
        ImageDraw.Draw(image, "RGBA").ellipse((left, top, left + size, top + size), fill=(90, 55, 35, 110))
    return image


def photograph_of(skin: Image.Image, random: np.random.Generator) -> Image.Image:
    """The same skin from another angle and distance, in other light."""
    turned = skin.rotate(random.uniform(0, 360), Image.Resampling.BICUBIC)
    side = random.uniform(195, 222)
    left, top = (_CANVAS - side) / 2 + random.uniform(-7, 7, 2)
    framed = turned.resize((_SIDE, _SIDE), box=(left, top, left + side, top + side))
    lit = np.asarray(ImageEnhance.Brightness(framed).enhance(random.uniform(0.85, 1.05)))
    return Image.fromarray((lit + random.normal(0, 2, lit.shape)).clip(0, 255).astype(np.uint8))
