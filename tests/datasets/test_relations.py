"""Tables that are joined, tables that stop the run, and the files that are neither images nor tables."""

import json
from collections import Counter

import openpyxl
import pytest
from making import IDS_ONLY, by_name, scatter, tiny
from reading import listed, read, reasons, tied, write

import skinfold
from skinfold import InputError
from skinfold.datasets.manifest import attributes
from skinfold.evaluation.referral_scope import referral_scope
from skinfold.evaluation.subgroups.levels import subgroup_columns
from skinfold.recipe.files import load_recipe

LABELS = {"a.jpg": "melanoma", "b.jpg": "melanoma", "c.jpg": "nevus", "d.jpg": "nevus"}
BY_IMAGE = "image,label\na,melanoma\nb,melanoma\nc,nevus\nd,nevus\n"
LESIONS = "image,lesion_id\na,L1\nb,L1\nc,L2\nd,L3\n"


def labels(manifest):
    return by_name(manifest.images, "label")


def test_labels_ids_and_columns_come_through_lesions_and_patients_in_any_format(tmp_path):
    records = [{"lesion_id": f"l-{n}", "dx": dx} for n, dx in enumerate(["melanoma", "nevus", "nevus"], 1)]
    write(
        listed(tmp_path, LESIONS),
        truth_jsonl="\n".join(map(json.dumps, records)),
        a_txt="Patient\tSex at birth\n7\tF\n8\tM\n",
        owners_csv="LesionID;patient_id\nL1;007\nL2;007\nL3;008\n",
    )
    manifest = read(tmp_path)
    assert labels(manifest) == LABELS and tied(manifest) == ["abc", "d"] and not manifest.rejected
    assert attributes(manifest.images)["Sex at birth"].tolist() == list("FFFM")


def test_the_sheets_of_a_workbook_and_several_given_tables_are_joined(tmp_path):
    book = openpyxl.Workbook(write_only=True)
    for text in (LESIONS, "lesion_id,label\nL1,melanoma\nL2,nevus\nL3,nevus", "Read me,first\nAsk,the registry"):
        sheet = book.create_sheet()
        for line in text.split():
            sheet.append(line.split(","))
    book.save(scatter(tmp_path / "data", *LABELS) / "clinic.xlsx")
    write(tmp_path, patients_csv="lesion_id,patient_id\nL1,p\nL2,q\nL3,q\n")
    for data in (tmp_path / "data", tmp_path / "data/clinic.xlsx"):
        manifest = read(data, tmp_path / "patients.csv")
        assert labels(manifest) == LABELS and tied(manifest) == ["ab", "cd"] and len(manifest.sources) == 1


@pytest.mark.parametrize(
    ("ours", "name", "theirs"),
    [("specimen", "lab_csv", "specimen"), ("case_id", "cases_csv", "id"), ("visit_no", "lab_csv", "Visit No.")],
)
def test_any_shared_id_joins_but_a_row_counter_does_not(tmp_path, ours, name, theirs):
    listed(tmp_path, f"id,image,{ours}\n1,a,3\n2,b,3\n3,c,1\n4,d,2\n")
    write(tmp_path, **{name: f"{theirs},dx,patient\n1,nevus,p\n2,nevus,p\n3,melanoma,q\n"})
    assert labels(read(tmp_path)) == LABELS and tied(read(tmp_path)) == ["ab", "cd"]


def test_clinics_that_number_their_patients_alike_are_asked_about(tmp_path):
    scatter(tmp_path, "Oslo/a.jpg", "Lima/b.jpg")
    write(tmp_path, Oslo__t_csv="image,label,patient\na,x,1", Lima__t_csv="image,label,patient\nb,y,1")
    with pytest.raises(InputError, match='"Lima", "Oslo" use the same patient ids'):
        read(tmp_path)
    assert (tied(read(tmp_path, ids="shared")), tied(read(tmp_path, ids="separate"))) == (["ab"], ["a", "b"])


def test_a_label_column_that_is_mostly_blank_beside_a_full_one_is_asked_about(tmp_path):
    listed(tmp_path, "image,diagnosis,Impression\na,melanoma,melanoma\nb,,melanoma\nc,,nevus\nd,,nevus")
    with pytest.raises(InputError, match=r'"Impression" .filled for 4 images.*"diagnosis" .filled for 1 image'):
        read(tmp_path)


