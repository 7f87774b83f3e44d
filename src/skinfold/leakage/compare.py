"""Laying one frame over another and measuring how far their pixels agree."""

from dataclasses import dataclass

import cv2
import numpy as np

from skinfold.leakage.align import Alignment, corners
from skinfold.leakage.features import SKIN, Frame

_BLOCK = 16
_LEAST_BLOCKS = 6
_LEAST_AREA = 32**2
_LEAST_SIDE = 112  # a smaller overlap is enlarged to this, so that it still holds coarse shapes

Planes = list[np.ndarray]


@dataclass(frozen=True)
class Agreement:
    """Correlations of band-passed pixels where two frames overlap.

    Those of texture are taken block by block, so that a caption or a ruler cannot carry them.
    """

    coarse: float  # of shapes, over the whole overlap
    medium: float  # of texture, in the median block
    fine: float  # of finer texture, in the median block
    skin: float  # `medium` over the blocks that are skin-coloured in either frame
    inner: float  # `medium`'s lower quartile over the blocks among the matched keypoints
    best: float  # `fine` in the best tenth of the blocks
    clash: float  # the share of blocks where both frames show skin, and not the same skin
    echo: float  # how well the frames also agree at another offset, as a tiled watermark or a weave does
    pattern: float  # how well the plainer frame agrees with itself at an offset
    cover: float  # the share of the wider view that the overlap takes
    shared: float  # the share of the overlap's content that padding does not hide in the other frame


def compare(a: Frame, b: Frame, alignment: Alignment, least_coarse: float) -> Agreement | None:
    """None where the overlap is too small to judge, or its shapes agree less than `least_coarse`."""
    matrix, matched = alignment.matrix, b.points[alignment.inliers[1], 0]
    if abs(np.linalg.det(matrix[:, :2])) > 1:  # work at the scale of the frame that shows less detail
        a, b, matrix, matched = b, a, cv2.invertAffineTransform(matrix), a.points[alignment.inliers[0], 0]
    area, outline = overlap(a, b, matrix)
    if area < _LEAST_AREA:
        return None
    zoom = max(1.0, _LEAST_SIDE / np.sqrt(area))
    low, high = np.floor(outline.min(axis=0) + 0.5), outline.max(axis=0)
    size = (np.ceil((high - low) * zoom / _BLOCK) * _BLOCK).astype(int).tolist()
    onto = np.array([[zoom, 0, -zoom * low[0]], [0, zoom, -zoom * low[1]]])
    shrink = np.sqrt(abs(np.linalg.det(matrix[:, :2])))
    grey_a, regions_a = _warped(a, onto @ np.vstack([matrix, [0, 0, 1]]), size, shrink)
    grey_b, regions_b = _warped(b, onto, size)

    valid = (cv2.min(regions_a, regions_b) > 0).astype(np.float32)
    used = _shrunk(valid, _BLOCK) > 0.7
    if used.sum() < _LEAST_BLOCKS:
        return None
    full = [grey_a * valid, grey_b * valid, valid]
    half = [_shrunk(plane, 2) for plane in full]
    ours, theirs = _evened(_band([_shrunk(plane, 2) for plane in half]))
    coarse = float(np.vdot(ours, theirs) / np.sqrt(np.vdot(ours, ours) * np.vdot(theirs, theirs) + 1e-3))
    if coarse < least_coarse:
        return None

    texture = _band(half)
    medium, fine = _by_block(texture, _BLOCK // 2), _by_block(_band(full), _BLOCK)[used]
    is_skin = _shrunk((cv2.max(regions_a, regions_b) == SKIN).astype(np.float32), _BLOCK) > 0.6
    skin = _shrunk((cv2.min(regions_a, regions_b) == SKIN).astype(np.float32), _BLOCK)
    both_skin = cv2.erode(skin, np.ones((3, 3))) > 0.9
    # A near-white background may count as padding in only one of two copies, and then it hides nothing.
    hidden = ((regions_a > 0) != (regions_b > 0)) & (cv2.min(grey_a, grey_b) < 230)
    among = np.zeros(used.shape, np.uint8)
    if len(matched):
        blocks = (np.column_stack([matched.real, matched.imag]) - low) * zoom // _BLOCK
        cv2.fillConvexPoly(among, cv2.convexHull(blocks.astype(np.int32)), 1)

    def over(blocks: np.ndarray, quantile: float) -> float:
        return _quantile(medium[used & blocks] if (used & blocks).sum() >= _LEAST_BLOCKS else medium[used], quantile)

    return Agreement(
        coarse=coarse,
        medium=_quantile(medium[used], 0.5),
        fine=_quantile(fine, 0.5),
        skin=over(is_skin, 0.5),
        inner=over(among > 0, 0.25),
        best=_quantile(fine, 0.9),
        clash=float((both_skin & (medium < 0.5))[used].mean()),
        echo=_echo(_evened(texture)),
        pattern=min(_pattern(a.grey), _pattern(b.grey)),
        cover=float(area / max(a.grey.size * shrink**2, b.grey.size)),
        shared=float(valid.sum() / (valid.sum() + hidden.sum())),
    )


def overlap(a: Frame, b: Frame, matrix: np.ndarray) -> tuple[float, np.ndarray]:
    """The area and the outline, in b's pixels, of the part of b that a covers."""
    # Edges that coincide, as a copy's do, are a degenerate case for OpenCV, so b is grown by a hair.
    margin = corners(b) + np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]], np.float32) * np.float32(0.013)
    area, outline = cv2.intersectConvexConvex(cv2.convexHull(corners(a, matrix)), cv2.convexHull(margin))
    return (float(area), outline.reshape(-1, 2)) if area > 0 else (0.0, np.zeros((0, 2)))


