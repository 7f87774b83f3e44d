"""The one decoder and the one resize: file bytes to the upright sRGB picture that a viewer shows."""

import io
import warnings
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

pillow_heif.register_heif_opener()
# Pillow warns from 89 megapixels; MAX_PIXELS is the limit that applies.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # about odd tags, which viewers pass over too

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".heic", ".heif", ".tif", ".tiff", ".bmp", ".gif"}
)
# Photographs that are not read. Most RAW files are TIFFs, of which Pillow would take the small preview.
UNDECODED = {".dcm": "DICOM", ".dicom": "DICOM", ".psd": "Photoshop", ".jxl": "JPEG XL"} | dict.fromkeys(
    [".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".raf", ".orf", ".rw2", ".pef", ".srw", ".raw"], "RAW"
)
MAX_PIXELS, MAX_FILE_BYTES = 120_000_000, 2**30
LEAST_SIDE = 320  # a JPEG is decoded at 1/2, 1/4 or 1/8 size while both sides stay this long

_TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Unreadable(Exception):
    """The file is not a picture that can be used. The message is the cause."""


@dataclass(frozen=True)
class Picture:
    """An RGB image, perhaps reduced, with the upright size and the format of its file."""

    image: Image.Image
    width: int
    height: int
    format: str


def is_picture(path: Path) -> bool:
    """By its header alone. DICOM counts, so that it is refused by name."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as stream:
            return _is_dicom(stream.read(132)) or bool(Image.open(stream, formats=FORMATS))
    except Exception as error:  # the codecs share no base class
        return isinstance(error, Image.DecompressionBombError)


def _is_dicom(data: bytes) -> bool:
    return data[128:132] == b"DICM"


def _undecoded(kind: str) -> Unreadable:
    return Unreadable(f"a {kind} file, which must be exported as JPEG or PNG")


def read_file(path: Path) -> bytes:
    if kind := UNDECODED.get(path.suffix.lower()):
        raise _undecoded(kind)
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
    if isinstance(data, bytes) and _is_dicom(data):
        raise _undecoded("DICOM")
    too_large = f"over the limit of {MAX_PIXELS // 10**6} megapixels"
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS) if isinstance(data, bytes) else data
        width, height = image.size
        if width * height > MAX_PIXELS:
            raise Unreadable(too_large)
        file_format = "JPEG" if image.format == "MPO" else str(image.format)
        tiff_tags = dict(getattr(image, "tag_v2", {})) if _is_deep(image) else {}
        image = image.copy() if image is data else image
        image.draft(None, (least_side, least_side))
        wide = image.width > image.height
        image.load()
        turn = _turn_of(image)
        image = _to_srgb(image, tiff_tags)
        image = image if turn is None else image.transpose(turn)
        if wide != (image.width > image.height):
            width, height = height, width
        return Picture(image, width, height, file_format)
    except Image.DecompressionBombError:
        raise Unreadable(too_large) from None
    except UnidentifiedImageError:
        raise Unreadable("not an image in a known format") from None
    except Unreadable:
        raise
    except Exception as error:  # the codecs share no base class, and no one file may stop the others
        raise Unreadable(f"damaged image: {' '.join(str(error).split()) or type(error).__name__}") from None


def _turn_of(image: Image.Image) -> Image.Transpose | None:
    """None where the EXIF is damaged, as in a viewer. ImageOps.exif_transpose would fail on any odd tag."""
    try:
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:
        return None


def to_square(image: Image.Image, size: int) -> np.ndarray:
    """A model's input: the whole frame, never a crop, as size x size x 3 bytes."""
    return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC))


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith("I") or image.mode == "F"


def _to_bytes(image: Image.Image, tiff_tags: dict[int, Any]) -> Image.Image:
    """Of a deep grey image. Pillow's own conversion clips at 255, and ignores a TIFF whose zero is white."""
    values = np.nan_to_num(np.asarray(image, np.float32))
    if image.mode.startswith("I;16"):
        white = 2 ** tiff_tags.get(ExifTags.Base.BitsPerSample, (16,))[0] - 1
    else:  # these formats do not say what white is
        white = next((each for each in (1, 255, 65535) if values.max() <= each), values.max())
    values = values * (255 / white)
    is_negative = tiff_tags.get(ExifTags.Base.PhotometricInterpretation) == 0
    return Image.fromarray((255 - values if is_negative else values).round().clip(0, 255).astype(np.uint8))


def _to_srgb(image: Image.Image, tiff_tags: dict[int, Any]) -> Image.Image:
    profile = image.info.get("icc_profile")
    if _is_deep(image):
        image = _to_bytes(image, tiff_tags)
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
