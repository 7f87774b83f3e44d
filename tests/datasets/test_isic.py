"""The ISIC layouts, label maps, and the two merged sets."""

import shutil

import pandas as pd
import pytest
from making import by_name, scatter

import skinfold
from skinfold import InputError
from skinfold.commands.reading import read_data
from skinfold.commands.request import resolve
from skinfold.datasets.labels.diagnoses import SEVEN, class_for, same_class
from skinfold.datasets.layouts.isic import read_isic
from skinfold.datasets.tables.reader import read_table

A, B, C = (f"ISIC_000000{n}" for n in (1, 2, 3))
LAYOUTS = {
    "ISIC 2017": (
        {"truth.csv": f"image_id,melanoma,seborrheic_keratosis\n{A},1.0,0.0\n{B},0.0,1.0\n{C},0.0,0.0"}
        | {"in/meta.csv": f"image_id,age_approximate,sex\n{A},55,female\n{B},unknown,male\n{C},30,male"},
        ["MEL", "BKL", "NV"],
    ),
    "ISIC 2018": (
        {"truth.csv": f"image,MEL,NV,BCC,AKIEC,BKL,DF,VASC\n{A},0,0,0,1,0,0,0\n{B},0,0,0,1,0,0,0\n{C},1,0,0,0,0,0,1"}
        | {"groups.csv": f"image,lesion_id,diagnosis_confirm_type\n{A},HAM_0000001,x\n{B},HAM_0000001,x\n{C},,x"},
        ["AK", "AK"],
    ),
    "ISIC 2019": (
        {
            "truth.csv": "image,MEL,NV,BCC,AK,BKL,DF,VASC,SCC,UNK,score_weight\n"
            f"{A},0,0,0,0,0,0,0,1,0,1\n{B},0,0,1,0,0,0,0,0,0,1\n{C},0,0,0,0,0,0,0,0,1,1"
        },
        ["SCC", "BCC"],
    ),
    "ISIC 2020": (
        {
            "truth.csv": "image_name,patient_id,diagnosis,benign_malignant,target\n"
            f"{A},IP_0000001,lentigo NOS,benign,0\n{B},IP_0000001,melanoma,malignant,1\n"
            f"{C},IP_0000002,unknown,benign,0",
            "duplicates.csv": f"image_name_1,image_name_2\n{A},{C}",
        },
        ["BKL", "MEL"],
    ),
    "ISIC 2024": (
        {
            "truth.csv": f"isic_id,malignant\n{A},1.0\n{B},1.0\n{C},0.0",
            "supplement.csv": f"isic_id,lesion_id,iddx_1,iddx_2,iddx_3\n{A},IL_0000001,Malignant,Malignant melanocytic "
            f"proliferations (Melanoma),Melanoma in situ\n{B},IL_0000002,Malignant,Sarcomas,Kaposi\n{C},,Benign,,",
            "in/metadata.csv": f"isic_id,patient_id\n{A},IP_0000001\n{B},IP_0000001\n{C},IP_0000002",
        },
        ["MEL", "other cancer"],
    ),
    "ISIC Archive": ({"metadata.csv": f"isic_id,diagnosis\n{A},vascular lesion\n{B},scar\n{C},"}, ["VASC", "scar"]),
}


