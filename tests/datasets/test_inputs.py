"""One messy folder and spreadsheet, through every command, beside their clean twins."""

import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from making import IDS_ONLY, save, scatter, tiny
from PIL import Image

import skinfold
from skinfold import InputError

CLASSES = ["NA", "10", "黑色素瘤"]
EXIF = Image.Exif()
EXIF[274] = 6
# Each keeps the pixels exactly.
FORMS = {
    "turned.png": lambda image, path: image.transpose(Image.Transpose.ROTATE_90).save(path, exif=EXIF),
    "turned.TIF": lambda image, path: image.transpose(Image.Transpose.ROTATE_90).save(path, exif=EXIF),
    "16 bits.png": lambda image, path: Image.fromarray(np.asarray(image.convert("L"), np.uint16) * 257).save(path),
    "palette, é.png": lambda image, path: image.convert("L").convert("P").save(path),
    "alpha #1.png": lambda image, path: image.convert("RGBA").save(path),
    "100%.webp": lambda image, path: image.save(path, lossless=True),
    "old.bmp": lambda image, path: image.save(path),
    "a png.JPG": lambda image, path: image.save(path, "PNG"),
    "ink.tiff": lambda image, path: image.convert("CMYK").save(path),
}
BAD = {"empty.jpg": "empty", "page.jpg": "not an image", "cut.png": "damaged", "huge.png": "120 megapixels"}
BAD |= {"dangling.jpg": "not there"}


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """Patient n has the files n.png and =n FORM, of one picture."""
    clean, messy = (tmp_path_factory.mktemp(name) for name in ("clean", "messy"))
    rows, sheet = [], (book := openpyxl.Workbook()).active
    sheet.append(["Skin clinic, 2026"])
    sheet.append([])
    sheet.append(["Photo", "Patient No", "DIAGNOSIS"])
    for n, (form, write) in enumerate([*FORMS.items()] * 3):
        picture = Image.fromarray(np.random.default_rng(n).integers(0, 256, (24, 32), np.uint8)).convert("RGB")
        label, patient = CLASSES[n // 9], f"{n // 2:03}"
        save(picture, clean / f"{n}.png")
        (path := messy / "export" / "all" / f"={n} {form}").parent.mkdir(parents=True, exist_ok=True)
        write(picture, path)
        rows.append((f"{n}.png", label, patient))
        sheet.append(
            [f"export\\all\\{path.name}" if n % 2 else f" {path.stem} ", patient, 10 if label == "10" else f"{label} "]
        )
        if n % 2:
            sheet.merge_cells(start_row=n + 3, end_row=n + 4, start_column=2, end_column=2)
    pd.DataFrame(rows, columns=["image", "label", "patient_id"]).to_csv(clean / "t.csv", index=False)

    folder = scatter(
        messy / "export/all", "._x.jpg", "__MACOSX/x.jpg", "a_segmentation.png", "no row.png", "no label.png"
    )
    Image.new("1", (12_000, 10_001)).save(folder / "huge.png")
    for name, content in {
        "empty.jpg": b"",
        "page.jpg": b"<html>",
        "cut.png": (clean / "0.png").read_bytes()[:99],
    }.items():
        (folder / name).write_bytes(content)
    (folder / "Thumbs.db").touch()
    (folder / "dangling.jpg").symlink_to("nowhere")
    (folder / "loop").symlink_to(messy)
    for name in [*BAD, "no file.jpg"]:
        sheet.append([name, "", "NA"])
    sheet.append(["no label.png", "", ""])
    book.save(messy / "clinic.xlsx")
    return clean, messy


@pytest.fixture(scope="module")
def run(twins, tmp_path_factory):
    return skinfold.run(twins[1], tmp_path_factory.mktemp("messy run") / "é, #1", **tiny(IDS_ONLY, folds=2))


def numbered(table):
    """In the order of the pictures, whatever their files are called."""
    return table.set_index(table["path"].str.extract(r"[/\\]=?(\d+)[^/\\]*$")[0].astype(int)).sort_index()


def check_rejected(result, *more):
    reasons = {path.replace("\\", "/").rpartition("/")[2]: why for path, why in result.rejected.to_numpy()}
    expected = BAD | {"no file.jpg": "no such file", "no row.png": "no row", "a_segmentation.png": "mask"}
    expected |= dict.fromkeys(more, "no label")
    assert reasons.keys() == expected.keys() and all(expected[name] in reasons[name] for name in expected)


def test_audit_finds_each_messy_file_identical_to_its_twin(twins, tmp_path):
    audit = skinfold.audit(twins, tmp_path / "out", ids="shared", quiet=True)
    assert audit.pairs["kind"].tolist() == ["identical"] * 27 and not audit.pairs["label_conflict"].any()
    assert audit.images["group"].nunique() == 14 + 1
    check_rejected(audit)


def test_run_keeps_names_ids_and_groups_and_accounts_for_every_file(run):
    images = numbered(skinfold.open_study(run.folder).images)
    assert images["label"].tolist() == np.repeat(CLASSES, 9).tolist()
    assert images["Patient No"].tolist() == [f"{n // 2:03}" for n in range(27)]
    assert images["group"].factorize()[0].tolist() == [n // 2 for n in range(27)]
    check_rejected(run, "no label.png")
    assert "Set aside 1: the file is empty" in run.report.read_text(encoding="utf-8")


def test_predict_gives_each_the_answer_of_its_twin(run, twins):
    model, (clean, messy) = skinfold.load_model(run.folder), twins
    expected = numbered(model.predict(clean)).drop(columns="path")
    for given, others in [
        (messy, 2),
        (messy / "clinic.xlsx", 2),
        ([(str(p), p.read_bytes()) for p in messy.glob("*/*/=*")], 0),
    ]:
        table = model.predict(given)
        is_twin = table["path"].str.contains("=")
        pd.testing.assert_frame_equal(numbered(table[is_twin])[expected.columns], expected)
        assert len(table) - 27 == (len(BAD) + others) * bool(others)


def test_validate_scores_the_twins_alike_and_knows_them_for_the_runs_own(run, twins, tmp_path):
    with pytest.raises(InputError, match="Everything overlaps"):
        skinfold.validate(run.folder, twins[0], tmp_path / "own", ids="separate", quiet=True)
    data = scatter(tmp_path / "data", *(f"{label}/{n}.png" for label in [*CLASSES, "2"] for n in range(3)))
    other = skinfold.run(data, tmp_path / "run", **tiny(IDS_ONLY, folds=2))
    clean, messy = (skinfold.validate(other.folder, each, tmp_path / each.name, quiet=True) for each in twins)
    columns = ["label", "predicted", "p_NA", "p_2"]
    pd.testing.assert_frame_equal(numbered(clean.tested())[columns], numbered(messy.tested())[columns])
    check_rejected(messy, "no label.png")


def test_score_reads_the_runs_own_table_with_its_odd_names(run, tmp_path):
    again = skinfold.score(run.folder, tmp_path / "out", settings={"resamples": 200}, quiet=True)
    pd.testing.assert_frame_equal(again.class_metrics, run.class_metrics, atol=1e-9)


def test_no_command_changes_a_source_file(twins, run):
    assert max(path.lstat().st_mtime for path in twins[1].glob("*/*/*")) <= (twins[1] / "clinic.xlsx").stat().st_mtime
    assert {path.name for path in twins[1].iterdir()} == {"export", "clinic.xlsx"}


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on memory")
def test_each_limit_is_refused_under_a_memory_cap(run, tmp_path):
    (tmp_path / "long.csv").write_text("label,p\n" + "1,1\n" * 10_000_000)
    (tmp_path / "wide.csv").write_text(
        "\n".join([",".join(f"c{n}" for n in range(10_000))] + ["1," * 9_999 + "1"] * 4_100)
    )
    with (tmp_path / "heavy.csv").open("wb") as table, (tmp_path / "heavy.jpg").open("wb") as image:
        table.truncate(2**29 + 1)
        image.truncate(2**30 + 1)
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "image", "stray"
    book.save(tmp_path / "stray.xlsx")
    Image.new("1", (30_000, 30_000)).save(tmp_path / "huge.png")
    scatter(tmp_path / "many", *(f"{n}/a.png" for n in range(201)))
    program = """if True:
        import resource, sys, psutil, skinfold
        model, _ = skinfold.load_model(sys.argv[1]), (skinfold.score, skinfold.run)
        resource.setrlimit(resource.RLIMIT_AS, [psutil.Process().memory_info().vms + 2**30] * 2)
        print(*model.predict(["huge.png", "heavy.jpg"])["reason"], sep="\\n")
        for name in ["long.csv", "wide.csv", "heavy.csv", "stray.xlsx", "many"]:
            try:
                (skinfold.run if name == "many" else skinfold.score)(name, "out", quiet=True)
            except skinfold.InputError as error:
                print(error)
    """
    said = subprocess.run([sys.executable, "-c", program, run.folder], cwd=tmp_path, capture_output=True, text=True)
    assert ["limit" in line for line in said.stdout.splitlines()] == [True] * 7, said.stderr
