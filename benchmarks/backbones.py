"""Published backbones against their makers' own features, and similar cases against chance.

python benchmarks/backbones.py features IMAGES
python benchmarks/backbones.py similar RUN
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from timing import cost_of

from skinfold.cache import Cache
from skinfold.images.decode import decode, to_square
from skinfold.members.backbones import find_backbone
from skinfold.members.embedding import Embedder
from skinfold.results.neighbours import Neighbours

CLIP = "timm/vit_base_patch16_clip_224.openai"


@torch.no_grad()
def features(folder: Path) -> None:
    import open_clip

    squares = [to_square(decode(path.read_bytes()).image, 224) for path in sorted(folder.rglob("*.jpg"))[:8]]
    images = torch.tensor(np.stack(squares)).permute(0, 3, 1, 2).float()

    def ours(name: str) -> torch.Tensor:
        return Embedder(find_backbone(name, None).build(224)).features(images)

    clip = open_clip.create_model(f"hf-hub:{CLIP}").eval()
    mean, std = (torch.tensor(clip.visual.preprocess_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    pairs = {
        "facebook/dinov2-small against timm's": (
            ours("facebook/dinov2-small"),
            ours("vit_small_patch14_dinov2.lvd142m"),
        ),
        "CLIP against OpenCLIP's encode_image": (ours(CLIP)[:, :512], clip.encode_image((images / 255 - mean) / std)),
    }
    for name, (a, b) in pairs.items():
        print(f"{name}: the largest difference is {(a - b).abs().max():.1e}, in values up to {b.abs().max():.1f}")


def similar(run: Path) -> None:
    """Each original is a query. Chance is the share of the images that have its label."""
    index, start = Neighbours.load(run), time.perf_counter()
    labels, groups = np.array(index.images["label"]), index.images["group"]
    rows = [
        [row for row, _ in index.nearest(vector, group, 5)] for vector, group in zip(index.vectors, groups, strict=True)
    ]
    shares = pd.Series(labels).value_counts(normalize=True)
    table = pd.DataFrame(
        {"precision at 5": (labels[rows] == labels[:, None]).mean(axis=1), "chance": shares[labels].to_numpy()}
    )
    by_class = table.groupby(labels).mean()
    print(pd.concat([by_class, pd.DataFrame({"all": table.mean(), "mean of classes": by_class.mean()}).T]).round(3))
    print(f"{len(labels):,} queries in {time.perf_counter() - start:.0f} s")
    print(f"One command: {cost_of('similar', run, index.images['path'][0], cache=Cache().folder.parent).seconds:.1f} s")


if __name__ == "__main__":
    {"features": features, "similar": similar}[sys.argv[1]](Path(sys.argv[2]))
