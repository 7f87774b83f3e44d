import shutil
from collections import Counter
from pathlib import Path

import pytest
from making import by_name, scatter
from reading import listed, read, reasons, tied

from skinfold.datasets.labels.classes import order_classes
from skinfold.datasets.spelling import spelling_key
from skinfold.errors import InputError


def test_class_folders_under_a_wrapper_and_splits_amid_clutter(tmp_path):
    scatter(tmp_path, "w/train/1/a.jpg", "w/train/10/b.JPG", "w/Test/1/c.jfif", "w/val/NA/d.png", "cover.png")
    scatter(tmp_path, "__MACOSX/w/._a.jpg", "w/train/.ipynb_checkpoints/e.jpg", "w/train/1/a_segmentation.png")
    (tmp_path / "w/train/empty").mkdir()
    (tmp_path / "w/train/1/loop").symlink_to(tmp_path / "w")
    manifest = read(tmp_path)
    assert by_name(manifest.images, "label") == {"a.jpg": "1", "b.JPG": "10", "c.jfif": "1", "d.png": "NA"}
    assert by_name(manifest.images, "split")["c.jfif"] == "test"
    assert reasons(manifest) == {"cover.png": "no label", "a_segmentation.png": "a mask, not a photograph"}


def test_inner_folders_are_patients_unless_they_are_packaging(tmp_path):
    assert tied(read(scatter(tmp_path / "1", "x/p/a.jpg", "x/p/b.jpg", "x/q/c.jpg", "y/q/d.jpg"))) == ["ab", "cd"]
    assert tied(read(scatter(tmp_path / "2", "x/images/a.jpg", "x/images/b.jpg", "y/images/c.jpg"))) == list("abc")


def test_patient_folders_are_found_under_packaging_and_behind_a_table(tmp_path):
    nested = scatter(tmp_path / "1", "x/img/p/a.jpg", "x/img/p/b.jpg", "x/img/q/c.jpg", "y/img/r/d.jpg")
    assert tied(read(nested)) == ["ab", "c", "d"]
    paths = [f"P{n // 2}/{name}.jpg" for n, name in enumerate("abcdefghij")]
    table = scatter(tmp_path / "2", *paths) / "t.csv"
    table.write_text("\n".join(["path,label", *(f"{path},{n % 2}" for n, path in enumerate(paths))]))
    assert tied(read(table)) == ["ab", "cd", "ef", "gh", "ij"]
    assert len(tied(read(table, group_column="none"))) == 10


def test_spellings_merge_but_different_classes_never_do(tmp_path):
    manifest = read(scatter(tmp_path, "Monkey Pox/a.jpg", "monkeypox/b.jpg", "monkeypox/c.jpg", "HER2+/d.jpg"))
    assert set(manifest.images["label"]) == {"monkeypox", "HER2+"}
    assert "Monkey Pox" in manifest.notes[0]
    assert {spelling_key(name) for name in ["ｍｐｏｘ", "Mpox.", "m-pox", "M_POX"]} == {"mpox"}
    assert len({spelling_key(name) for name in ["HER2+", "HER2-", "HER2", "1 2", "12", "1-2", "1.2", "-12"]}) == 8


def test_label_map_then_positive(tmp_path):
    scatter(tmp_path, "Mpox/a.jpg", "Cowpox/b.jpg", "Normal/c.jpg", "Junk/d.jpg")
    manifest = read(tmp_path, labels={"cowpox": "mpox", "Junk": ""}, positive="MPOX")
    assert by_name(manifest.images, "label") == {"a.jpg": "Mpox", "b.jpg": "Mpox", "c.jpg": "other"}
    assert by_name(manifest.images, "subclass") == {"a.jpg": "Mpox", "b.jpg": "Mpox", "c.jpg": "Normal"}
    assert reasons(manifest) == {"d.jpg": "its class is left out: Junk"}
    with pytest.raises(InputError, match='Did you mean "Cowpox"'):
        read(tmp_path, positive="Cowpx")


@pytest.mark.parametrize(
    ("counts", "positive"),
    [({"benign": 1, "malignant": 9}, "malignant"), ({"1": 9, "0": 1}, "1"), ({"nevus": 9, "nodular": 1}, "nodular")],
)
def test_the_positive_one_of_two_classes(counts, positive):
    assert order_classes(counts, None)[1] == positive


