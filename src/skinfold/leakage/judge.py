"""Deciding, from geometry and pixels, whether two images are related and how."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skinfold.leakage.align import Alignment
from skinfold.leakage.compare import Agreement
from skinfold.leakage.features import Frame
from skinfold.leakage.groups import COPY

RELATED = "related"  # a crop, an edit, a tile of a collage or a second photograph
KINDS = (RELATED, COPY)  # weakest first

# A link needs all of one row. The more keypoints agree, the less the pixels must: strangers' faces and hands
# align on a few points and look alike in outline, while a tile of a collage has many points among other content.
_ENOUGH = (
    # inliers, coarse, medium, fine, inner
    (4, 0.80, 0.75, -1.0, -1.0),
    (6, 0.78, 0.50, -1.0, -1.0),
    (12, 0.70, 0.42, -1.0, -1.0),
    (22, 0.35, 0.60, -1.0, 0.45),
    (35, 0.30, 0.35, 0.30, -1.0),
)
# Whole frames have no freedom in their alignment, so chance has less room. Noise or blur weakens a copy's agreement
# everywhere alike, whereas strangers with lesions of one shape agree only along that outline.
_ENOUGH_FOR_WHOLE_FRAMES = ((0, 0.80, 0.60, -1.0, 0.30), (0, 0.55, 0.35, 0.14, 0.20))
# The likest of thousands of moles agrees in shape and in coarser texture, but not in the finest.
_ENOUGH_FOR_SPOTS = ((0, 0.80, 0.70, 0.45, -1.0),)
_LEAST_SKIN = 0.35
_MOST_ECHO = 0.45
_EXACT = 0.99  # coarse agreement that no overlay can give to different photographs
_WITNESS_INLIERS, _WITNESSES = 10, 3
_COPY_SHIFT = 0.006  # of the diagonal, at any corner; a second shot from a steady hand is barely more


@dataclass(frozen=True)
class Evidence:
    """`regions` is the overlap's outline in each frame, and `shift` how far it is from being all of both."""

    a: int
    b: int
    alignment: Alignment
    pixels: Agreement
    regions: tuple[np.ndarray, np.ndarray]
    shift: float

    @property
    def inliers(self) -> int:
        return self.alignment.inliers.shape[1]

    @property
    def score(self) -> float:
        return (self.pixels.coarse + self.pixels.medium + self.pixels.fine) / 3


def least_coarse(alignment: Alignment) -> float:
    """Below this a pair is neither a link nor a witness to an overlay, so the rest need not be measured."""
    return -1.0 if alignment.inliers.shape[1] >= _WITNESS_INLIERS else min(row[1] for row in _rows(alignment))


def find_overlays(evidence: list[Evidence]) -> dict[int, np.ndarray]:
    """For each image that has any, the keypoints on a caption, watermark, ruler or backdrop.

    They are those that match, in the same framing, several images which otherwise show something else.
    """
    witnessed: dict[int, Counter[int]] = {}
    for each in evidence:
        zoom = np.sqrt(abs(np.linalg.det(each.alignment.matrix[:, :2])))
        is_framed_alike = 0.85 < zoom < 1 / 0.85 and each.pixels.cover > 0.7
        differs = each.pixels.coarse < min(each.pixels.best - 0.05, 0.93)
        # One photograph under several captions, or with patches erased, agrees wherever both show skin.
        is_occluded = each.pixels.skin > 0.8 and each.pixels.clash < 0.03 and not _is_periodic(each.pixels)
        if each.inliers >= _WITNESS_INLIERS and is_framed_alike and differs and not is_occluded:
            for image, keypoints in zip((each.a, each.b), each.alignment.inliers, strict=True):
                witnessed.setdefault(image, Counter()).update(keypoints.tolist())
    overlays = {
        image: np.array(sorted(keypoint for keypoint, count in counts.items() if count > 1))
        for image, counts in witnessed.items()
        if sum(count >= _WITNESSES for count in counts.values()) >= _WITNESS_INLIERS // 2
    }
    # An image with too few witnesses of its own carries the overlay too, if that is what it matches in several.
    matched: dict[int, list[np.ndarray]] = {}
    for each in evidence:
        for side, (known, new) in enumerate([(each.a, each.b), (each.b, each.a)]):
            if known not in overlays or new in overlays or each.inliers < _WITNESS_INLIERS:
                continue
            if np.isin(each.alignment.inliers[side], overlays[known]).mean() > 0.8:
                matched.setdefault(new, []).append(each.alignment.inliers[1 - side])
    return overlays | {new: np.unique(np.concatenate(each)) for new, each in matched.items() if len(each) >= _WITNESSES}


def rests_on_overlay(evidence: Evidence, overlays: dict[int, np.ndarray], frame: Callable[[int], Frame]) -> bool:
    """Whether the alignment lays one image's overlay on the other's, which would explain their agreement."""
    if evidence.a not in overlays or evidence.b not in overlays:
        return False
    ours, theirs = (frame(image).points[overlays[image]] for image in (evidence.a, evidence.b))
    (xx, xy, x), (yx, yy, y) = evidence.alignment.matrix
    moved = ours.real * complex(xx, yx) + ours.imag * complex(xy, yy)
    gaps = np.abs((moved + np.array([complex(x, y), 0]))[:, None] - theirs)
    landed = ((gaps[..., 0] < 3) & (gaps[..., 1] < 0.3 * np.abs(theirs[:, 1]))).any(axis=1).sum()
    return bool(landed >= max(3, 0.1 * min(len(ours), len(theirs))))


def kind_of(evidence: Evidence, overlays: dict[int, np.ndarray], frame: Callable[[int], Frame]) -> str | None:
    """One of `KINDS`, or None if the images are not related."""
    pixels = evidence.pixels
    measured = evidence.inliers, pixels.coarse, pixels.medium, pixels.fine, pixels.inner
    if not any(
        all(value >= least for value, least in zip(measured, row, strict=True)) for row in _rows(evidence.alignment)
    ):
        return None
    # A few blocks match exactly, and the rest not at all.
    is_patchy = pixels.best > 0.85 and pixels.fine < 0.3 and pixels.medium < 0.55
    is_exact = pixels.coarse > _EXACT and pixels.cover > 0.5
    is_doubtful = is_patchy or _is_periodic(pixels) or rests_on_overlay(evidence, overlays, frame)
    if pixels.skin < _LEAST_SKIN or (is_doubtful and not is_exact):
        return None
    is_whole = evidence.shift < _COPY_SHIFT and pixels.shared > 0.9
    return COPY if is_whole and pixels.coarse > 0.97 and pixels.medium > 0.9 else RELATED


def _is_periodic(pixels: Agreement) -> bool:
    # A small overlap holds too few tiles of a watermark to echo, so there the whole frames' pattern counts for more.
    return pixels.echo > _MOST_ECHO or pixels.pattern > (0.5 if pixels.cover > 0.5 else 0.3)


def _rows(alignment: Alignment) -> list[tuple[float, ...]]:
    if inliers := alignment.inliers.shape[1]:
        return [row for row in _ENOUGH if inliers >= row[0]]
    return list(_ENOUGH_FOR_SPOTS if alignment.by_spots else _ENOUGH_FOR_WHOLE_FRAMES)
