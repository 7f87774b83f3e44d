import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from making import IDS_ONLY, by_name, photograph, save, scatter
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from scipy.ndimage import gaussian_filter
from stamps import STAMPS, stamped

import skinfold
from skinfold.datasets.synthetic import draw_skin, photograph_of


def audited(tmp_path, images, **keywords):
    for name, image in images.items():
        save(image, tmp_path / "data" / f"{name}.jpg", quality=90)
    return skinfold.audit(tmp_path / "data", tmp_path / "audit", quiet=True, **keywords)


def partition(audit):
    groups = pd.Series(by_name(audit.images, "group")).rename(lambda name: name.removesuffix(".jpg"))
    return {frozenset(members.index) for _, members in groups.groupby(groups) if len(members) > 1}


def recompressed(image):
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=35)
    return Image.open(stream)


def with_noise(image, spread, seed):
    noise = np.random.default_rng(seed).normal(0, spread, np.shape(image))
    return Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))


COPIES = {
    "resized": lambda image: image.resize((150, 150)),
    "recompressed": lambda image: recompressed(image.resize((250, 250))),
    "mirrored": lambda image: ImageOps.mirror(image.resize((250, 250))),
    "turned": lambda image: image.resize((250, 250)).transpose(Image.Transpose.ROTATE_90),
    "grey": lambda image: image.resize((250, 250)).convert("L"),
}
EDITS = {
    "cropped": lambda image: image.crop((70, 50, 210, 180)),
    "trimmed": lambda image: image.crop((12, 12, 250, 250)),
    "rotated": lambda image: ImageOps.flip(image).rotate(33, Image.Resampling.BICUBIC),
    "recoloured": lambda image: (
        ImageEnhance.Contrast(Image.merge("RGB", image.split()[::-1])).enhance(1.3).crop((20, 0, 256, 240))
    ),
    "stretched": lambda image: image.crop((20, 20, 236, 236)).resize((300, 210)),
    "captioned": lambda image: stamped(image, "caption"),
}


def test_every_kind_of_copy_and_edit_joins_its_original_and_no_other(tmp_path):
    images = {}
    for seed, (name, edit) in enumerate((COPIES | EDITS).items()):
        images |= {f"{name}-original": photograph(seed), name: edit(photograph(seed))}
    audit = audited(tmp_path, images | {f"stranger{n}": photograph(100 + n) for n in range(15)})
    assert partition(audit) == {frozenset([name, f"{name}-original"]) for name in COPIES | EDITS}
    assert {name for name, role in by_name(audit.images, "role").items() if role == "copy"} == {
        f"{c}.jpg" for c in COPIES
    }


def test_a_copy_on_a_background_that_is_not_quite_white_is_still_a_copy(tmp_path):
    images = {"white": ImageOps.expand(photograph(0), 40, "white")}
    images["dimmed"] = images["white"].point(lambda value: min(value, 245)).resize((300, 300))
    assert audited(tmp_path, images).pairs["kind"].tolist() == ["copy"]


