"""Overlays that strangers' photographs share: none of them may make a link."""

from collections.abc import Callable

from PIL import Image, ImageDraw, ImageFont


def _caption(draw: ImageDraw.ImageDraw, width: int, height: int) -> None:
    draw.rectangle((0, 0.84 * height, width, height), fill="white")
    text = "Figure 2. Dept. of Dermatology, 2019"
    draw.text((0.03 * width, 0.88 * height), text, fill="black", font=ImageFont.load_default(width / 18))


def _ruler(draw: ImageDraw.ImageDraw, width: int, height: int) -> None:
    draw.rectangle((0.05 * width, 0.03 * height, 0.95 * width, 0.22 * height), fill=(236, 232, 214))
    for tick in range(41):
        x = width * (0.08 + 0.021 * tick)
        draw.line((x, 0.03 * height, x, height * (0.08 if tick % 5 else 0.12)), fill="black")
        if tick % 5 == 0:
            draw.text((x, 0.13 * height), str(tick), "black", ImageFont.load_default(height / 15), anchor="ma")


def _watermark(draw: ImageDraw.ImageDraw, width: int, height: int) -> None:
    font = ImageFont.load_default(width / 7)
    draw.multiline_text(
        (width / 2, height / 2), "© SkinAtlas\npreview", (255, 255, 255, 150), font, "mm", align="center"
    )


def _tiled(draw: ImageDraw.ImageDraw, width: int, height: int) -> None:
    font = ImageFont.load_default(width / 14)
    for row in range(9):
        for column in range(-1, 3):
            draw.text(
                (width * (column + row % 2 / 2) / 2.6, height * row / 9), "stockphoto", (255, 255, 255, 110), font
            )


def _sparsely_tiled(draw: ImageDraw.ImageDraw, width: int, height: int) -> None:
    font = ImageFont.load_default(width / 17)
    for row in range(5):
        for column in range(3):
            draw.text((width * (column + row % 2 / 3) / 3, height * (row + 0.3) / 5), "© DermNet", (0, 0, 0, 90), font)


def _vignette(draw: ImageDraw.ImageDraw, width: int, height: int) -> None:
    radius, thickness = 0.55 * min(width, height), max(width, height)
    draw.circle((width / 2, height / 2), radius + thickness, outline="black", width=thickness)


STAMPS: dict[str, Callable[[ImageDraw.ImageDraw, int, int], None]] = {
    "caption": _caption,
    "ruler": _ruler,
    "watermark": _watermark,
    "tiled watermark": _tiled,
    "sparsely tiled watermark": _sparsely_tiled,
    "vignette": _vignette,
}


def stamped(image: Image.Image, stamp: str) -> Image.Image:
    marked = image.convert("RGB")
    STAMPS[stamp](ImageDraw.Draw(marked, "RGBA"), *marked.size)
    return marked
