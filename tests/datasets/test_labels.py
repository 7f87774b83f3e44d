"""What a label means, which is the same in `run`, `validate` and `score`."""

import pandas as pd
import pytest
from reading import listed, read

import skinfold
from skinfold import InputError
from skinfold.datasets.labels.classes import Positive
from skinfold.datasets.labels.resolver import for_a_model, read_labels


def table_of(tmp_path, labels):
    names = [f"n{n}" for n in range(len(labels))]
    return listed(tmp_path, pd.DataFrame({"image": names, "label": labels}).to_csv(index=False), names)


def in_run(tmp_path, labels, **options):
    images = read(table_of(tmp_path, labels), **options).images
    found = dict(zip(images["path"].str.extract(r"n(\d+)\.jpg")[0].astype(int), images["label"], strict=True))
    return [found.get(n, "") for n in range(len(labels))]


def in_validate(tmp_path, labels, positive):
    found = for_a_model(read_labels(labels), ["other", positive], [], Positive([positive]))
    return [found.classes.get(found.labels.given[each], "") for each in labels]


def in_score(tmp_path, labels, positive):
    pd.DataFrame({"image": range(len(labels)), "label": labels, "p": 0.3}).to_csv(tmp_path / "p.csv", index=False)
    rows = skinfold.score(tmp_path / "p.csv", tmp_path / "out", positive=positive, quiet=True).tested()
    found = dict(zip(rows["path"].astype(int), rows["label"], strict=True))
    return [found.get(n, "") for n in range(len(labels))]


COMMANDS = pytest.mark.parametrize("classes_of", [in_run, in_validate, in_score])


@COMMANDS
def test_kinds_are_their_class_and_failed_lookups_are_no_label(tmp_path, classes_of):
    expected = dict.fromkeys(["melanoma", "Melanoma in situ", "lentigo maligna", "acral melanoma"], "melanoma")
    expected |= dict.fromkeys(["nevus", "BCC, nodular", "not melanoma", "non-melanoma", "melanosis"], "other")
    expected |= dict.fromkeys(["#N/A", "#REF!", "Unknown", "?", "n/a", "-", "pending"], "")
    assert classes_of(tmp_path, list(expected), positive="melanoma") == list(expected.values())


@COMMANDS
@pytest.mark.parametrize(
    "label", ["melanomma", "melanoma?", "suspected melanoma", "nevus?", "melanoma; nevus", "BCC/SCC", "NA"]
)
def test_a_doubtful_label_is_never_a_negative(tmp_path, classes_of, label):
    with pytest.raises(InputError, match="will not guess") as question:
        classes_of(tmp_path, ["melanoma", "nevus", "BCC", label], positive="melanoma")
    assert f'--set "labels.{label}=' in str(question.value)


@pytest.mark.parametrize(
    ("positive", "other"),
    [("HER2+", "HER2-"), ("grade 1", "grade 2"), ("lesion A", "lesion B"), ("atypical", "typical"), ("mpox", "cowpox")],
)
def test_different_classes_with_like_names_are_not_asked_about(tmp_path, positive, other):
    assert in_run(tmp_path, [positive, other], positive=positive) == [positive, "other"]


def test_the_label_map_answers_a_question_and_can_keep_unknown_as_a_class(tmp_path):
    labels, answers = ["mpox", "mpox?", "unknown", "mpoxx"], {"mpox?": "", "unknown": "rash", "mpoxx": "mpox"}
    images = read(table_of(tmp_path, labels), positive="mpox", labels=answers).images
    assert images[["given_label", "label"]].to_numpy().tolist() == [
        ["mpox", "mpox"],
        ["unknown", "other"],
        ["mpoxx", "mpox"],
    ]


def test_several_diagnoses_do_not_become_a_class_unasked(tmp_path):
    with pytest.raises(InputError, match='"BCC \\+ nevus" holds several diagnoses'):
        in_run(tmp_path / "1", ["BCC", "nevus", "BCC + nevus"])
    assert in_run(tmp_path / "2", ["BCC/SCC", "nevus"]) == ["BCC/SCC", "nevus"]


def test_in_situ_against_invasive_melanoma_stays_possible(tmp_path):
    labels = ["melanoma in situ", "invasive melanoma"]
    assert in_run(tmp_path / "1", labels) == labels
    assert in_run(tmp_path / "2", labels, positive="invasive melanoma") == ["other", "invasive melanoma"]
    found = for_a_model(
        read_labels(["Acral melanoma, in situ", "nodular melanoma"]), ["melanoma in situ", "MEL"], [], Positive()
    )
    assert list(found.classes.values()) == ["melanoma in situ", "MEL"]


@pytest.mark.parametrize("labels", [["1", "TRUE", "1.0", "0", "false", "0.0"], ["1", "Y", "yes", "0", "N", "no"]])
def test_a_yes_or_no_column_has_two_classes_however_it_is_written(tmp_path, labels):
    assert in_run(tmp_path, labels) == list("111000")


def test_crosses_label_a_row_that_has_exactly_one(tmp_path):
    rows = ["x,,1", "X,,0", ",✓,1", ",x,0", ",,1"] + ["x,,1"] * 6 + ["x,x,0", "#N/A,x,1", "１,0e0,1"] + ["x,,1"] * 2
    text = ",Diagnosis,,\nimage,Nevus,Melanoma,biopsied\n" + "".join(f"n{n},{row}\n" for n, row in enumerate(rows))
    manifest = read(listed(tmp_path, text, [f"n{n}" for n in range(16)]))
    assert manifest.images["label"].tolist() == ["Nevus"] * 2 + ["Melanoma"] * 2 + ["Nevus"] * 9
    assert [reason for _, reason in manifest.rejected] == ["no label"] * 3


def test_flags_that_leave_many_rows_without_a_class_are_asked_about(tmp_path):
    listed(tmp_path, "image,melanoma,bcc\na,1,0\nb,0,1\nc,0,0\nd,0,0\n")
    with pytest.raises(InputError, match='It could be "melanoma"'):
        read(tmp_path)
    assert read(tmp_path, label_column="melanoma,BCC").images["label"].tolist() == ["melanoma", "bcc"]


def test_the_summary_lists_what_went_into_other(tmp_path, capsys):
    labels = ["melanoma", "nevus", "nevus", "BCC"]
    assert '"other" holds 3 images: "nevus" (2), "BCC" (1).' in read(table_of(tmp_path, labels), positive="MEL").notes
    pd.DataFrame({"label": labels, "p": 0.3}).to_csv(tmp_path / "p.csv", index=False)
    skinfold.score(tmp_path / "p.csv", tmp_path / "out", positive="MEL")
    assert '"other" holds 3 rows: "nevus" (2), "BCC" (1).' in capsys.readouterr().out