def read(data, **keywords):
    return read_data(resolve(data, None, keywords | {"quiet": True}), need_labels=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_its_labels_and_ids(tmp_path, layout):
    tables, labels = LAYOUTS[layout]
    scatter(tmp_path, *(f"in/{name}.jpg" for name in (A, B, C)), f"in/{A}_superpixels.png")
    for name, text in tables.items():
        (tmp_path / name).write_text(text)
    manifest = read(tmp_path)
    assert manifest.sources[tmp_path.name].layout.startswith(layout)
    assert manifest.images["label"].tolist() == labels
    assert sum(not path.endswith(".csv") for path, _ in manifest.rejected) == 4 - len(labels)
    first, second = map(set, manifest.images["ids"][:2])
    assert f"\nimage\n{A}" in first and bool(first & second) == (layout in ("ISIC 2018", "ISIC 2020", "ISIC 2024"))


def test_a_label_column_overrides_the_layout_and_any_name_of_a_class_serves(tmp_path):
    scatter(tmp_path, *(f"{name}.jpg" for name in (A, B, C)))
    (tmp_path / "truth.csv").write_text(LAYOUTS["ISIC 2020"][0]["truth.csv"])
    assert read(tmp_path, label_column="target").images["label"].tolist() == ["0", "1", "0"]
    assert read(tmp_path, positive="melanoma").images["label"].tolist() == ["other", "MEL"]


@pytest.mark.parametrize(
    "text",
    [
        "ours,class\nMM1,MEL\nmole,NV\nwart,\nabsent,DF\n",
        "wart,\nmm1,MEL\nMole,NV\n",
        "\ufeffOur label;Class;Note\r\nMM1 ;melanoma;\r\n\r\nmole;NV;x\r\nmole;nv;\r\nwart;;\r\n",
    ],
)
def test_a_label_map_as_people_save_it(tmp_path, text):
    data = scatter(tmp_path / "data", "MM1/1.png", "mole/2.png", "wart/3.png", "Basal cell carcinoma/4.png", "x/5.png")
    (tmp_path / "map.csv").write_text(text, encoding="utf-8", newline="")
    manifest = read(data, label_map=tmp_path / "map.csv", recipe="ham20000")
    assert by_name(manifest.images, "label") == {"1.png": "MEL", "2.png": "NV", "4.png": "BCC"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\nmole,NV\nMole,MEL", "two classes"),
        ("class,ours\nNV,mole", "first column"),
        ("class,ours\nwart,wart\nNV,mole", "first column"),
        ("mole\nwart", "two columns"),
    ],
)
def test_an_ambiguous_label_map_is_refused(tmp_path, text, message):
    data = scatter(tmp_path / "data", "mole/1.png", "wart/2.png")
    (tmp_path / "map.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read(data, label_map=tmp_path / "map.csv")
    with pytest.raises(InputError, match="--label-map"):
        read(data, recipe="ham20000")


def test_the_counts_from_the_real_tables(shared, tmp_path):
    export = read_isic(read_table(shared / "tables/BCN20000_archive_export.csv")).labels.value_counts()
    assert export[SEVEN].tolist() == [4636, 5647, 3676, 1088, 1551, 168, 151] and export["SCC"] == 559
    data = [shared / name for name in ("tables", "ham10000", "isic2017_part")]
    built = skinfold.build_ham20000(data, tmp_path / "ham.csv", quiet=True)
    assert built.counts.loc["Union"].tolist() == [5103, 18066, 3323, 867, 2845, 239, 253, 30696]
    assert built.counts.loc["Without BCN20000"].tolist() == [2246, 13860, 514, 130, 1707, 115, 142, 18714]
    assert built.ledger["reason"].str.contains("BCN20000").sum() == 11982
    assert len(built.table) + len(built.ledger) == 2000 + 10015 + 25331 + 33126
    assert built.table["label"].eq("NV").sum() == 6851

    ham = pd.read_csv(shared / "ham10000/HAM10000_metadata.csv").query("dx == 'nv'")
    is_kept = ham["image_id"].isin(built.table["image"].str.extract(r"(ISIC_\d+)")[0])
    assert is_kept.groupby(ham["lesion_id"]).nunique().eq(1).all() and 0.4 < is_kept.mean() < 0.6
    images = read(tmp_path / "ham.csv", recipe="ham20000").images
    assert len(images) == built.table["image"].str.endswith(".jpg").sum() > 6000


def test_the_options_of_ham20000(tmp_path):
    names = {"ISIC 2019": "ISIC_000001", "ISIC 2024": "ISIC_000002"}
    for layout, prefix in names.items():
        for name, text in LAYOUTS[layout][0].items():
            (tmp_path / layout / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / layout / name).write_text(text.replace("ISIC_000000", prefix))
    out = tmp_path / "out/ham.csv"
    with pytest.raises(InputError, match=r"Metadata\.csv"):
        skinfold.build_ham20000(tmp_path, out, quiet=True)
    (tmp_path / "meta.csv").write_text("image,lesion_id\nISIC_0000012,BCN_0000001")
    assert skinfold.build_ham20000(tmp_path, out, with_bcn=True, quiet=True).table["label"].tolist() == ["BCC"]
    table = skinfold.build_ham20000(tmp_path, out, with_2024=True, quiet=True).table
    assert table[["label", "patient_id"]].to_numpy().tolist() == [["MEL", "IP_0000001"]]
    with pytest.raises(InputError, match="did not build it"):
        skinfold.build_ham20000(tmp_path, tmp_path / "meta.csv", quiet=True)


def test_the_mpox_merge_counts_a_file_once_and_keeps_its_patients_together(tmp_path):
    v1 = scatter(tmp_path / "v1", "Monkey Pox/M01_01.jpg", "Others/NM01_01.jpg", "Others_augmented/NM01_01_03.jpg")
    v2 = scatter(tmp_path / "v2", "f1/Train/Monkeypox/MKP_07_02.jpg", "f1/Test/Measles/MSL_01_01.jpg")
    shutil.copy(v1 / "Monkey Pox/M01_01.jpg", v2 / "f1/Train/Monkeypox/MKP_07_01.jpg")
    built = skinfold.build_mpox([v1, v2], tmp_path / "mpox.csv", quiet=True)
    assert built.counts["All"].tolist() == [4, 3, 876, 1] and len(built.ledger) == 2
    images = read(tmp_path / "mpox.csv").images
    ids = by_name(images, "ids")
    assert set(ids["M01_01.jpg"]) & set(ids["MKP_07_02.jpg"]) and not set(ids["M01_01.jpg"]) & set(ids["NM01_01.jpg"])
    assert images["augmented"].sum() == 1 and set(images["label"]) == {"Monkeypox", "other"}


def test_a_kind_belongs_to_its_class_but_stands_neither_for_it_nor_for_another_kind():
    assert class_for("Solar lentigo", ["bkl", "melanoma"]) == "bkl" and same_class("MEL", ["Melanoma"]) == "Melanoma"
    assert class_for("solar lentigo", ["seborrheic keratosis"]) is class_for("BKL", ["solar lentigo"]) is None
    assert same_class("solar lentigo", ["BKL"]) is None


def test_pooled_sources_that_name_one_diagnosis_differently_share_its_class(tmp_path):
    data = [
        scatter(tmp_path / "a", "Mpox/1.png", "Measles/2.png"),
        scatter(tmp_path / "b", "Monkeypox/3.png", "x/4.png"),
    ]
    labels = by_name(read(data, positive="Monkeypox").images, "label")
    assert labels == {"1.png": "Monkeypox", "2.png": "other", "3.png": "Monkeypox", "4.png": "other"}
