import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from skinfold.cache import Cache
from skinfold.errors import InputError
from skinfold.images import store as store_module
from skinfold.images.decode import Unreadable, decode, to_square
from skinfold.images.store import ImageStore, square_view

RAMP = np.linspace(20, 230, 48 * 64).reshape(48, 64).astype(np.uint8)
PICTURE = Image.fromarray(np.dstack([RAMP, RAMP[::-1], 255 - RAMP]))


def encoded(image, file_format, **options):
    stream = io.BytesIO()
    image.save(stream, file_format, **options)
    return stream.getvalue()


def pixels(data):
    return np.asarray(decode(data).image).astype(int)


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP"])
def test_formats_give_the_picture(file_format):
    assert np.abs(pixels(encoded(PICTURE, file_format)) - np.asarray(PICTURE)).mean() < 4


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP", "HEIF", "AVIF"])
def test_exif_rotation_is_applied_once(file_format):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture = decode(encoded(PICTURE.transpose(Image.Transpose.ROTATE_90), file_format, exif=exif.tobytes()))
    assert (picture.width, picture.height) == PICTURE.size
    assert np.abs(np.asarray(picture.image).astype(int) - np.asarray(PICTURE)).mean() < 4


@pytest.mark.parametrize("file_format", ["PNG", "TIFF"])
def test_sixteen_bits_are_scaled_not_clipped(file_format):
    assert (pixels(encoded(Image.fromarray(RAMP.astype(np.uint16) * 257), file_format))[..., 0] == RAMP).all()


def tiff(values, bits, white_is_zero=False, data=None):
    data, (height, width) = data or values.tobytes(), values.shape
    tags = {
        256: width,
        257: height,
        258: bits,
        259: 1,
        262: 1 - white_is_zero,
        273: 8,
        277: 1,
        278: height,
        279: len(data),
    }
    tags[339] = 3 if values.dtype.kind == "f" else 1
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<I", 8 + len(data)) + data + struct.pack("<H", len(tags)) + entries + bytes(4)


def test_deep_tiffs_are_never_inverted_white_or_black():
    twelve = np.unpackbits((RAMP.astype(float) * 4095 / 255).round().astype(">u2").view(np.uint8)).reshape(-1, 16)
    for data in [
        tiff(65535 - RAMP.astype("<u2") * 257, 16, white_is_zero=True),
        tiff(RAMP, 12, data=np.packbits(twelve[:, 4:]).tobytes()),
        tiff(RAMP.astype("<f4") / 255, 32),
        tiff(RAMP.astype("<f4"), 32),
        tiff(RAMP.astype("<u4"), 32),
    ]:
        assert (pixels(data)[..., 0] == RAMP).all()


@pytest.mark.parametrize("orientation", range(9))
def test_every_orientation_is_as_pillows_even_beside_a_malformed_tag(orientation):
    def with_tags(*tags):
        entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
        return encoded(PICTURE, "JPEG", exif=b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4))

    turned, text_for_a_number = (274, 3, 1, bytes([orientation])), (296, 2, 4, b"abc")
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(with_tags(turned)))))
    assert np.array_equal(pixels(with_tags(turned, text_for_a_number)), expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF"])
def test_a_spoilt_header_gives_a_picture_or_a_cause(file_format):
    whole, random, outcomes = encoded(PICTURE, file_format), np.random.default_rng(0), set()
    for place, byte in random.integers([160, 256], size=(100, 2)):
        try:
            outcomes.add(decode(whole[:place] + bytes([byte]) + whole[place + 1 :]).image.mode)
        except Unreadable:
            outcomes.add("unreadable")
    assert outcomes <= {"RGB", "unreadable"} and "unreadable" in outcomes


def test_cmyk_palette_and_transparency_look_as_in_a_viewer():
    assert np.abs(pixels(encoded(PICTURE.convert("CMYK"), "JPEG")) - np.asarray(PICTURE)).mean() < 4
    assert np.abs(pixels(encoded(PICTURE.quantize(), "PNG")) - np.asarray(PICTURE)).mean() < 4
    assert (pixels(encoded(Image.new("RGBA", (4, 4), (9, 9, 9, 0)), "PNG")) == 255).all()


def test_a_colour_profile_is_converted_to_srgb():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    shown = pixels(encoded(Image.new("RGB", (4, 4), (200, 80, 10)), "PNG", icc_profile=swapped))
    assert np.abs(shown[0, 0] - [10, 80, 200]).max() <= 2


def test_a_damaged_colour_profile_is_ignored_as_viewers_do():
    assert (pixels(encoded(PICTURE, "PNG", icc_profile=b"nonsense" * 30)) == np.asarray(PICTURE)).all()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "not an image"),
        (encoded(PICTURE, "JPEG", quality=100)[:-300], "truncated"),
        (encoded(Image.new("1", (12_000, 10_001)), "PNG")[:200], "120 megapixels"),
    ],
    ids=["empty", "html", "truncated", "huge"],
)
def test_bad_files_name_the_cause(data, cause):
    with pytest.raises(Unreadable, match=cause):
        decode(data)


def test_a_large_jpeg_is_decoded_reduced_and_keeps_its_whole_frame():
    large = Image.new("RGB", (4000, 3000), "white")
    large.paste("red", (3600, 0, 4000, 3000))
    picture = decode(encoded(large, "JPEG"))
    assert (picture.image.size, picture.width, picture.height) == ((500, 375), 4000, 3000)
    assert to_square(picture.image, 224)[100, -1, 1] < 10


@pytest.fixture
def scanned(tmp_path):
    PICTURE.save(tmp_path / "a.png")
    store = ImageStore(Cache(tmp_path / "cache"))
    return store, store.scan(tmp_path / "a.png", [square_view(32)]).key


def test_each_file_is_decoded_once(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(store_module, "decode", lambda *given: calls.append(1) or decode(*given))
    PICTURE.save(tmp_path / "a.png")
    for _ in range(2):
        store = ImageStore(Cache(tmp_path / "cache"))
        store.get(square_view(32), store.scan(tmp_path / "a.png", [square_view(32), square_view(64)]).key)
    assert len(calls) == 1


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:-9] + b"123456789", lambda data: b""])
def test_a_damaged_cache_entry_is_made_again(scanned, damage):
    store, key = scanned
    entry = next((store.cache.folder / "square-32").glob("*.pack"))
    entry.write_bytes(damage(entry.read_bytes()))
    assert (store.get(square_view(32), key)["rgb"] == to_square(PICTURE, 32)).all()


def test_a_file_that_changes_midway_is_noticed(scanned, tmp_path):
    store, key = scanned
    PICTURE.rotate(5).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="changed while"):
        store.get(square_view(48), key)


def test_the_cache_is_private(scanned):
    assert scanned[0].cache.folder.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("file_format", ["JPEG", "WEBP"])
def test_no_wrong_byte_in_the_exif_stops_a_picture_from_being_read(file_format):
    (exif := Image.Exif())[274] = 6
    whole, tags = encoded(PICTURE, file_format, exif=exif), exif.tobytes()[6:]
    for place in range(whole.index(tags), whole.index(tags) + len(tags)):
        for byte in (0, 2, 255):
            assert sorted(pixels(whole[:place] + bytes([byte]) + whole[place + 1 :]).shape) == [3, 48, 64]


def test_any_fault_in_a_codec_makes_only_that_file_unreadable(monkeypatch):
    data = encoded(PICTURE, "JPEG")
    monkeypatch.setattr(Image.Image, "convert", lambda *_: [][0])
    with pytest.raises(Unreadable, match="damaged image"):
        decode(data)
