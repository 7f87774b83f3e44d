"""Which classes are cancers, which is the positive one, and who is referred."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from making import IDS_ONLY, save, scatter, tiny
from PIL import Image
from playwright.sync_api import expect
from serving import served

import skinfold
from skinfold import InputError
from skinfold.commands.reading import read_for_training
from skinfold.commands.request import resolve
from skinfold.datasets.labels.classes import order_classes
from skinfold.datasets.labels.diagnoses import Nature, kind_of, nature_of
from skinfold.decisions.referral import Referral
from skinfold.evaluation.comparators import recorded_classes
from skinfold.evaluation.referral_scope import referral_scope

NATURES = {
    Nature.MALIGNANT: "SCCKA|MAL_OTH|Merkel cell carcinoma|acral melanoma|nodular BCC|malignant|Lentigo maligna"
    "|melanoma in situ|Kaposi's sarcoma|Non-melanoma skin cancer|invasive SCC|keratoacanthoma|Mycosis fungoides|MM",
    Nature.PREMALIGNANT: "premalignant|Pre-cancerous|AKIEC|SCC in situ|in-situ squamous cell carcinoma|Bowen’s disease"
    "|Actinic keratoses and intraepithelial carcinoma",
    Nature.BENIGN: "benign|BEN_OTH|non-malignant|blue nevus|5 mm nevus|solar lentigo|Scar|lichen planus-like keratosis",
    Nature.NON_NEOPLASTIC: "INF|Monkey Pox|atopic dermatitis",
    None: "other|lesion X|not melanoma|non-melanoma|melanoma?|r/o BCC|nevus vs melanoma|malignant blue nevus|非melanoma"
    "|atypical melanocytic proliferation|suspected SCC|pseudolymphoma",
}


@pytest.mark.parametrize("nature", NATURES)
def test_the_fields_names_are_known_and_doubtful_ones_are_not_guessed(nature):
    labels = NATURES[nature].split("|")
    assert dict(zip(labels, map(nature_of, labels), strict=True)) == dict.fromkeys(labels, nature)


def test_in_situ_disease_has_one_class_however_it_is_written():
    assert set(map(kind_of, ["AKIEC", "SCC in situ", "Squamous cell carcinoma in situ", "Bowen's disease"])) == {"AK"}
    assert set(map(kind_of, ["melanoma in situ", "lentigo maligna"])) == {"MEL"}


@pytest.mark.parametrize(
    "pair",
    ["nevus melanoma", "AK BCC", "nevus eczema", "benign premalignant", "healthy nevus", "no_mpox mpox", "benign NMSC"],
)
def test_the_disease_is_the_positive_class_even_where_it_is_the_commoner(pair):
    milder, graver = pair.split()
    assert order_classes({milder: 40, graver: 60}) == order_classes({milder: 60, graver: 40}) == [milder, graver]


def read(tmp_path, labels, **options):
    """The labels and the referral rule's scope that a run would have."""
    request = resolve(scatter(tmp_path, *(f"{each}/1.png" for each in labels)), None, options | {"quiet": True})
    images = read_for_training(request).images
    classes = request.recipe.ordered(images["label"].value_counts().to_dict())
    return dict(zip(images["given_label"], images["label"], strict=True)), referral_scope(
        images, classes, request.recipe
    )


