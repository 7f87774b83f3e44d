"""Ids as spreadsheets and people leave them."""

import openpyxl
import pandas as pd
import pytest
from making import scatter
from reading import listed, read, tied, write

import skinfold
from skinfold import InputError

NAMES = "abcdef"


def with_ids(root, *ids):
    rows = [f"{name},{'xy'[n % 2]},{each}" for n, (name, each) in enumerate(zip(NAMES, ids, strict=True))]
    return listed(root, "\n".join(["image;label;patient_id", *(row.replace(",", ";", 2) for row in rows)]), NAMES)


@pytest.mark.parametrize(
    "ids",
    [
        ("P-01", "p01", "P 02", "P_02", "P03", "p03 "),
        ("1", "1.0", "2", "2,0", "'3", "3"),
        ("1-23", "1-23", "12-3", "12-3", "123 456 7890", "1234567890"),
        ("p", "ditto", "q", "〃", "r", "same"),
        ("4.51200500007E+11", "451200500007", "4.512E+11", "451200000000", "7", "7"),
    ],
)
def test_what_is_certain_is_put_right(tmp_path, ids):
    assert tied(read(with_ids(tmp_path, *ids))) == ["ab", "cd", "ef"]


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (("4.51200E+11", "4.51200E+11", "4,51201E+11", "1", "2", "3"), "rounded"),
        ([f"12345678901234{n}000" for n in (1, 1, 2, 2, 3, 3)], "rounded"),
        (("03-Dec", "03-Dec", "13-14", "13-14", "15-16", "15-16"), "into dates"),
        (("007", "7", "8", "8", "9", "9"), '"007" and "7" differ only in their leading zeros'),
        (("p", "", "q", "", "r", ""), "--blank-ids above"),
    ],
)
def test_the_rest_is_asked_about(tmp_path, ids, message):
    with pytest.raises(InputError, match=message):
        read(with_ids(tmp_path, *ids))


def test_the_answers_settle_it(tmp_path):
    data = with_ids(tmp_path / "1", "p", "", "q", "", "r", "")
    assert tied(read(data, blank_ids="above")) == ["ab", "cd", "ef"]
    assert tied(read(data, blank_ids="none")) == list(NAMES)
    data = with_ids(tmp_path / "2", "007", "7", "8", "8", "9", "9")
    assert tied(read(data, settings={"values.patientid.7": "007"})) == ["ab", "cd", "ef"]


def test_blanks_among_repeated_ids_are_no_id_and_are_counted(tmp_path):
    data = with_ids(tmp_path / "data", "p", "p", "", "q", "q", "#N/A")
    assert tied(read(data)) == ["ab", "c", "de", "f"]
    audit = skinfold.audit(data, tmp_path / "out", quiet=True)
    assert "no patient or lesion ids for 2 images" in audit.report.read_text(encoding="utf-8")


def test_a_workbook_that_cut_long_ids_is_refused(tmp_path):
    book = openpyxl.Workbook()
    for row in [
        ["image", "label", "patient"],
        *([name, "x", float(f"12345678901234{n}e4")] for n, name in enumerate("abc")),
    ]:
        book.active.append(row)
    book.save(scatter(tmp_path, "a.jpg", "b.jpg", "c.jpg") / "t.xlsx")
    with pytest.raises(InputError, match="rounded"):
        read(tmp_path)


def test_zeros_lost_between_sources_do_not_hide_a_shared_patient(tmp_path):
    scatter(tmp_path, "a.jpg", "b.jpg")
    write(tmp_path, train_csv="image,label,patient\na,x,007", test_csv="image,label,patient\nb,y,7")
    assert tied(read(tmp_path)) == ["ab"]
    with pytest.raises(InputError, match="--ids shared"):
        read(tmp_path / "train.csv", tmp_path / "test.csv")
    assert tied(read(tmp_path / "train.csv", tmp_path / "test.csv", ids="shared")) == ["ab"]


def test_validate_finds_the_runs_patients_under_ids_without_their_zeros(study, tmp_path):
    patient = study.images["patient_id"].loc[lambda ids: ids.str.contains("^.0", na=False)].iloc[0]
    text = f"image,label,patient\na,even spot,{patient[0]}-{int(patient[1:])}\nb,even spot,new"
    found = skinfold.validate(
        study.folder, listed(tmp_path / "data", text, "ab"), tmp_path / "out", ids="shared", quiet=True
    )
    assert found.tested()["path"].str[-5:].tolist() == ["b.jpg"]


def test_score_checks_its_ids_too(tmp_path):
    table = pd.DataFrame({"label": [0, 1] * 3, "p": 0.4, "patient_id": ["4.51200E+11"] * 6})
    table.to_csv(tmp_path / "p.csv", index=False)
    with pytest.raises(InputError, match="rounded"):
        skinfold.score(tmp_path / "p.csv", tmp_path / "out", quiet=True)
