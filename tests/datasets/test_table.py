import openpyxl
import pandas as pd
import pytest

from skinfold.datasets.tables.reader import read_table
from skinfold.errors import InputError
from skinfold.files import read_csv, write_csv

CLEAN = "image,label,patient_id\n007,NA,p1\nb c,黑色素瘤,\nd,None,p3\n"
EXPECTED = [["007", "NA", "p1"], ["b c", "黑色素瘤", ""], ["d", "None", "p3"]]


def table_of(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    return read_table(tmp_path / "t.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Clinic list,,\n\n" + CLEAN.replace("\n", "\n,,\n"),
        "Exported:,2024-01-01\n" + CLEAN,
        "Photograph,,Patient\n" + CLEAN,
        "Lesions, by patient\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("p1\n", "p1\nimage,label,patient_id\n"),
        CLEAN.replace("黑色素瘤,", "黑色素瘤").replace("007", "\xa0007\u200b"),
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    table = table_of(tmp_path, text)
    assert list(table.columns) == ["image", "label", "patient_id"]
    assert table.to_numpy().tolist() == EXPECTED


def test_decimal_commas_do_not_pass_for_the_delimiter(tmp_path):
    assert table_of(tmp_path, "image;size, mm\na;1,5\nb;2,5\n").to_numpy().tolist() == [["a", "1,5"], ["b", "2,5"]]


def test_a_nameless_index_column_does_not_hide_the_header(tmp_path):
    assert list(table_of(tmp_path, ",image,label\n0,a,x\n1,b,y\n").columns) == ["column 1", "image", "label"]


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("image,label\na,nævus\n", "cp1252", "--encoding"),
        ("image,label\na,x\nb,melanoma, NOS\nc,x\n", "utf-8", "row 3"),
        ('image,label\na,"x\nb,y\nc,y\n', "utf-8", "never closed"),
        ("image,label,label\na,x,y\n", "utf-8", "more than one column"),
        ("\n\n", "utf-8", "empty"),
    ],
)
def test_ambiguous_tables_name_the_cause(tmp_path, text, encoding, message):
    with pytest.raises(InputError, match=message):
        table_of(tmp_path, text, encoding)


@pytest.mark.parametrize("form", ["{}\n{}\n", "{} \r\n\r\n{}", "{}\r{}", "[{},\n{}]"])
def test_json_records_keep_their_numbers_as_written(tmp_path, form):
    records = (
        '{"image": "007", "id": 12345678901234567890, "dx": ["MEL"]}',
        '{"image": "b", "dx": null, "at": {"mm": 1.50}}',
    )
    (tmp_path / "t.jsonl").write_bytes(form.format(*records).encode())
    table = read_table(tmp_path / "t.jsonl")
    assert [list(table), *table.to_numpy().tolist()] == [
        ["image", "id", "dx", "at.mm"],
        ["007", "12345678901234567890", "MEL", ""],
        ["b", "", "", "1.50"],
    ]


def test_a_named_encoding_is_used(tmp_path):
    (tmp_path / "t.csv").write_bytes(CLEAN.encode("utf-16"))
    assert read_table(tmp_path / "t.csv", encoding="utf-16").to_numpy().tolist() == EXPECTED


def test_workbooks_keep_whole_numbers_and_fill_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    for row in [["My study"], [], ["image", "label", "patient"], ["007", 1, 12], ["008", 10, None], ["009", 2, None]]:
        book.active.append(row)
    book.active.merge_cells("A1:C1")
    book.active.merge_cells("C4:C5")
    book.save(tmp_path / "t.xlsx")
    expected = [["007", "1", "12"], ["008", "10", "12"], ["009", "2", ""]]
    assert read_table(tmp_path / "t.xlsx").to_numpy().tolist() == expected

    book.copy_worksheet(book.active)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="--sheet"):
        read_table(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx", sheet="Sheet Copy").to_numpy().tolist() == expected


def test_a_failed_write_names_its_file_and_leaves_the_old_one(tmp_path, monkeypatch):
    def full(path, data):
        path.touch()
        raise OSError(28, "No space left on device")

    (tmp_path / "t.csv").write_text("old")
    monkeypatch.setattr(type(tmp_path), "write_bytes", full)
    with pytest.raises(OSError, match=r"t\.csv"):
        write_csv(tmp_path / "t.csv", pd.DataFrame({"a": [1]}))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_text_stays_text_in_spreadsheets_and_reads_back(tmp_path):
    texts = ["=1+1", "@x", "+a", "-1", "'=1", "'plain", "NA", "007", "a,b\nc"]
    write_csv(tmp_path / "t.csv", pd.DataFrame({"=h": texts, "n": -1.5}))
    raw = pd.read_csv(tmp_path / "t.csv", dtype=str, keep_default_na=False)
    assert raw["'=h"].tolist()[:4] == ["'=1+1", "'@x", "'+a", "-1"]
    assert read_csv(tmp_path / "t.csv", "n").to_dict("list") == {"=h": texts, "n": [-1.5] * len(texts)}