def test_a_table_accounts_for_every_row_and_file(tmp_path):
    text = "Image ID,Diagnosis,Patient ID,age\n"
    text += "a,x,007,1\nold\\img\\B.jpg,y,007,2\nc.JPG,x,,3\ne,x,8,4\nf,,n/a,5\ng,y,?,6\n"
    manifest = read(listed(tmp_path, text, "abcdfg"))
    assert tied(manifest) == ["ab", "c", "g"]
    assert by_name(manifest.images, "columns")["a.jpg"] == {"Diagnosis": "x", "Patient ID": "007", "age": "1"}
    assert set(reasons(manifest)) == {"d.jpg", "e", "f.jpg"}


def test_a_table_elsewhere_takes_images(tmp_path):
    listed(tmp_path / "data", "file,label\na,x\nb,y\n")
    (tmp_path / "sheets").mkdir()
    table = shutil.move(tmp_path / "data/t.csv", tmp_path / "sheets")
    with pytest.raises(InputError, match="--images"):
        read(table)
    assert by_name(read(table, images=tmp_path / "data").images, "label") == {"a.jpg": "x", "b.jpg": "y"}


def test_one_hot_labels(tmp_path):
    manifest = read(listed(tmp_path, "image,MEL,NV,UNK\na,1.0,0.0,0.0\nb,0.0,1.0,0.0\n"))
    assert by_name(manifest.images, "label") == {"a.jpg": "MEL", "b.jpg": "NV"}


def test_a_table_of_ids_beside_class_folders_ties_them(tmp_path):
    scatter(tmp_path, "x/a.jpg", "x/b.jpg", "y/c.jpg")
    (tmp_path / "ids.csv").write_text("image,patient\na,1\nb,2\nc,1.0\n")
    manifest = read(tmp_path)
    assert tied(manifest) == ["ac", "b"]
    assert by_name(manifest.images, "label")["c.jpg"] == "y"


def test_tables_in_a_folder_are_stacked_and_joined(tmp_path):
    scatter(tmp_path, *(f"img/{name}.jpg" for name in "abcd"))
    (tmp_path / "train.csv").write_text("image,label\na,x\nb,y\n")
    (tmp_path / "test.csv").write_text("image,label\nc,x\nd,y\n")
    (tmp_path / "metadata.csv").write_text("image_id,lesion_id\na,L1\nc,L1\nd,L2\n")
    manifest = read(tmp_path)
    assert tied(manifest) == ["ac", "b", "d"]
    assert by_name(manifest.images, "label") == {"a.jpg": "x", "b.jpg": "y", "c.jpg": "x", "d.jpg": "y"}
    assert by_name(manifest.images, "split") == {"a.jpg": "train", "b.jpg": "train", "c.jpg": "test", "d.jpg": "test"}


def test_lesions_numbered_within_patients_tie_no_strangers(tmp_path):
    text = "image,label,patient_id,lesion_id\na,x,p,1\nb,x,p,2\nc,y,q,1\nd,y,r,1\n"
    assert tied(read(listed(tmp_path, text))) == ["ab", "c", "d"]


@pytest.mark.parametrize("column", ["MRN", "case", "Case No.", "hospitalNumber", "Akte"])
def test_a_column_that_could_be_the_patient_stops_the_run(tmp_path, column):
    names = "abcdefghijkl"
    rows = [f"{name},{'xy'[n % 2]},K{n // 2},{30 + n // 2},2020-01-0{1 + n // 2}" for n, name in enumerate(names)]
    listed(tmp_path, "\n".join([f"image,label,{column},age,seen", *rows]), names)
    with pytest.raises(InputError, match=f'but "{column}" .filled for 12 images: "K0"'):
        read(tmp_path)
    assert len(tied(read(tmp_path, group_column=column.upper()))) == 6
    assert len(tied(read(tmp_path, group_column="none"))) == 12


def test_two_possible_labels_are_asked_about(tmp_path):
    listed(tmp_path, "image,diagnosis,target\na,x,0\nb,y,1\n")
    with pytest.raises(InputError, match="--label-column"):
        read(tmp_path)
    assert set(read(tmp_path, label_column="Target").images["label"]) == {"0", "1"}


def test_an_id_matching_two_files(tmp_path):
    scatter(listed(tmp_path, "image,label\na,x\nb,y\n"), "more/a.jpg")
    with pytest.raises(InputError, match="matches different files"):
        read(tmp_path)
    shutil.copy(tmp_path / "img/a.jpg", tmp_path / "more/a.jpg")
    assert Counter(read(tmp_path).images["label"]) == {"x": 2, "y": 1}


