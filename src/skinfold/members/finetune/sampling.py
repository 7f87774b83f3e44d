"""Every random choice of an epoch, drawn beforehand from the job's own stream.

The step is then a plain function of its inputs. That lets it be captured, lets jobs run side by side
without disturbing each other, and makes a resumed job equal an uninterrupted one.
"""

from dataclasses import dataclass

import numpy as np

from skinfold.recipe.tuning import Tuning
from skinfold.splits.training_sets import Examples

_LEAST_ZOOM, _MOST_TILT, _BRIGHTNESS, _TINT = 0.7, np.pi / 12, 0.2, 0.05


@dataclass(frozen=True)
class EpochSampler:
    """`depths` has each drop-path layer's share of the drop-path rate."""

    classes: int
    image_size: int
    depths: tuple[float, ...]

    @property
    def widths(self) -> dict[str, int]:
        """The numbers that a step takes for each image, in order."""
        fixed = {"rates": 2, "blend": 1, "box": 4, "warp": 6, "gain": 3}
        return fixed | {"targets": self.classes, "keep": len(self.depths)}

    def epoch(
        self, examples: Examples, tuning: Tuning, epoch: int, scale: float, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows of each batch (steps x batch), and their numbers (steps x batch x widths). Batches are all full."""
        shape = steps_in(len(examples.rows), tuning), tuning.batch_size
        chosen = _sample(examples.labels, shape, tuning.sampler == "balanced", random)
        blend, box, own_share = _mixing(shape[0], self.image_size, tuning, random)
        smooth = np.eye(self.classes)[examples.labels[chosen]] * (1 - tuning.label_smoothing)
        smooth += tuning.label_smoothing / self.classes
        dropped = tuning.drop_path * np.array(self.depths)
        rate = scale * _schedule(epoch + (np.arange(shape[0]) + 0.5) / shape[0], tuning)
        numbers = {
            "rates": rate[:, None, None] * [tuning.learning_rate, tuning.head_learning_rate],
            "blend": blend[:, None, None],
            "box": box[:, None],
            "warp": _warps(shape, random),
            "gain": random.uniform(1 - _BRIGHTNESS, 1 + _BRIGHTNESS, (*shape, 1))
            * random.uniform(1 - _TINT, 1 + _TINT, (*shape, 3)),
            "targets": own_share[:, None, None] * smooth + (1 - own_share[:, None, None]) * np.roll(smooth, 1, axis=1),
            "keep": (random.random((*shape, len(dropped))) >= dropped) / (1 - dropped),
        }
        parts = [np.broadcast_to(numbers[name], (*shape, width)) for name, width in self.widths.items()]
        return examples.rows[chosen], np.concatenate(parts, axis=2, dtype=np.float32)


def steps_in(images: int, tuning: Tuning) -> int:
    return -(-images // tuning.batch_size)


def _sample(labels: np.ndarray, shape: tuple[int, int], balanced: bool, random: np.random.Generator) -> np.ndarray:
    if not balanced:
        return np.resize(random.permutation(len(labels)), shape)
    weights = 1 / np.bincount(labels)[labels]
    return random.choice(len(labels), shape, p=weights / weights.sum())


def _schedule(epochs_done: np.ndarray, tuning: Tuning) -> np.ndarray:
    if tuning.schedule != "cosine":
        return np.ones_like(epochs_done)
    warm_up = min(tuning.warm_up_epochs, tuning.epochs / 2)
    falling = (1 + np.cos(np.pi * (epochs_done - warm_up) / (tuning.epochs - warm_up))) / 2
    return np.where(epochs_done < warm_up, epochs_done / max(warm_up, 1e-9), falling)


def _mixing(
    steps: int, side: int, tuning: Tuning, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each step: MixUp's blend, CutMix's box (top, left, bottom, right), and how much of an image stays its own.

    With both switched on, a step takes one or the other (Zhang et al. 2018; Yun et al. 2019).
    """
    cuts = (random.random(steps) < 0.5) if tuning.mixup and tuning.cutmix else np.full(steps, bool(tuning.cutmix))
    alpha = np.where(cuts, tuning.cutmix, tuning.mixup).clip(1e-6)
    share = random.beta(alpha, alpha) if tuning.mixup or tuning.cutmix else np.ones(steps)
    centre, half = random.uniform(0, side, (steps, 2)), (cuts * side * np.sqrt(1 - share) / 2)[:, None]
    box = np.hstack([centre - half, centre + half]).round().clip(0, side)
    blend = np.where(cuts, 1, share)
    return blend, box, blend * (1 - (box[:, 2:] - box[:, :2]).prod(axis=1) / side**2)


def _warps(shape: tuple[int, int], random: np.random.Generator) -> np.ndarray:
    """Affine maps: skin has no up or left, so any flip and right-angle turn, with a tilt, a zoom and a shift."""
    angle = random.integers(4, size=shape) * np.pi / 2 + random.uniform(-_MOST_TILT, _MOST_TILT, shape)
    zoom, flip = random.uniform(_LEAST_ZOOM, 1, shape), random.choice([-1, 1], shape)
    across, down = (1 - zoom) * random.uniform(-1, 1, (2, *shape))
    cos, sin = zoom * np.cos(angle), zoom * np.sin(angle)
    return np.stack([flip * cos, -sin, across, flip * sin, cos, down], axis=-1)