def test_folders_are_not_classes_beside_a_table_whose_headings_and_names_are_all_unknown(tmp_path):
    scatter(tmp_path, "2023/a.jpg", "2024/b.jpg")
    with pytest.raises(InputError, match=r"t\.csv may describe these images"):
        read(write(tmp_path, t_csv="Bild;Befund\nDSC1;Melanom\nDSC2;Naevuszellnaevus"))


def test_lesions_numbered_within_patients_join_by_both_ids(tmp_path):
    listed(tmp_path, "image,patient,lesion_id\na,p,1\nb,p,1\nc,p,2\nd,q,1\n")
    assert labels(read(write(tmp_path, x_csv="lesion_id,patient,dx\n1,q,nevus\n2,p,nevus\n1,p,melanoma"))) == LABELS


def test_a_table_of_patients_labels_their_folders_and_its_numbers_are_not_file_names(tmp_path):
    scatter(tmp_path, "1/3.jpg", "1/2.jpg", "2/1.jpg", "3/4.jpg")
    manifest = read(write(tmp_path, patients_csv="patient_id,diagnosis\n1,melanoma\n2,nevus\n3,nevus\n"))
    assert labels(manifest) == {"3.jpg": "melanoma", "2.jpg": "melanoma", "1.jpg": "nevus", "4.jpg": "nevus"}


def test_splits_that_number_their_files_alike_keep_to_their_own(tmp_path):
    scatter(tmp_path / "1", "train/0.jpg", "train/1.jpg", "test/0.jpg", "test/2.jpg")
    scatter(tmp_path / "2", "train/0.jpg", "train/1.jpg", "test/0.jpg", "test/2.jpg")
    train, test = "file,label\n0.jpg,x\n1.jpg,x\n2.jpg,x\n", "File,Label\n0.jpg,y\n2.jpg,y\n"
    inside, above = {"train__m_csv": train, "test__m_csv": test}, {"train_csv": train, "test_csv": test}
    for root, tables in [(tmp_path / "1", inside), (tmp_path / "2", above)]:
        images = read(write(root, **tables)).images
        assert Counter(zip(images["split"], images["label"], strict=True)) == {("train", "x"): 2, ("test", "y"): 2}


def test_two_archive_exports_with_different_columns_are_one_study(tmp_path):
    scatter(tmp_path, "benign/ISIC_0000001.jpg", "malignant/ISIC_0000002.jpg")
    write(
        tmp_path,
        benign__metadata_csv="isic_id,diagnosis_1,diagnosis_2,diagnosis_3\nISIC_0000001,Benign,Melanocytic,Nevus",
        malignant__metadata_csv="isic_id,diagnosis_1,diagnosis_2,mel_thick_mm\n"
        "ISIC_0000002,Malignant,Malignant melanocytic proliferations (Melanoma),1",
        benign__attribution_txt="A clinic, and its staff",
    )
    assert read(tmp_path).images["label"].tolist() == ["NV", "MEL"]


@pytest.mark.parametrize("is_merged", [True, False])
def test_ph2s_crosses_label_every_image_and_its_masks_are_set_aside(tmp_path, is_merged):
    book, classes = openpyxl.Workbook(), ["Common Nevus", "Atypical Nevus", "Melanoma"]
    rows = [[None] * 5 + ["Legends"], [None] * 5 + ["Asymmetry", "0 - Fully Symmetric", "1 - In one axis"], []]
    rows += [["Image Name", "Histological Diagnosis", "Clinical Diagnosis", None, None, "Asymmetry", "Colors"]]
    rows += [[None, None, *classes, None, "White", "Red"]]
    for n in range(12):
        name = f"IMD{n:03}"
        crosses = ["X" if n % 3 == each else None for each in range(3)]
        rows.append([name, "Lentigo Maligna" if n == 2 else None, *crosses, n % 2, "X" * (n < 5), "X" * (n > 8)])
        parts = [f"Dermoscopic_Image/{name}", f"lesion/{name}_lesion", f"roi/{name}_R1_Label4"]
        scatter(tmp_path, *(f"PH2 Dataset images/{name}/{name}_{part}.bmp" for part in parts))
    for row in rows:
        book.active.append(row)
    for cells in ["A4:A5", "B4:B5", "C4:E4", "F4:F5", "G4:H4"] * is_merged:
        book.active.merge_cells(cells)
    book.save(tmp_path / "PH2_dataset.xlsx")
    manifest = read(write(tmp_path, PH2_dataset_txt="|| Name || Clinical Diagnosis ||\n|| IMD000 || 0 ||"))
    assert manifest.images["label"].tolist() == classes * 4
    assert manifest.sources[tmp_path.name].layout.startswith("PH2")
    assert Counter(reasons(manifest).values())["a mask, not a photograph"] == 24