def textures(a: Frame, from_a: np.ndarray, b: Frame, from_b: np.ndarray, side: int) -> Planes:
    """Of both frames where they overlap in a square, into which a is reduced and b is only moved."""
    grey_a, regions_a = _warped(a, from_a, [side, side], np.sqrt(np.linalg.det(from_a[:, :2])))
    grey_b, regions_b = _warped(b, from_b, [side, side])
    valid = (cv2.min(regions_a, regions_b) > 0).astype(np.float32)
    return _evened(_band([grey_a * valid, grey_b * valid, valid]))


def _warped(frame: Frame, matrix: np.ndarray, size: list[int], shrink: float = 1) -> Planes:
    """Its grey and its regions. It first loses the detail that it would not have at `shrink` of its size."""
    grey = cv2.GaussianBlur(frame.grey, (0, 0), 0.5 * np.sqrt(shrink**-2 - 1)) if shrink < 0.85 else frame.grey
    return [
        cv2.warpAffine(grey, matrix, size, borderMode=cv2.BORDER_REPLICATE),
        cv2.warpAffine(frame.regions, matrix, size, flags=cv2.INTER_NEAREST),
    ]


def _band(planes: Planes) -> Planes:
    """Both pictures between blurs of 1 and 3 pixels. The third plane is the mask, whose edge leaves no mark."""
    sharp = [cv2.GaussianBlur(plane, (5, 5), 1) for plane in planes]
    soft = [cv2.GaussianBlur(plane, (15, 15), 3) for plane in planes]
    by_sharp, by_soft = planes[2] / (sharp[2] + 1e-6), planes[2] / (soft[2] + 1e-6)
    return [sharp[n] * by_sharp - soft[n] * by_soft for n in (0, 1)]


def _evened(bands: Planes) -> Planes:
    """With local contrast evened out, so that one strong edge does not decide."""
    levels = [cv2.blur(cv2.blur(band * band, (13, 13)), (13, 13)) for band in bands]
    return [band / np.sqrt(level + (0.1 * level.mean() + 1e-3)) for band, level in zip(bands, levels, strict=True)]


def _by_block(bands: Planes, block: int) -> np.ndarray:
    ours, theirs = bands
    return _shrunk(ours * theirs, block) / np.sqrt(_shrunk(ours * ours, block) * _shrunk(theirs * theirs, block) + 1e-4)


def _pattern(grey: np.ndarray) -> float:
    half = _shrunk(grey, 2).astype(np.float32)
    return _echo(2 * _evened([cv2.GaussianBlur(half, (5, 5), 1) - cv2.GaussianBlur(half, (15, 15), 3)]))


def _echo(bands: Planes) -> float:
    """The highest separate peak of the cross-correlation, as a share of the one at no offset."""
    height, width = bands[0].shape
    rows, columns = cv2.getOptimalDFTSize(height * 3 // 2), cv2.getOptimalDFTSize(width * 3 // 2)
    spectra = [cv2.dft(cv2.copyMakeBorder(b, 0, rows - height, 0, columns - width, cv2.BORDER_CONSTANT)) for b in bands]
    product = cv2.mulSpectrums(spectra[0], spectra[1], 0, conjB=True)
    cross = np.fft.fftshift(cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT))
    peaks = np.where(cross == cv2.dilate(cross, np.ones((7, 7), np.uint8)), cross, 0)
    peaks[rows // 2 - 3 : rows // 2 + 4, columns // 2 - 3 : columns // 2 + 4] = 0
    return float(peaks.max() / max(cross[rows // 2, columns // 2], 1e-3))


def _quantile(values: np.ndarray, share: float) -> float:
    return float(np.sort(values)[int(share * (len(values) - 1))])


def _shrunk(image: np.ndarray, factor: int) -> np.ndarray:
    return cv2.resize(image, (image.shape[1] // factor, image.shape[0] // factor), interpolation=cv2.INTER_AREA)