def test_a_missing_file_never_takes_its_namesake_from_another_folder(tmp_path):
    scatter(tmp_path, "x/1.jpg", "x/2.jpg", "y/2.jpg")
    (tmp_path / "t.csv").write_text("path,label\nx/1.jpg,x\ny/1.jpg,y\nx/2.jpg,x\ny/2.jpg,y\n")
    manifest = read(tmp_path / "t.csv")
    assert [Path(path).parent.name for path in manifest.images["path"]] == manifest.images["label"].tolist()
    assert [path for path, _ in manifest.rejected] == ["y/1.jpg"]


def test_sources_that_share_id_values_are_asked_about(tmp_path):
    one = listed(tmp_path / "one", "image,label,patient\na,x,1\nb,y,2\n", "ab")
    two = listed(tmp_path / "two", "image,label,patient\nc,x,1\nd,y,3\n", "cd")
    with pytest.raises(InputError, match="--ids shared"):
        read(one, two)
    assert tied(read(one, two, ids="shared")) == ["ac", "b", "d"]
    assert tied(read(one, two, ids="separate")) == list("abcd")


def test_the_msld_download_sets_its_own_split_aside(tmp_path):
    originals, augmented = "Original Images/Original Images", "Augmented Images/Augmented Images"
    scatter(tmp_path, f"{originals}/Monkey Pox/M01_01.jpg", f"{originals}/Others/NM01_01.jpg")
    scatter(tmp_path, f"{augmented}/Monkeypox_augmented/M01_01_03.jpg", "Fold1/Fold1/Fold1/Val/Others/NM02_01.jpg")
    manifest = read(tmp_path)
    assert tied(manifest) == ["M01_01M01_01_03", "NM01_01"]
    assert by_name(manifest.images, "augmented") == {"M01_01.jpg": False, "NM01_01.jpg": False, "M01_01_03.jpg": True}
    assert "Fold1" in reasons(manifest)["NM02_01.jpg"]


def test_msld_v2_counts_each_photograph_once_across_its_folds(tmp_path):
    first = tmp_path / "Original Images/Original Images/FOLDS/fold1"
    scatter(first, "Train/Monkeypox/MKP_17_01.jpg", "Train/Monkeypox/MKP_17_02.jpg", "Test/Cowpox/CWP_17_01.jpg")
    shutil.copytree(first, first.with_name("fold2"))
    scatter(tmp_path, "Augmented Images/Augmented Images/FOLDS_AUG/fold1_AUG/Train/Cowpox/CWP_17_01_ORIGINAL.jpg")
    manifest = read(tmp_path)
    assert tied(manifest) == ["CWP_17_01CWP_17_01_ORIGINAL", "MKP_17_01MKP_17_02"]
    assert Counter(manifest.images["label"][~manifest.images["augmented"]]) == {"Monkeypox": 2, "Cowpox": 1}
    assert len(manifest.rejected) == 3


def test_the_real_mpox_pool(shared):
    images = read(shared / "msld_v1", shared / "msid", positive="Monkeypox").images
    assert images["augmented"].sum() == 3192
    assert Counter(images["label"][~images["augmented"]]) == {"Monkeypox": 381, "other": 610}


def test_the_real_ham10000(shared):
    manifest = read(shared / "ham10000")
    assert (len(manifest.images), len(tied(manifest)), manifest.rejected) == (10015, 7470, [])
    assert Counter(manifest.images["label"])["MEL"] == 1113


def test_a_column_option_without_a_table_is_not_ignored(tmp_path):
    with pytest.raises(InputError, match='no column "MRN"'):
        read(scatter(tmp_path, "x/a.jpg", "y/b.jpg"), group_column="MRN")


def test_a_table_among_unrelated_photographs_does_not_claim_them(tmp_path):
    scatter(listed(tmp_path, "image,label\na,x\nb,y\nc,y\n"), "holiday/beach.jpg")
    assert reasons(read(tmp_path / "t.csv")) == {"d.jpg": "no row in the table"}


def test_folders_of_years_do_not_pass_for_classes_beside_a_column_that_may_be_the_label(tmp_path):
    scatter(tmp_path, "2023/a.jpg", "2024/b.jpg")
    (tmp_path / "t.csv").write_text("photo,Final diagnosis\na,mpox\nb,measles\n")
    with pytest.raises(InputError, match='It could be "Final diagnosis"'):
        read(tmp_path)
    assert set(read(tmp_path, label_column="none").images["label"]) == {"2023", "2024"}