def test_second_photographs_and_the_tiles_of_a_collage(tmp_path):
    random = np.random.default_rng(6)
    skin, collage = draw_skin(random, 0.5), Image.new("RGB", (512, 512))
    images = {"first": photograph_of(skin, random), "second": photograph_of(skin, random), "collage": collage}
    for n in range(4):
        images[f"tile{n}"] = photograph(n)
        collage.paste(photograph(n), (256 * (n % 2), 256 * (n // 2)))
    audit = audited(tmp_path, images)
    assert partition(audit) == {frozenset(["first", "second"]), frozenset(images) - {"first", "second"}}
    assert set(audit.images["role"]) == {"original"}


def wide_view_and_close_up(seed):
    """Of a small, nearly round mole. The close-up is at another angle, and shows a tenth as much skin."""
    random, (y, x) = np.random.default_rng(seed), np.mgrid[-300:300, -300:300]
    fine, coarse = (each / each.std() for each in (gaussian_filter(random.normal(size=x.shape), n) for n in (3, 9)))
    mole = (4 * (1 - np.hypot(x, y) / 24 + 0.08 * coarse)).clip(0, 1)
    shade = (1 - 0.6 * mole) * (1 + 0.004 * fine + 0.004 * coarse)
    shade *= 1 + 0.05 * np.roll(fine, 99, axis=0) * (np.hypot(x, y) > 150)  # which takes the wide view's keypoints
    skin = Image.fromarray((shade[..., None] * [222, 172, 140]).clip(0, 255).astype(np.uint8))
    turned = skin.rotate(random.uniform(0, 360), Image.Resampling.BICUBIC)
    return skin.resize((256, 256)), turned.resize((256, 256), box=(215, 200, 405, 390))


def test_a_close_up_is_tied_to_its_wide_view_at_any_angle_and_not_to_other_moles(tmp_path):
    views = {f"{n}{end}": view for n in range(8) for end, view in zip("ab", wide_view_and_close_up(n), strict=True)}
    strangers = {f"stranger{n}": wide_view_and_close_up(100 + n)[n % 2] for n in range(8)}
    assert partition(audited(tmp_path, views | strangers)) == {frozenset([f"{n}a", f"{n}b"]) for n in range(8)}


def test_a_crop_of_any_corner_is_found_although_the_index_favours_the_centre(tmp_path):
    boxes = [(x, y, x + 110, y + 110) for x in (0, 146) for y in (0, 146)] * 2
    images = {f"{n}a": photograph(n) for n in range(8)}
    images |= {f"{n}b": photograph(n).crop(box) for n, box in enumerate(boxes)}
    assert partition(audited(tmp_path, images)) == {frozenset([f"{n}a", f"{n}b"]) for n in range(8)}


def test_smooth_pictures_find_their_copies_and_blank_ones_link_nothing(tmp_path):
    images = {f"blank{n}": Image.new("RGB", (200, 150), (40 * n,) * 3) for n in range(7)}
    for n in range(8):
        smooth = photograph(n).filter(ImageFilter.GaussianBlur(6))
        images |= {f"a{n}": smooth, f"b{n}": with_noise(smooth.transpose(n % 7).resize((200, 200)), 4, n)}
    assert partition(audited(tmp_path, images)) == {frozenset([f"a{n}", f"b{n}"]) for n in range(8)}


def test_very_noisy_copies_are_found(tmp_path):
    images = {
        f"{n}{end}": with_noise(photograph(n), spread, n) for n in range(8) for end, spread in [("a", 0), ("b", 25)]
    }
    assert partition(audited(tmp_path, images)) == {frozenset([f"{n}a", f"{n}b"]) for n in range(8)}


@pytest.mark.parametrize("stamp", STAMPS)
def test_an_overlay_links_no_strangers_and_hides_no_copy(tmp_path, stamp):
    images = {f"{n}": stamped(photograph(n), stamp) for n in range(24)}
    assert partition(audited(tmp_path, images | {"again": images["0"].resize((230, 230))})) == {
        frozenset(["0", "again"])
    }


def test_an_overlay_does_not_crowd_out_second_photographs(tmp_path):
    random, images = np.random.default_rng(0), {}
    for n in range(16):
        skin = draw_skin(random, 0.5)
        images |= {f"{n}{take}": stamped(photograph_of(skin, random), "ruler") for take in "ab"}
    found = partition(audited(tmp_path, images))
    assert found <= {frozenset([f"{n}a", f"{n}b"]) for n in range(16)} and len(found) >= 14


def test_one_photograph_under_many_overlays_or_erased_patches_is_not_taken_for_a_backdrop(tmp_path):
    random, images = np.random.default_rng(0), {}
    for n in range(8):
        images[f"erased{n}"] = photograph(0)
        for corner in random.integers(0, 200, (2, 2)).tolist():
            images[f"erased{n}"].paste(Image.new("RGB", (55, 55), ("black", "grey")[n % 2]), corner)
    marked = {stamp: stamped(photograph(1), stamp) for stamp in STAMPS if stamp != "tiled watermark"}
    marked["plain"] = photograph(1)
    assert partition(audited(tmp_path, images | marked)) == {frozenset(images), frozenset(marked)}


@pytest.mark.parametrize("colour", [(70, 90, 140), (150, 105, 75)], ids=["blue", "skin-coloured"])
def test_one_couch_links_no_patients(tmp_path, colour):
    random, images = np.random.default_rng(0), {}
    weave = sum(grain * gaussian_filter(random.normal(size=(420, 320, 1)), grain) for grain in (1.5, 4))
    couch = Image.fromarray((colour * (1 + 0.5 * weave)).clip(0, 255).astype(np.uint8))
    for n in range(12):
        shape, (left, top) = Image.new("L", (150, 200)), random.integers(0, 20, 2).tolist()
        ImageDraw.Draw(shape).ellipse((0, 0, 150, 200), 255)
        images[f"{n}"] = couch.crop((left, top, left + 300, top + 400))
        images[f"{n}"].paste(photograph(n).resize(shape.size), tuple(random.integers(20, 130, 2)), shape)
    assert audited(tmp_path, images).pairs.empty


def test_copies_under_two_labels_are_left_out_unless_the_labels_agree_after_mapping(tmp_path):
    images = {
        "a/1": photograph(1),
        "b/2": photograph(1).resize((200, 200)),
        "c/3": photograph(1).crop((0, 0, 190, 190)),
    }
    audit = audited(tmp_path, images)
    assert sorted(by_name(audit.rejected, "reason")) == ["1.jpg", "2.jpg"]
    assert audit.pairs["label_conflict"].all() and list(by_name(audit.images, "role")) == ["3.jpg"]
    mapped = skinfold.audit(tmp_path / "data", tmp_path / "mapped", positive="c", quiet=True)
    assert by_name(mapped.images, "role") == {"1.jpg": "original", "2.jpg": "copy", "3.jpg": "original"}


def test_mslds_others_conflicts_only_with_mpox(tmp_path):
    for number, label in [(1, "Chickenpox"), (2, "Monkeypox")]:
        save(photograph(number), tmp_path / f"msld/Others/NM0{number}_01.jpg")
        save(photograph(number), tmp_path / f"more/{label}/{label}.jpg")
    audit = skinfold.audit([tmp_path / "msld", tmp_path / "more"], tmp_path / "audit", quiet=True)
    assert by_name(audit.images, "role") == {"Chickenpox.jpg": "original", "NM01_01.jpg": "copy"}
    assert audit.overlap["related"].tolist() == [2, 2]


def test_the_users_own_split_is_checked(tmp_path):
    images = {f"{split}/{'ab'[n % 2]}/{n}": photograph(n) for n, split in enumerate(["train"] * 4 + ["test"] * 2)}
    audit = audited(tmp_path, images | {"test/a/leak": EDITS["cropped"](photograph(0))})
    assert audit.own_splits.to_dict("records") == [{"split": "test", "images": 3, "related": 1}]
    assert "1 of 3 test images have a related image" in audit.report.read_text(encoding="utf-8")


def test_the_link_that_chains_two_patients_is_named(tmp_path):
    scatter(tmp_path / "data", *(f"{patient}/{patient}{patient}/{n}.png" for patient in "pq" for n in range(12)))
    images = {"p/pp/whole": photograph(0), "q/qq/part": EDITS["cropped"](photograph(0)), "q/rr/0": photograph(1)}
    (chain,) = audited(tmp_path, images).chains.itertuples()
    assert {chain.path_a[-8:], chain.path_b[-8:]} == {"hole.jpg", "part.jpg"}
    assert (chain.group_size, chain.joined) == (26, 13)


def test_a_shortcut_is_found_and_an_innocent_cue_is_not(tmp_path):
    random = np.random.default_rng(0)
    for n in range(80):
        side = 20 + 10 * (n % 2) + random.integers(5)
        save(
            Image.fromarray(random.integers(0, 256, (side, side, 3), np.uint8)),
            tmp_path / f"data/{n % 2}/{n}.{'png' if n % 4 < 2 else 'bmp'}",
        )
    audit = skinfold.audit(tmp_path / "data", tmp_path / "audit", settings=IDS_ONLY, quiet=True)
    auc = audit.shortcuts.set_index("cue")["auc"]
    assert auc["image size"] > 0.95 and auc["file type"] < 0.6 and "source" not in auc
    assert "from image size alone" in audit.report.read_text(encoding="utf-8")


def test_random_labels_score_by_chance_with_the_audit_and_high_without(tmp_path):
    random = np.random.default_rng(0)
    edits = [COPIES["mirrored"], EDITS["trimmed"], EDITS["stretched"], lambda image: image.crop((0, 20, 230, 256))]
    for n, label in enumerate(random.permutation([0, 1] * 30)):
        original = photograph(n)
        for image in [original, *(edit(original) for edit in edits)]:
            save(image, tmp_path / f"data/{label}/{random.integers(10**9)}.jpg")
    longer = {"head.epochs": 30, "head.learning_rate": 0.01, "head.dropout": 0, "weights.test_resnet": "random"}
    one = {"backbones": ["test_resnet"], "quiet": True}
    longer |= {"image_size": 64, "resamples": 200}
    honest = skinfold.run(tmp_path / "data", tmp_path / "honest", settings=longer, **one)
    leaky = skinfold.run(tmp_path / "data", tmp_path / "leaky", settings=longer | IDS_ONLY, **one)
    auc = honest.metric("auc")
    assert honest.images["group"].nunique() == 60
    assert auc["value"] < 0.62 and auc["ci_low"] < 0.5
    assert leaky.metric("auc")["value"] > 0.9
    assert honest.naive.set_index("metric")["naive"]["auc"] > 0.85


def test_the_audit_needs_no_labels_no_torch_and_no_main_guard(tmp_path):
    for n in range(2):
        save(photograph(0).resize((200 + n, 200)), tmp_path / f"data/{n}.jpg")
    (tmp_path / "script.py").write_text(
        "import sys, skinfold\n"
        "print(len(skinfold.audit('data', 'audit', quiet=True).pairs), {'torch', 'faiss'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True).stdout.split() == [
        b"1",
        b"set()",
    ]


def test_strips_and_specks_are_audited(tmp_path):
    images = {f"{size}": photograph(n).resize(size) for n, size in enumerate([(900, 9), (9, 900), (2, 2), (64, 64)])}
    assert audited(tmp_path, images).pairs.empty


def test_one_image_alone(tmp_path):
    assert audited(tmp_path, {"only": photograph(0)}).images["group"].tolist() == ["g000001"]
