"""The baseline for `skinfold predict`: a run's final ensemble in a plain Pillow and PyTorch script.

python benchmarks/plain_predict.py RUN FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps

import skinfold
from skinfold.cache import Cache
from skinfold.images.store import ImageStore
from skinfold.members.collection import find_members
from skinfold.members.finetune.member import FineTunedMember
from skinfold.members.frozen.head import Head
from skinfold.members.frozen.member import FrozenMember
from skinfold.members.tta import finetune_views, frozen_views
from skinfold.results.fits import SavedFits


def main(run: str, folder: str) -> None:
    study = skinfold.open_study(run)
    recipe, fit, saved = study.recipe, study.provenance["final_model"], SavedFits(study.folder)
    members, size = find_members(recipe, "cpu", ImageStore(Cache())), recipe.image_size
    fitted = {each.name: saved.member(fit, each.name) for each in members}
    frozen = {e.name: (e.extractor.build(), Head(fitted[e.name])) for e in members if isinstance(e, FrozenMember)}
    tuned = {e.name: e.network(fitted[e.name]).eval() for e in members if isinstance(e, FineTunedMember)}

    def logits(name: str, images: torch.Tensor) -> np.ndarray:
        if name in frozen:
            embedder, head = frozen[name]
            views = frozen_views(images, recipe.member(name).frozen_views)
            return np.mean([head.logits(embedder.features(view).numpy()) for view in views], axis=0)
        return np.mean([tuned[name](view) for view in finetune_views(images, recipe.tuning_of(name).views)], axis=0)

    paths, ensemble = sorted(Path(folder).iterdir()), saved.ensemble(fit)
    print(",".join(["path", *(f"p_{name}" for name in study.class_names)]))
    for start in range(0, len(paths), 16):
        pictures = (ImageOps.exif_transpose(Image.open(path)).convert("RGB") for path in paths[start : start + 16])
        pixels = np.stack([picture.resize((size, size), Image.Resampling.BICUBIC) for picture in pictures])
        with torch.inference_mode():
            images = torch.from_numpy(pixels).permute(0, 3, 1, 2).float().contiguous()
            found = ensemble.decide(np.stack([logits(name, images) for name in recipe.backbones])).probabilities
        for path, row in zip(paths[start:], found, strict=False):
            print(path, *row, sep=",", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