def test_the_real_milk10k_needs_no_option(shared):
    manifest = read(shared / "milk10k_part")
    classes = sorted(set(manifest.images["label"]))
    assert (len(manifest.images), len(tied(manifest)), len(classes), manifest.rejected) == (6358, 3179, 11, [])
    scope = referral_scope(manifest.images, classes, load_recipe("default", {}))
    assert scope.classes == ["BCC", "MAL_OTH", "MEL", "SCCKA"]
    assert subgroup_columns(attributes(manifest.images), []) == ["age_approx", "sex", "skin_tone_class", "site"]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"ids_csv": "file,patient\n9f3-a.jpg,p\n7c1-b.jpg,q"}, 'it has "9f3-a.jpg", and a file here is "a.jpg"'),
        ({"ids_csv": "lesion_id,patient\nL1,p\nL2,q"}, "ids.csv may describe these images"),
        ({"ids_parquet": "PAR1"}, "Save it as CSV"),
        ({"ids_txt": "a.jpg p\nb.jpg p\nc.jpg q\n"}, "ids.txt"),
        ({"ids_json": '{"a.jpg": "p", "b.jpg": "p", "c.jpg": "q"}'}, "ids.json"),
        ({"ids_csv": "image,dx\na,nevus\nb,melanoma"}, "they differ for 1 image, such as a.jpg"),
        ({"ids_csv": "image,patient\na,p\na,q"}, 'several values of "patient"'),
    ],
)
def test_a_table_that_may_bear_on_the_images_is_used_or_stops_the_run(tmp_path, tables, message):
    write(listed(tmp_path, BY_IMAGE), **tables)
    with pytest.raises(InputError, match=message) as stopped:
        read(tmp_path)
    assert "--skip" in str(stopped.value)
    manifest = read(tmp_path, skip="ids.*")
    assert labels(manifest) == LABELS and list(reasons(manifest).values()) == ["left out by --skip"]


def test_files_that_say_nothing_of_the_images_are_accounted_for(tmp_path):
    write(
        listed(tmp_path, BY_IMAGE),
        LICENSE_txt="Share it, but give credit,\nand say so; always.",
        classes_csv="id,label\n0,nevus\n1,melanoma",
        sample_submission_csv="image,label\na,0\nb,0",
        consent_pdf="%PDF",
        img__a_json="{}",
    )
    manifest = read(tmp_path)
    assert labels(manifest) == LABELS and len(manifest.rejected) == 5


@pytest.mark.parametrize("values", [("melanoma", "nevus"), ("type A", "type B"), ("0", "1")])
def test_folders_are_not_classes_while_a_column_may_be_the_label(tmp_path, values):
    scatter(tmp_path, "visit1/a.jpg", "visit1/c.jpg", "visit2/b.jpg", "visit2/d.jpg")
    rows = "".join(f"{name},{values[n // 2]},{n % 2 + 1}\n" for n, name in enumerate("abcd"))
    with pytest.raises(InputError, match=f'It could be "Befund" .filled for 4 images: "{values[0]}"') as stopped:
        read(write(tmp_path, t_csv="image,Befund,skin_tone_class\n" + rows))
    assert "skin_tone_class" not in str(stopped.value)


def test_folders_are_not_classes_while_each_image_has_a_note(tmp_path):
    write(scatter(tmp_path, "2023/a.jpg", "2024/b.jpg"), **{"2023__a_json": "{}", "2024__b_json": "{}"})
    with pytest.raises(InputError, match="may hold their labels"):
        read(tmp_path)
    assert len(read(tmp_path, label_column="none").rejected) == 2


def test_a_row_counter_never_wins_over_file_names_that_do_not_match(tmp_path):
    listed(tmp_path, "id,image,label\n1,up/9f-2.jpg,x\n2,up/3c-1.jpg,y\n", "12")
    for data in (tmp_path, tmp_path / "t.csv"):
        with pytest.raises(InputError, match=r'it has "up/9f-2.jpg", and a file here is "2.jpg"'):
            read(data)


