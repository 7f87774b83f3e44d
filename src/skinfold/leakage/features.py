"""What the audit keeps of each picture: a small grey frame, its SIFT keypoints and a thumbnail."""

import io
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from skinfold.files import Arrays
from skinfold.images.decode import Picture
from skinfold.images.store import ImageStore, View

FRAME_SIDE = 224  # a frame has this side's area, in the picture's own shape
KEYPOINTS = 400
THUMBNAIL_SIDE = 200

PADDING, CONTENT, SKIN = 0, 1, 2


@dataclass(frozen=True)
class Frame:
    """`points` holds each keypoint's position and its pose (size and direction), as complex numbers.

    `regions` says which pixels are padding, content or skin-coloured content.
    """

    grey: np.ndarray
    regions: np.ndarray
    points: np.ndarray
    descriptors: np.ndarray

    def without(self, keypoints: np.ndarray) -> "Frame":
        """The frame with these keypoints unable to match, and the pixels around them counted as padding."""
        regions, descriptors = self.regions.copy(), self.descriptors.copy()
        descriptors[keypoints] = 0
        for position, pose in self.points[keypoints].tolist():
            cv2.circle(regions, (round(position.real), round(position.imag)), round(5 + abs(pose)), PADDING, -1)
        return Frame(self.grey, regions, self.points, descriptors)


def _frame(picture: Picture) -> Arrays:
    aspect = np.sqrt(np.clip(picture.width / picture.height, 1 / 16, 16))
    size = round(FRAME_SIDE * aspect), round(FRAME_SIDE / aspect)
    small = picture.image.resize(size, Image.Resampling.BICUBIC)
    grey, red, blue = cv2.split(cv2.cvtColor(np.asarray(small), cv2.COLOR_RGB2YCrCb))
    regions = _content(grey) * (CONTENT + ((red > 134) & (blue < 132))).astype(np.uint8)

    # Skin is low in contrast, so the detector's threshold is too, and the strongest points are kept.
    sift = cv2.SIFT.create(KEYPOINTS, contrastThreshold=0.008, enable_precise_upscale=True)
    found, raw = sift.detectAndCompute(cv2.createCLAHE(2.0, (4, 4)).apply(grey), None)
    table = np.array([(-k.response, *k.pt, k.size, k.angle) for k in found]).reshape(-1, 5)
    order = np.lexsort(table.T[::-1])[:KEYPOINTS]
    _, x, y, diameter, angle = table[order].T
    raw = raw[order] if len(found) else np.zeros((0, 128), np.float32)
    root = np.sqrt(raw / np.maximum(raw.sum(axis=1, keepdims=True), 1))  # RootSIFT: Arandjelović and Zisserman 2012
    pose = diameter * np.exp(1j * np.radians(angle))
    return {
        "grey": grey,
        "regions": regions,
        "points": np.stack([x, y, pose.real, pose.imag], axis=1).astype(np.float32),
        "descriptors": (root * 512).round().clip(0, 255).astype(np.uint8),
    }


def _content(grey: np.ndarray) -> np.ndarray:
    """0 on black or white that reaches the edge: a vignette, a margin, the corners of a rotated copy."""
    blank = cv2.morphologyEx(((grey < 14) | (grey > 250)).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    _, patches = cv2.connectedComponents(np.pad(blank, 1, constant_values=1))
    return 1 - cv2.dilate((patches == 1).view(np.uint8)[1:-1, 1:-1], np.ones((7, 7), np.uint8))


def _thumbnail(picture: Picture) -> Arrays:
    small, jpeg = picture.image.copy(), io.BytesIO()
    small.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BILINEAR)
    small.info.clear()  # or the photograph's own comment would be saved with it
    small.save(jpeg, "JPEG", quality=70)
    return {"jpeg": np.frombuffer(jpeg.getvalue(), np.uint8)}


FRAME = View("frame", _frame)
THUMBNAIL = View("thumbnail", _thumbnail)


def as_frame(arrays: Arrays) -> Frame:
    return Frame(arrays["grey"], arrays["regions"], arrays["points"].view(np.complex64), arrays["descriptors"])


def thumbnail(store: ImageStore, key: str) -> bytes:
    return store.get(THUMBNAIL, key)["jpeg"].tobytes()
