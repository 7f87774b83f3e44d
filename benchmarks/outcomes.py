"""When a model of the mpox pool does not answer, and whether its heat maps are faithful.

python benchmarks/outcomes.py RUN DATA_FOLDER
"""

import argparse
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

import skinfold
from skinfold.images.decode import decode, to_square
from skinfold.model.heat import log_odds

RANDOM_PLACES = 4


def falls(model: skinfold.Model, path: Path, random: np.random.Generator) -> np.ndarray:
    """The fall in log-odds when a square a third as wide as the picture is blurred: at the hottest place, at random."""
    side = model.description.preprocessing.size
    pixels, width = to_square(decode(path.read_bytes()).image, side), side // 3
    blurred = np.asarray(Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(side / 28)))
    hottest = np.array(np.unravel_index(model.heat(path).argmax(), (side, side))) - width // 2
    pictures = [Image.fromarray(pixels)]
    for top, left in [hottest.clip(0, side - width), *random.integers(side - width + 1, size=(RANDOM_PLACES, 2))]:
        changed = pixels.copy()
        changed[top : top + width, left : left + width] = blurred[top : top + width, left : left + width]
        pictures.append(Image.fromarray(changed))
    table = model.predict(pictures)
    scores = log_odds(table.filter(like="p_").to_numpy(), model.classes.index(table["predicted"][0]))
    return scores[0] - np.array([scores[1], scores[2:].mean()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--heat-maps", type=int, default=30)
    given = parser.parse_args()
    study, model, random = skinfold.open_study(given.run), skinfold.load_model(given.run), np.random.default_rng(0)
    print(study.outcome_metrics.pivot(index="class", columns="metric", values="value").round(3).to_string())

    # Development looked at every 67th and 201st HAM10000 file.
    ham = [path for number, path in enumerate(sorted((given.data / "ham10000").rglob("*.jpg"))) if number % 67]
    stamps, scenes = (sorted((given.data / "non_skin").rglob(pattern)) for pattern in ("*.png", "*.jpg"))
    strangers = {"HAM10000": random.permutation(ham)[:300], "not skin": [*stamps[::10], *scenes]}
    for name, paths in strangers.items():
        statuses = model.predict(paths).query("status != 'unreadable'")["status"]
        if statuses.empty:
            parser.error(f"{given.data} has no pictures for {name}; docs/benchmarks.md lists its folders")
        print(f"{name}: {statuses.eq('unlike').mean():.3f} of {len(statuses)} are unlike")

    if paths := list(random.permutation(study.originals["path"])[: given.heat_maps]):
        hottest, at_random = np.transpose([falls(model, Path(path), random) for path in paths])
        start = time.perf_counter()
        model.heat(paths[0])
        print(
            f"Blurring lowers the log-odds by {hottest.mean():.2f} at the hottest place and {at_random.mean():.2f} at "
            f"random; by more for {(hottest > at_random).sum()} of {len(paths)}"
        )
        print(f"A map takes {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