def test_names_that_lost_their_zeros_and_a_list_with_no_header_are_read(tmp_path):
    manifest = read(listed(tmp_path / "1", "image,label\n7,x\n10,y\n", ["007", "010"]))
    assert labels(manifest) == {"007.jpg": "x", "010.jpg": "y"}
    manifest = read(
        listed(tmp_path / "2", "a.jpg,melanoma\nb.jpg,melanoma\nc.jpg,nevus\nd.jpg,nevus"), label_column="column 2"
    )
    assert labels(manifest) == LABELS


def test_any_picture_is_read_and_raw_and_dicom_twins_are_set_aside(tmp_path):
    scatter(tmp_path, "x/a.MPO", "x/b", "y/c.hif", "y/d.JPG", "y/d.NEF")
    (tmp_path / "x/a.dcm").write_bytes(bytes(128) + b"DICM")
    manifest = read(tmp_path)
    assert set(labels(manifest)) == {"a.MPO", "b", "c.hif", "d.JPG"}
    assert reasons(manifest) == {"a.dcm": "the DICOM twin of a photograph", "d.NEF": "the RAW twin of a photograph"}


@pytest.mark.parametrize("suffix", [".dcm", ""])
def test_dicom_alone_is_refused_by_name(tmp_path, suffix):
    for name in ("x/1", "y/2"):
        (path := tmp_path / f"data/{name}{suffix}").parent.mkdir(parents=True)
        path.write_bytes(bytes(128) + b"DICM" + name.encode())
    with pytest.raises(InputError, match="a DICOM file, which must be exported as JPEG"):
        skinfold.audit(tmp_path / "data", tmp_path / "out", quiet=True)


def test_very_deep_folders_are_refused(tmp_path):
    with pytest.raises(InputError, match="over the limit of 64 deep"):
        read(scatter(tmp_path, "d/" * 70 + "a.jpg"))


def test_the_summary_shows_the_reading(tmp_path, capsys):
    write(listed(tmp_path, LESIONS.replace("L3", "")), x_csv=BY_IMAGE)
    read(tmp_path, quiet=False, positive="melanoma")
    said = " ".join(capsys.readouterr().out.split())
    assert 'grouped by "lesion_id" (2 lesions, 1 image with no id)' in said
    assert 'x.csv: 4 rows, for 4 images; images in "image"; labels in "label".' in said
    assert "a.jpg melanoma L1 c.jpg nevus as other L2 b.jpg melanoma L1" in said


def test_one_hospital_under_two_names_is_pointed_out_and_can_be_one_fold(tmp_path, capsys):
    places = ["St Mary's", "St. Marys Hospital", "Oslo", "Lima"]
    rows = [f"n{n},{'xy'[n // 4 % 2]},{places[n % 4]},{['upper', 'lower'][n % 2]} extremity" for n in range(16)]
    data = listed(tmp_path / "data", "\n".join(["image,label,Hospital,site", *rows]), [f"n{n}" for n in range(16)])
    read(data, quiet=False)
    said = " ".join(capsys.readouterr().out.split())
    assert "values.hospital.St. Marys Hospital=St Mary's" in said and "extremity" not in said
    merged = IDS_ONLY | {"values.hospital.St. Marys Hospital": "St Mary's"}
    study = skinfold.run(data, tmp_path / "run", **tiny(merged, folds_by="Hospital"))
    assert sorted(study.images["fold"].value_counts()) == [4, 4, 8]
    assert load_recipe(study.folder / "recipe.toml", {}).values == {"hospital": {"St. Marys Hospital": "St Mary's"}}
    with pytest.raises(InputError, match='no table has "Olso"'):
        read(data, settings={"values.hospital.Olso": "Oslo"})


def test_everyday_headings_are_subgroups(tmp_path):
    usual = ["Age (y)", "Sex at birth", "Skin type (Fitzpatrick)", "skin_tone_class", "Age at diagnosis", "Body part"]
    header = ",".join(["image", "label", *usual, "image_type", "stage", "Lesion age"])
    manifest = read(listed(tmp_path, f"{header}\na,x{',1' * 9}\nb,y{',2' * 9}"))
    assert subgroup_columns(attributes(manifest.images), []) == usual
