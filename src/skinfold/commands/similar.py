"""`skinfold similar`: the training images that a model sees as most like a photograph."""

from pathlib import Path

import pandas as pd

from skinfold.errors import InputError
from skinfold.files import absolute
from skinfold.images.decode import Unreadable, read_file
from skinfold.images.store import content_key
from skinfold.model.predictor import load_model
from skinfold.results.neighbours import Neighbours


def similar(run: str | Path, image: str | Path, count: int = 5) -> pd.DataFrame:
    """The nearest training images, one from each group: `path, label, group, similarity`. `run` is a whole study.

    If the photograph is one of the study's own, the rest of its group is left out.
    """
    if count < 1:
        raise InputError(f"--count is how many images to list, so it must be 1 or more, not {count}.")
    model, path = load_model(run), absolute(image)
    if not (index := Neighbours.load(absolute(run))):
        raise InputError(
            f"{absolute(run)} has no index of its images. A model folder never has one, so give the whole folder of a "
            "`skinfold run`. If this is one, repeat its command, which adds the index without training."
        )
    if not path.is_file():
        raise InputError(f"There is no image file at {path}. Give one photograph.")
    try:
        content = read_file(path)
    except Unreadable as cause:
        raise InputError(f"{path}: {cause}.") from None
    found = model.embed((str(path), content))
    for name, reason in found.unreadable.items():
        raise InputError(f"{name}: {reason}.")
    nearest = index.nearest(index.projection(found.embeddings)[0], index.groups.get(content_key(content)), count)
    rows = [[*(column[row] for column in index.images.values()), round(value, 4)] for row, value in nearest]
    return pd.DataFrame(rows, columns=[*index.images, "similarity"])
