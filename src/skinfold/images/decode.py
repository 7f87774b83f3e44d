"""The one decoder and the one resize: file bytes to the upright sRGB picture that a viewer shows."""

import io
import warnings
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

pillow_heif.register_heif_opener()
# Pillow warns from 89 megapixels; MAX_PIXELS is the limit that applies.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".heic", ".heif", ".tif", ".tiff", ".bmp", ".gif"}
)
MAX_PIXELS, MAX_FILE_BYTES = 120_000_000, 2**30
LEAST_SIDE = 320  # a JPEG is decoded at 1/2, 1/4 or 1/8 size while both sides stay this long


class Unreadable(Exception):
    """The file is not a picture that can be used. The message is the cause."""


@dataclass(frozen=True)
class Picture:
    """An RGB image, perhaps reduced, with the upright size and the format of its file."""

    image: Image.Image
    width: int
    height: int
    format: str


def read_file(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise Unreadable("a link to a file that is not there" if path.is_symlink() else "not a regular file")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise Unreadable("over the limit of 1 GiB a file")
        return path.read_bytes()
    except OSError as error:
        raise Unreadable(f"cannot be opened: {error.strerror}") from None


def decode(data: bytes | Image.Image, least_side: int = LEAST_SIDE) -> Picture:
    """Of a file's bytes, or of an image that the caller has opened, which is left as it is."""
    if not data:
        raise Unreadable("the file is empty")
    too_large = f"over the limit of {MAX_PIXELS // 10**6} megapixels"
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS) if isinstance(data, bytes) else data
        width, height = image.size
        if width * height > MAX_PIXELS:
            raise Unreadable(too_large)
        file_format = "JPEG" if image.format == "MPO" else str(image.format)
        image = image.copy() if image is data else image
        image.draft(None, (least_side, least_side))
        wide = image.width > image.height
        image.load()
        if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
            ImageOps.exif_transpose(image, in_place=True)
        if wide != (image.width > image.height):
            width, height = height, width
        return Picture(_to_srgb(image), width, height, file_format)
    except Image.DecompressionBombError:
        raise Unreadable(too_large) from None
    except UnidentifiedImageError:
        raise Unreadable("not an image in a known format") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, ImageCms.PyCMSError) as error:
        raise Unreadable(f"damaged image: {' '.join(str(error).split())}") from None


def to_square(image: Image.Image, size: int) -> np.ndarray:
    """A model's input: the whole frame, never a crop, as size x size x 3 bytes."""
    return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC))


def _to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow's own conversion clips at 255, which turns a 16-bit picture white.
        full = 1 if image.mode == "F" else 65535
        image = Image.fromarray((np.asarray(image, np.float32) * (255 / full)).round().clip(0, 255).astype(np.uint8))
    alpha = None
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
    if image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("RGB")
    transform = _transform(profile, image.mode) if profile else None
    image = transform.apply(image) if transform else image.convert("RGB")
    if alpha is not None:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
    return image


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """The conversion to sRGB. None where viewers ignore the profile: it is damaged, or for another space."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
    except OSError:
        return None
    if source.profile.xcolor_space.strip() != {"L": "GRAY"}.get(mode, mode):
        return None
    # Without its one-pixel cache, a transform can be shared between threads.
    return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE)
