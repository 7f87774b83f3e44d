"""Time and memory of `audit` and then `run`, with the smallest backbone, on generated images.

python benchmarks/scale.py WORK_FOLDER [--images 3000 30000] [--only run] [--set KEY=VALUE...]
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from timing import cost_of, machine

import skinfold
from skinfold.threads import in_threads

COMMANDS = {"audit": [], "run": ["--backbone=mobilenetv3_small_050"]}
CANVAS, SIDE = 300, 224


def draw_patient(folder: Path, patient: int) -> list[tuple[str, str, str]]:
    """One lesion, photographed twice. Every fifth patient's second photograph has no id, for the audit to find."""
    random, is_ragged = np.random.default_rng(patient), patient % 3 == 0

    def noise(grain: int) -> np.ndarray:
        coarse = random.standard_normal((CANVAS // grain,) * 2, np.float32)
        return cv2.resize(coarse, (CANVAS, CANVAS), interpolation=cv2.INTER_CUBIC)

    y, x = np.ogrid[:CANVAS, :CANVAS]
    centre, radius = random.uniform(110, 190, 2), random.uniform(25, 60, 2)
    distance = np.hypot((x - centre[0]) / radius[0], (y - centre[1]) / radius[1]).astype(np.float32)
    spot = (8 * (1 - distance + random.normal(0.2 if is_ragged else 0.1, 0.04) * noise(20))).clip(0, 1)
    shade = (1 - random.uniform(0.2, 0.5) * spot) * (1 + 0.02 * noise(3) + 0.03 * noise(9) + 0.04 * noise(30))
    colour = np.array([150, 175, 220]) * random.uniform(0.6, 1.05) * random.uniform(0.96, 1.04, 3)
    skin, rows = cv2.merge([cv2.convertScaleAbs(shade, alpha=each) for each in colour]), []
    for shot in range(2):
        view = cv2.getRotationMatrix2D((CANVAS / 2,) * 2, random.uniform(0, 360), random.uniform(1.06, 1.2))
        view[:, 2] -= (CANVAS - SIDE) / 2
        name = f"{patient // 500:03}/{patient}_{shot}.jpg"
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / name), cv2.warpAffine(skin, view, (SIDE, SIDE)))
        rows.append((name, "ragged" if is_ragged else "even", "" if shot and patient % 5 == 0 else f"P{patient}"))
    return rows


def draw(folder: Path, images: int) -> Path:
    rows = [row for own in in_threads(lambda n: draw_patient(folder, n), range(images // 2)) for row in own]
    pd.DataFrame(rows, columns=["image", "label", "patient_id"]).to_csv(folder / "images.csv", index=False)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a new folder")
    parser.add_argument("--images", type=int, nargs="+", default=[3_000, 30_000])
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--set", nargs="+", default=[], help="recipe keys, for `run`")
    given, rows = parser.parse_args(), []
    given.work.mkdir(parents=True)
    for images in given.images:
        work = given.work / str(images)
        data = draw(work / "images", images)
        for command in given.only:
            flags = COMMANDS[command] + [f"--set={each}" for each in given.set if command == "run"]
            cost = cost_of(command, data, *flags, "--out", work / command, cache=work / "cache")
            files = sum(path.is_file() for name in (command, "cache") for path in (work / name).rglob("*"))
            each = {"ms_each": 1000 * cost.seconds / images, "files": files}
            rows.append({"command": command, "images": images, **vars(cost), **each})
        study = (skinfold.open_study if command == "run" else skinfold.open_audit)(work / command)
        print(f"{images:,} images: {study.images['group'].nunique():,} groups; stages {study.provenance['seconds']}")
    table = pd.DataFrame(rows).sort_values("command", kind="stable")
    table["against_the_first"] = table["ms_each"] / table.groupby("command")["ms_each"].transform("first")
    print(machine(), table.round(2).to_string(index=False), sep="\n")


if __name__ == "__main__":
    main()