@pytest.mark.parametrize(
    ("labels", "options", "covered", "uncovered"),
    [
        (["benign", "premalignant", "malignant"], {}, ["malignant"], []),
        (["NV", "SCCKA", "MAL_OTH", "AKIEC", "INF"], {}, ["MAL_OTH", "SCCKA"], []),
        (["melanoma", "nevus"], {}, ["melanoma"], []),
        (["melanoma", "not melanoma"], {}, ["melanoma"], []),
        (["MEL", "NV", "lesion X"], {"malignant": "MEL"}, ["MEL"], []),
        (["MEL", "NV", "lesion X"], {"malignant": "lesion X"}, ["lesion X", "MEL"], []),
        (["MEL", "BCC", "NV", "lesion X"], {"positive": "MEL"}, ["MEL"], ["BCC"]),
        (["MEL", "BCC", "NV"], {"positive": "NV"}, ["other"], []),
        (["MEL", "DF", "NV"], {"positive": "NV"}, [], ["MEL"]),
        (["MEL", "BCC", "NV"], {"settings": {"labels.MEL": "1", "labels.BCC": "1", "labels.NV": "0"}}, ["1"], []),
        (["MEL", "BCC", "NV"], {"settings": {"referral.classes": "MEL"}}, ["MEL"], ["BCC"]),
        (["mpox", "measles", "lesion X"], {}, [], []),
    ],
)
def test_the_referral_rule_covers_the_cancers_and_names_any_that_it_does_not(
    tmp_path, labels, options, covered, uncovered
):
    scope = read(tmp_path, labels, **options)[1]
    assert (scope.classes, scope.uncovered) == (covered, uncovered)
    assert all(name in " ".join(scope.sentences) for name in covered + uncovered)


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (["MEL", "NV", "lesion X"], {}),
        (["MEL", "lesion X"], {}),
        (["MEL", "NV", "lesion X"], {"positive": "malignant"}),
        (["MEL", "NV", "lesion X"], {"positive": "lesion X"}),
    ],
)
def test_an_unknown_class_beside_a_cancer_stops_the_run(tmp_path, labels, options):
    with pytest.raises(InputError, match=r'"lesion X" is malignant. Add --malignant'):
        read(tmp_path, labels, **options)


def test_positive_classes_are_pooled_with_their_kinds(tmp_path):
    labels = ["BCC", "nodular BCC", "MEL", "SCC", "NV"]
    pooled = read(tmp_path, labels, positive=["MEL", "BCC"])[0]
    assert [pooled[each] for each in labels] == ["BCC or MEL"] * 3 + ["other"] * 2
    pooled = read(tmp_path, labels, positive="malignant")[0]
    assert [pooled[each] for each in labels] == ["malignant"] * 4 + ["other"]


def test_a_list_of_positive_classes_may_be_a_setting(tmp_path):
    labels = read(tmp_path, ["BCC", "MEL", "NV"], settings={"positive": "[MEL,BCC]"})[0]
    assert labels == {"BCC": "BCC or MEL", "MEL": "BCC or MEL", "NV": "other"}


def test_a_rule_for_any_cancer_says_that_it_leaves_out_precancers(tmp_path):
    scope = read(tmp_path, ["MEL", "actinic keratosis", "NV"], positive="malignant")[1]
    assert scope.sentences[-1] == 'It does not cover precancers ("AK").'


def test_a_clinician_who_names_a_cancer_that_the_data_lack_has_still_said_malignant():
    said = pd.Series(["SCC", "Merkel cell carcinoma", "melanoma", "nevus", "dermatofibroma"], name="clinician")
    found = recorded_classes(said, ["other", "malignant"], {"MEL": "malignant", "BCC": "malignant", "NV": "other"})
    assert found.clip(0).tolist() == [1, 1, 1, 0, 0]


def test_score_pools_the_positive_classes_probabilities(tmp_path):
    p = np.random.default_rng(0).dirichlet(np.ones(3), 60)
    table = pd.DataFrame(p, columns=["p_BCC", "p_MEL", "p_NV"]).assign(label=["BCC", "MEL", "NV"] * 20)
    table.to_csv(tmp_path / "p.csv", index=False)
    for name, positive in [("BCC or MEL", ["BCC", "MEL"]), ("malignant", "malignant")]:
        found = skinfold.score(tmp_path / "p.csv", tmp_path / name, positive=positive, quiet=True).tested()
        assert found[f"p_{name}"].to_numpy() == pytest.approx(p[:, :2].sum(axis=1))
        assert found["label"].tolist() == [name, name, "other"] * 20


def test_referral_reaches_its_sensitivity_for_new_patients_when_easy_ones_have_many_images():
    random, found = np.random.default_rng(0), []
    for _ in range(300):
        risks = random.random(100)
        groups = np.repeat(np.arange(100), np.where(risks > 0.5, 10, 1))
        rule = Referral.fit(np.column_stack([1 - risks, risks])[groups], 0 * groups + 1, groups, [1], 0.9)
        found.append(1 - rule.threshold)  # the share of uniform risks above it
    assert np.mean(found) == pytest.approx(0.9, abs=0.01)


@pytest.fixture(scope="module")
def table(dataset, tmp_path_factory):
    rows = pd.read_csv(dataset / "synthetic.csv").dropna()
    rows.loc[rows["label"].eq("ragged spot"), "label"] = "MEL"
    rows.loc[rows["label"].eq("even spot"), "label"] = np.where(
        rows["patient_id"].str[-1].isin(["2", "3"]), "BCC", "NV"
    )[rows["label"].eq("even spot")]
    rows.to_csv(path := tmp_path_factory.mktemp("table") / "labels.csv", index=False)
    return path


