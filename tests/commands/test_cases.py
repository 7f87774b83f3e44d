"""One answer for each lesion or patient, from all its photographs and its clinical columns."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import requests
from making import IDS_ONLY, KINDS, lesions, tiny, with_figures
from playwright.sync_api import expect
from serving import served
from sklearn.metrics import log_loss, roc_auc_score

import skinfold
from skinfold import Case, InputError
from skinfold.results.fits import SavedFits

CLASSES = ["MEL", "NV", "BCC"]
STATED = [f"p_{name}" for name in sorted(CLASSES)]
QUICK = {"quiet": True, "settings": {"resamples": 100}}


def changed(data, folder, change):
    """The same photographs, with another table."""
    table = pd.read_csv(data / "metadata.csv", dtype=str, keep_default_na=False)
    truth = pd.read_csv(data / "truth.csv", index_col=0).idxmax(axis=1)
    change(table.assign(label=table["lesion_id"].map(truth))).to_csv(folder / "t.csv", index=False)
    return {"data": folder / "t.csv", "images": data}


def options(settings=None, **keywords):
    own = IDS_ONLY | {"precision": "fp32", "head.epochs": 20, "referral.sensitivity": 0.9} | (settings or {})
    return tiny(own, **{"unit": "lesion", "inputs": "age,sex,site"} | keywords)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("cases")


@pytest.fixture(scope="module")
def data(root):
    return lesions(root / "data", 180, 1)


@pytest.fixture(scope="module")
def other(root):
    return lesions(root / "other", 90, 2)


@pytest.fixture(scope="module")
def study(data, root):
    with with_figures():
        return skinfold.run(data, root / "run", **options(holdout=0.2))


@pytest.fixture(scope="module")
def model(study):
    return skinfold.load_model(study.folder)


def test_each_lesion_is_predicted_and_counted_once(study):
    rows = study.predictions
    assert len(study.originals) > 300 and rows.groupby("model")["lesion_id"].agg(["size", "nunique"]).eq(180).all(
        axis=None
    )
    assert set(rows["model"]) == {"ensemble", "columns", *(f"{b} ({k})" for b in study.recipe.backbones for k in KINDS)}
    assert rows[STATED].sum(axis=1).to_numpy() == pytest.approx(1)
    assert len(study.referrals) == len(study.outcomes) == 180 and "lesion_id" in study.mistakes
    assert f"This rests on {len(study.tested())} lesions" in study.report.read_text(encoding="utf-8")


def test_nothing_that_may_be_sent_holds_an_id(study):
    files = [
        study.report,
        *(path for name in ("share", "paper", "model") for path in (study.folder / name).rglob("*.*")),
    ]
    assert [path.name for path in files if b"L1x1" in path.read_bytes() or b"p1-1" in path.read_bytes()] == []


def test_the_report_says_what_each_input_is_worth(study):
    worth = study.inputs.set_index(["input", "metric"])
    assert list(worth.index.unique(0)) == [*KINDS, "columns", "photographs"]
    losses = worth.xs("log_loss", level=1)
    assert losses["gain_ci_high"].lt(0).all() and losses["cases"]["dermoscopic"] < len(study.tested("cv"))
    assert worth["together"]["photographs", "auc"] == pytest.approx(study.metric("auc", split="cv")["value"])
    own = study.tested("cv")
    assert losses["together"]["columns"] == pytest.approx(log_loss(own["label"], own[STATED]))
    text = study.report.read_text(encoding="utf-8")
    assert "What each input is worth" in text and "Adding the columns to the photographs helps" in text


def test_the_model_folder_answers_as_the_final_model_does(study, model, data):
    held = study.tested("holdout").set_index("lesion_id")
    answers = model.predict(data / "metadata.csv").set_index("lesion_id")
    assert len(answers) == 180 and set(answers["photographs"].loc[held.index]) == {1, 2}
    assert answers.loc[held.index, STATED].to_numpy() == pytest.approx(held[STATED].to_numpy(), abs=1e-3)
    assert answers.loc[held.index, "predicted"].eq(held["predicted"]).all()
    assert answers["note"][answers["photographs"].eq(1)].str.contains('no ".*" photograph').all()


def test_a_case_is_the_same_however_it_is_typed(model, data):
    files = [data / "p1-1-0.png", data / "p1-1-1.png"]
    cases = [
        Case(files, KINDS, {"age": 45, "sex": "male", "site": "back"}),
        Case(files[::-1], ["Dermoscopy", "clinical"], {"age": "45 years", "sex": " M", "site": "Back"}),
        Case(files, KINDS, {"age": "45,0", "sex": "male"}),
        Case(files, KINDS, {"age": 45.0, "sex": "male", "site": "<ear>"}),
        Case(files, KINDS, {"age": 85, "sex": "male", "site": None}),
    ]
    answers = model.predict(cases)
    clean, typed, blank, unseen, older = answers[STATED].to_numpy()
    assert clean == pytest.approx(typed) and blank == pytest.approx(unseen) and older[0] > 1.2 * blank[0]
    assert list(answers["note"][:4]) == [
        "",
        "",
        "site is blank",
        'site "<ear>" is a value that the model has not learnt',
    ]
    assert model.heat(cases[0]).any()
    for case, message in {"no kind": Case(files), "no input": Case(files, KINDS, {"ages": 4})}.items():
        with pytest.raises(InputError, match=case):
            model.predict(message)


def test_a_case_with_an_unreadable_photograph_is_answered_from_the_rest(model, data):
    good, bad = data / "p1-1-1.png", ("torn.png", b"no picture")
    both, alone, none = model.stream([Case([bad, good], KINDS), Case([good], KINDS[1:]), Case([bad], KINDS[:1])])
    assert both.probabilities == alone.probabilities and both.note.startswith("torn.png: ") and both.path == str(good)
    assert (none.status, none.refer) == ("unreadable", True)


def test_predict_appends_ids_and_writes_a_submission_without_torch(study, other, tmp_path):
    out, entry = tmp_path / "answers.csv", tmp_path / "entry.csv"
    given = [str(each) for each in (study.folder, other / "metadata.csv", out)]
    code = f"skinfold.predict(*{given!r}, submission={str(entry)!r})"
    subprocess.run(
        [sys.executable, "-c", f"import skinfold, sys; {code}; {code}; assert 'torch' not in sys.modules"], check=True
    )
    answers, sent = pd.read_csv(out), pd.read_csv(entry, index_col="lesion_id")
    assert list(answers)[-3:] == ["photographs", "note", "lesion_id"] and list(sent) == CLASSES
    assert sent.ge(0.5).eq(pd.get_dummies(answers.set_index("lesion_id")["predicted"])[CLASSES]).all(axis=None)
    assert sent.ge(0).all(axis=None) and sent.le(1).all(axis=None) and len(sent) == 90
    with pytest.raises(InputError, match="not an earlier submission"):
        skinfold.predict(study.folder, other / "metadata.csv", submission=other / "truth.csv")
    answers.assign(mine="x").to_csv(out, index=False)
    with pytest.raises(InputError, match="not just an earlier prediction"):
        skinfold.predict(study.folder, other / "metadata.csv", out)


def test_validate_adapt_and_score_take_the_same_cases(study, model, other, tmp_path):
    answers = model.predict(other / "metadata.csv").set_index("lesion_id")[STATED].sort_index()
    alone = shutil.copytree(model.folder, tmp_path / "model")
    for number, given in enumerate([study.folder, alone]):
        found = skinfold.validate(given, other, tmp_path / str(number), **QUICK).tested()
        assert found.set_index("lesion_id")[STATED].sort_index().to_numpy() == pytest.approx(
            answers.to_numpy(), abs=1e-3
        )
    adapted = skinfold.adapt(alone, other, tmp_path / "adapted", **QUICK)
    assert sorted(adapted.tested()["lesion_id"]) == list(answers.index)
    again = skinfold.load_model(adapted.folder).predict(other / "metadata.csv")
    assert len(again) == 90 and again[STATED].notna().all(axis=None)
    scored = skinfold.score(study.folder, tmp_path / "scored", **QUICK)
    assert scored.metric("auc")["value"] == pytest.approx(study.metric("auc")["value"])
    assert scored.tested()["group"].nunique() == study.tested()["group"].nunique()


def test_repeating_a_study_trains_nothing_but_a_changed_column_is_other_data(study, data, root, tmp_path, capsys):
    copy = shutil.copytree(study.folder, tmp_path / "run")
    again = skinfold.run(data, copy, **options(holdout=0.2, quiet=False))
    assert "no model trains again" in capsys.readouterr().out
    pd.testing.assert_frame_equal(again.predictions, study.predictions, check_dtype=False)
    pd.testing.assert_frame_equal(again.inputs, study.inputs, check_dtype=False)
    with pytest.raises(InputError, match="other data"):
        skinfold.run(
            out=copy, **changed(data, tmp_path, lambda t: t.replace({"site": {"leg": "back"}})), **options(holdout=0.2)
        )


def test_the_columns_are_coded_within_each_fold(study):
    saved = SavedFits(study.folder)
    knots = {
        str(json.loads(saved.member(f"fold-{n}", "columns")["model"].tobytes())["encodings"][0]["knots"])
        for n in (1, 2, 3)
    }
    assert len(knots) == 3


def test_columns_without_a_unit_and_the_unit_is_suggested(data, tmp_path, capsys):
    study = skinfold.run(data, tmp_path / "run", **options(unit=None, inputs=["age", "Sex"], folds=3, quiet=False))
    assert "add --unit lesion" in capsys.readouterr().out and len(study.tested()) == len(study.originals)
    assert list(study.inputs["input"].unique()) == ["photographs", "columns"] and len(study.naive)
    own = study.predictions.query("model == 'columns'")
    assert roc_auc_score(own["label"].eq("BCC"), own["p_BCC"]) > 0.8
    model = skinfold.load_model(study.folder)
    assert list(model.predict(data / "metadata.csv"))[-2:] == ["image", "lesion_id"]
    assert model.predict(data / "p1-1-1.png")["note"].item() == "age is blank; sex is blank"


def test_a_patient_takes_the_gravest_diagnosis(data, tmp_path):
    def with_patients(table):
        number = table["lesion_id"].str.partition("x")[2].astype(int)
        return table.assign(patient_id="P" + np.where(number < 90, number // 2 * 2, number).astype(str))

    given = changed(data, tmp_path, with_patients)
    study = skinfold.run(out=tmp_path / "run", **given, **options(unit="patient", folds=3))
    labels = study.tested().set_index("patient_id")["label"]
    assert len(labels) == 135 and list(labels[["P0", "P4", "P91"]]) == ["MEL", "BCC", "NV"]
    assert study.metric("auc")["value"] > 0.85
    assert len(skinfold.load_model(study.folder).predict(given["data"], images=data)) == 135


def test_fine_tuned_members_on_each_kind(data, other, tmp_path):
    own = {"members.test_resnet.learner": "finetune", "finetune.epochs": 1, "finetune.views": 2}
    study = skinfold.run(data, tmp_path / "run", **options(own, folds=2, holdout=0.2))
    assert set(study.epochs["model"]) == {f"test_resnet ({kind})" for kind in KINDS}
    assert set(study.epochs["fit"]) == {"fold-1", "fold-2"}
    held = study.tested("holdout").set_index("lesion_id")[STATED]
    answers = skinfold.load_model(study.folder).predict(data / "metadata.csv").set_index("lesion_id")
    assert answers.loc[held.index, STATED].to_numpy() == pytest.approx(held.to_numpy(), abs=1e-3)


def test_the_http_api_takes_a_case(study, model, data):
    files = [data / "p1-1-0.png", data / "p1-1-1.png"]
    sent = [("files", (each.name, each.read_bytes())) for each in files]
    with served(study) as (url, _):
        described = requests.get(url + "model").json()
        (found,) = requests.post(url + "predict", {"kinds": KINDS, "age": "45"}, files=sent).json()["results"]
        bad = [{"age": "45"}, {"kinds": KINDS[:1]}, {"kinds": ["uv", "uv"]}, {"kinds": KINDS, "ages": "45"}]
        assert [requests.post(url + "predict", each, files=sent).status_code for each in bad] == [422] * 4
    assert (described["unit"], described["kinds"]) == ("lesion", KINDS)
    assert described["inputs"][:2] == [{"name": "age", "levels": []}, {"name": "sex", "levels": ["female", "male"]}]
    assert found["probabilities"] == pytest.approx(next(model.stream(Case(files, KINDS, {"age": 45}))).probabilities)


def test_the_page_takes_a_case_and_forgets_it_afterwards(study, model, data, page):
    files = [data / "p1-1-0.png", data / "p1-1-1.png"]
    page.set_viewport_size({"width": 360, "height": 740})
    with served(study) as (url, _):
        page.goto(url)
        page.set_input_files("#files", [*files, data / "p1-2-1.png"])
        page.get_by_role("button", name="Remove").last.click()
        page.get_by_role("button", name="Get the answer").click()
        assert page.locator("article").count() == 0  # until each photograph has its kind
        for file, kind in zip(files, KINDS, strict=True):
            page.get_by_label(f"The kind of {file.name}").select_option(kind)
        page.get_by_label("age", exact=True).fill("45")
        page.get_by_label("sex", exact=True).select_option("male")
        page.get_by_role("button", name="Get the answer").click()
        expect(page.locator("#download")).to_be_visible()
    answer, shown = next(model.stream(Case(files, KINDS, {"age": 45, "sex": "male"}))), page.inner_text("article")
    assert f"{max(answer.probabilities.values()):.0%}" in shown and "site is blank" in shown and "age: 45" in shown
    assert page.get_by_label("age", exact=True).input_value() == "" and page.locator("#chosen li").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def _rows(table):
    return np.arange(len(table))


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("diagnosis_full", lambda t: t["label"] + " NOS", "by its heading"),
        ("dx_type", lambda t: np.where(_rows(t) % 5, "histo", "consensus"), "by its heading"),
        ("method", lambda t: np.where(_rows(t) % 5, "histo", "follow_up"), "how the diagnosis was confirmed"),
        ("impression", lambda t: np.where(_rows(t) % 5, "nevus", "melanoma"), "holds diagnoses"),
        ("ward", lambda t: t["label"].map({"MEL": "A", "NV": "B", "BCC": "B"}), 'picks out the class "MEL"'),
        ("mm", lambda t: np.where(t["label"].eq("MEL") & (_rows(t) % 2 == 0), _rows(t) % 4, ""), "filled in only for"),
        ("lesion_id", lambda t: t["lesion_id"], "is an id"),
        ("image", lambda t: t["image"], "is an id"),
        ("seen", lambda t: [f"2024-01-{1 + n % 28:02}" for n in _rows(t)], "holds dates"),
        ("doctor", lambda t: np.where(_rows(t) % 5, "Ann Rao", "Bo Lind"), "names people"),
        ("device", lambda t: "one", "fewer than two"),
    ],
)
def test_a_column_that_gives_the_label_away_is_refused(data, tmp_path, name, values, reason):
    given = changed(data, tmp_path, lambda table: table.assign(**{name: values(table)}))
    with pytest.raises(InputError, match=f'"{name}" .*{reason}'):
        skinfold.run(out=tmp_path / "run", label_column="label", **given, **options(inputs=f"age,{name}"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda t: t.assign(label=t["label"].mask(t["image"].eq("p1-1-0"), "MEL")),
            'Lesion "L1x1" is "MEL" .* and "NV"',
        ),
        (lambda t: t.drop(columns="lesion_id"), "no lesion ids"),
        (lambda t: t.assign(image_type=t["image_type"].mask(t.index == 3, "")), "is blank for 1 photograph"),
        (lambda t: t.assign(image_type=t["image_type"].mask(t.index == 3, "UV")), "--kind-column none"),
        (lambda t: t.drop(columns="site"), 'no column "site"'),
    ],
)
def test_cases_that_cannot_be_formed_are_refused(data, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        skinfold.run(out=tmp_path / "run", **changed(data, tmp_path, change), **options())
