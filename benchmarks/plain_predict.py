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
from skinfold.jobs.executor import Executor
from skinfold.members.embedding import Embedder
from skinfold.members.tta import finetune_views, frozen_views
from skinfold.recipe.settings import Recipe
from skinfold.training.saved import SavedModels, members_of_run


def main(run: str, folder: str) -> None:
    study = skinfold.open_study(run)
    recipe, fit = Recipe(**study.provenance["recipe"]), study.provenance["final_model"]
    members, size = members_of_run(recipe, "cpu", study.provenance["weights"]), recipe.image_size
    saved = SavedModels(study.folder, recipe, study.class_names, members, ImageStore(Cache()), Executor())
    frozen = {
        e.backbone.name: (Embedder(e.backbone.build(size)), saved.head(fit, e.backbone.name)) for e in members.frozen
    }
    tuned = {each.backbone.name: saved.network(fit, each, members.device).eval() for each in members.tuned}

    def logits(name: str, images: torch.Tensor) -> np.ndarray:
        if name in frozen:
            embedder, head = frozen[name]
            views = frozen_views(images, recipe.member(name).frozen_views)
            return np.mean([head.logits(embedder.features(view).numpy()) for view in views], axis=0)
        return np.mean([tuned[name](view) for view in finetune_views(images, recipe.tuning_of(name).views)], axis=0)

    paths, decider = sorted(Path(folder).iterdir()), saved.decider(fit)
    print(",".join(["path", *(f"p_{name}" for name in study.class_names)]))
    for start in range(0, len(paths), 16):
        pictures = (ImageOps.exif_transpose(Image.open(path)).convert("RGB") for path in paths[start : start + 16])
        pixels = np.stack([picture.resize((size, size), Image.Resampling.BICUBIC) for picture in pictures])
        with torch.inference_mode():
            images = torch.from_numpy(pixels).permute(0, 3, 1, 2).float().contiguous()
            found = decider.probabilities(np.stack([logits(name, images) for name in recipe.backbones]))[-1]
        for path, row in zip(paths[start:], found, strict=False):
            print(path, *row, sep=",", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