def options(dataset, sensitivity=0.6):
    settings = IDS_ONLY | {"referral.sensitivity": sensitivity, "abstention.unlike": 0.4}
    return tiny(settings, images=dataset, folds=3, positive="MEL")


@pytest.fixture(scope="module")
def two_classes(dataset, table):
    return skinfold.run(table, table.parent / "run", **options(dataset))


def test_a_study_of_two_classes_refers_by_risk_and_whatever_it_cannot_judge(two_classes):
    rows = two_classes.referrals.merge(two_classes.outcomes[["path", "status"]])
    thresholds = two_classes.choices.dropna(subset="referral_threshold").set_index("fit")["referral_threshold"]
    by_risk, is_unlike = (
        rows["risk"] >= ("fold-" + rows["fold"].astype(str)).map(thresholds),
        rows["status"].eq("unlike"),
    )
    assert (is_unlike & ~by_risk).any() and rows["refer"].eq(by_risk | is_unlike).all()
    measured = two_classes.referral_metrics.set_index(["rule", "class", "metric"])["value"]
    assert measured["referral", "", "recall"] == rows["refer"][rows["label"].eq("MEL")].mean()


def test_every_answer_says_what_the_rule_covers_and_refers_what_it_cannot_judge(two_classes, tmp_path, capsys):
    save(Image.new("RGB", (64, 64), "blue"), tmp_path / "new/blue.png")
    (tmp_path / "new/empty.png").touch()
    skinfold.predict(two_classes.folder, tmp_path / "new", tmp_path / "answers.csv")
    answers = pd.read_csv(tmp_path / "answers.csv")
    assert answers[["status", "refer", "refer_for"]].to_numpy().tolist() == [
        ["unlike", 1, "MEL"],
        ["unreadable", 1, "MEL"],
    ]
    card = (two_classes.folder / "model/MODEL_CARD.md").read_text()
    for text in (capsys.readouterr().out, card, two_classes.report.read_text()):
        assert "It is not set to find the other cancers in the data (BCC)." in text


def test_the_page_says_what_the_rule_covers_and_refers_what_it_cannot_judge(two_classes, tmp_path, page):
    with served(two_classes) as (url, _):
        page.goto(url)
        expect(page.locator(".scope")).to_contain_text('The referral rule covers "MEL" only.')
        page.set_input_files("#files", save(Image.new("RGB", (64, 64), "blue"), tmp_path / "blue.png"))
        expect(page.locator("article[data-status=unlike] .referral")).to_contain_text("Refer")


def test_referral_settings_change_on_a_finished_study_without_training(two_classes, dataset, table, tmp_path):
    run = shutil.copytree(two_classes.folder, tmp_path / "run")
    heads = {path: path.stat().st_mtime_ns for path in run.glob("models/*/test_*")}
    changed = skinfold.run(table, run, **options(dataset, sensitivity=0.8))
    fresh = skinfold.run(table, tmp_path / "fresh", **options(dataset, sensitivity=0.8))
    assert heads and heads == {path: path.stat().st_mtime_ns for path in heads}
    assert changed.referrals["refer"].sum() > two_classes.referrals["refer"].sum()
    for name in ("predictions.csv", "referrals.csv", "metrics.csv", "tables/choices.csv", "model/model.json"):
        assert (run / name).read_bytes() == (fresh.folder / name).read_bytes(), name


def test_a_model_of_any_cancer_is_validated_on_the_diagnoses_of_another_clinic(dataset, table, tmp_path):
    study = skinfold.run(table, tmp_path / "run", **options(dataset) | {"positive": "malignant"})
    labels = ["Merkel cell carcinoma", "acral melanoma", "dermatofibroma", "lesion X"]
    other = scatter(tmp_path / "other", *(f"{each}/{n}.png" for each in labels for n in range(2)))
    tested = skinfold.validate(study.folder, other, tmp_path / "out", quiet=True).tested()
    found = dict(zip(tested["path"].map(lambda path: Path(path).parent.name), tested["label"], strict=True))
    assert found == dict(zip(labels, ["malignant", "malignant", "other"], strict=False))
