"""`skinfold score`, and the analyses that it shares with a study."""

import numpy as np
import pandas as pd
import pytest
from making import with_figures
from scipy.special import expit, softmax
from sklearn.metrics import recall_score, roc_auc_score

import skinfold
from skinfold import InputError
from skinfold.evaluation.subgroups.levels import levels_of
from skinfold.report.sentences.performance import answer_sentences

QUICK = {"settings": {"resamples": 100}, "quiet": True}
HOSTILE = r"<script>$5 & 100%_{x}\y"


def clinic(patients=120):
    """Two images a patient. The model is worse on skin type V, age tells a little, and a doctor often errs."""
    random, patient = np.random.default_rng(0), np.arange(2 * patients) // 2
    ill, skin = patient % 3 == 0, np.array(["II", "V"])[patient % 2]
    p = expit(np.where(skin == "V", 0.3, 3) * (2 * ill - 1) + random.normal(size=len(ill))).round(4)
    return pd.DataFrame(
        {
            "image": [f"private{n:03}.jpg" for n in range(len(ill))],
            "patient_id": [f"MRN{n:04}" for n in patient],
            "label": np.where(ill, "mpox", "healthy"),
            "p_healthy": (1 - p).round(4),
            "p_mpox": p,
            "skin type": np.where(patient < 5, "VI", skin),
            "age": 30 + 15 * ill + patient % 25,
            "doctor": np.where(patient % 10 == 9, "", np.where(ill ^ (patient % 10 < 3), "Monkeypox", "eczema")),
            "notes": [f"seen by Dr Private {n}" for n in patient],
        }
    )


@pytest.fixture
def scored(tmp_path):
    def score(*tables, **options):
        root = tmp_path / str(len(list(tmp_path.iterdir())))
        root.mkdir()
        for name, table in zip("abc", tables, strict=False):
            (root / f"{name}.csv").write_text(table if isinstance(table, str) else table.to_csv(index=False), "utf-8")
        return skinfold.score(sorted(root.iterdir()), root / "out", **QUICK | options)

    return score


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    root = tmp_path_factory.mktemp("score")
    clinic().to_csv(root / "t.csv", index=False)
    options = {"compare": "Doctor", "baseline": "age, skin type", "subgroups": ["notes", "patient_id"]}
    return skinfold.open_scores(skinfold.score(root / "t.csv", root / "out", **options, **QUICK).folder)


def test_subgroups_are_scikit_learns_and_small_ones_are_marked(full):
    table, found = clinic(), full.subgroups.set_index(["column", "subgroup", "metric"])
    for level, rows in table.groupby("skin type"):
        row = found.loc["skin type", level, "auc"]
        assert row["value"] == pytest.approx(roc_auc_score(rows["label"].eq("mpox"), rows["p_mpox"]))
        assert (row["images"], row["groups"], row["small"]) == (len(rows), len(rows) / 2, level == "VI")
    assert found.loc["age", "20 to under 40", "accuracy"]["images"] == table["age"].lt(40).sum()
    text = full.report.read_text(encoding="utf-8")
    assert "did worse for skin type &#34;V&#34;" in text
    for file in [full.report, *full.folder.glob("paper/**/*.*")]:
        assert not any(private in file.read_text(encoding="utf-8").lower() for private in ("private", "mrn0"))


def test_a_doctor_is_scored_on_the_same_cases_and_a_baseline_sees_no_image(full):
    seen, found = clinic().query("doctor != ''"), full.rivals.set_index("metric")
    ill, said = seen["label"].eq("mpox"), seen["doctor"].eq("Monkeypox")
    assert found.loc["accuracy", ["images", "value"]].tolist() == [len(seen), pytest.approx((ill == said).mean())]
    assert found["model"]["recall"] == pytest.approx(recall_score(ill, seen["p_mpox"] > 0.5))
    assert found["difference_ci_low"]["accuracy"] > 0 and "beats the diagnosis" in full.report.read_text("utf-8")
    assert full.models == ["model", "baseline"] and 0.8 < full.metric("auc", "baseline")["value"] < 0.97


def test_a_baseline_cannot_learn_a_patient_by_heart(scored):
    table = pd.concat([clinic(40)] * 3).drop(columns="image")
    assert scored(table, baseline="notes").metric("auc", "baseline")["value"] < 0.6


def test_results_by_patient_and_the_threshold_rule(full):
    risks = clinic().groupby(["patient_id", "label"])["p_mpox"].max().reset_index()
    found = full.units.set_index("metric").loc["auc"]
    assert (found["cases"], found["value"]) == (
        120,
        pytest.approx(roc_auc_score(risks["label"].eq("mpox"), risks["p_mpox"])),
    )
    assert full.thresholds[["groups", "guarantee"]].to_numpy().tolist() == [[40, "if_unused"]]
    assert "guaranteed" not in full.report.read_text(encoding="utf-8")


def test_wrong_labels_are_the_suspects(scored):
    table = clinic().query("`skin type` == 'II'").copy()
    table.loc[[12, 24, 16], "label"] = ["healthy", "healthy", "mpox"]
    table.loc[[12, 24, 16], ["p_healthy", "p_mpox"]] = [[0.02, 0.98], [0.4, 0.6], [0.99, 0.01]]
    found = scored(table).mistakes
    assert found["path"][found["suspect"].eq(1)].tolist() == ["private016.jpg", "private012.jpg"]


@pytest.mark.parametrize(
    "change",
    [
        lambda t: "Results\r\n\r\n" + t.rename(columns=str.upper).to_csv(index=False, sep=";", decimal=","),
        lambda t: t.rename(columns=lambda name: name.replace("_", " ").title()),
        lambda t: t.sample(frac=1, random_state=0)[t.columns[::-1]],
        lambda t: t.drop(columns=["p_healthy", "image"]).assign(p_mpox=t["p_mpox"].map("{:.2%}".format)),
        lambda t: t.drop(columns="p_healthy").rename(columns={"p_mpox": "y_prob", "label": "y_true"}),
        lambda t: t.rename(columns={"p_mpox": "mpox", "p_healthy": "healthy", "label": "dx"}),
        lambda t: t.assign(label=t["label"].where(t.index % 5 > 0, t["label"].str.title() + " ")),
    ],
)
def test_the_table_as_others_write_it_gives_the_same_scores(full, scored, change):
    ours, theirs = (each.metrics.query("model == 'model'") for each in (full, scored(change(clinic().iloc[:, :5]))))
    pd.testing.assert_frame_equal(ours, theirs, check_dtype=False, atol=1e-9)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.assign(p_mpox=100 * t["p_mpox"]), {}, "row 2: .* is not a probability"),
        (lambda t: t.assign(p_healthy=t["p_mpox"]), {}, "add up to"),
        (lambda t: t.drop(columns=["p_mpox", "p_healthy"]), {}, "no column that is clearly of probabilities"),
        (lambda t: t.assign(label=t["label"].eq("mpox").astype(int)), {}, 'label "0", but probabilities only of'),
        (lambda t: t.rename(columns={"patient_id": "MRN"}), {}, "--group-column"),
        (lambda t: t.assign(group=t["skin type"]), {}, 'The column "group" has only'),
        (lambda t: pd.concat([t, t]), {}, "twice"),
        (lambda t: pd.concat([t.assign(model="a"), t[1:].assign(model="b")]), {}, "differ in 1 case"),
        (lambda t: pd.concat([t.assign(model="a"), t[::-1].assign(model="b")]).iloc[:, 1:], {}, "two labels"),
        (lambda t: pd.DataFrame({"label": ["a", "b"], "score": [0.2, 0.7]}), {}, "--positive"),
        (lambda t: pd.DataFrame({"label": [0, 1], "pred": [0, 1], "prob": [0.8, 0.7]}), {}, "predicted class"),
        (lambda t: t.replace({"doctor": {"eczema": "helthy"}}), {"compare": "doctor"}, 'near "healthy"'),
        (lambda t: t, {"compare": "skin type"}, 'never says "mpox"'),
        (lambda t: t, {"subgroups": "skin typ"}, 'Did you mean "skin type"'),
        (lambda t: t, {"lead": "best"}, 'no model "best"'),
        (lambda t: t[:0], {}, "no rows"),
    ],
)
def test_what_is_ambiguous_is_named(scored, change, options, message):
    with pytest.raises(InputError, match=message):
        scored(change(clinic(30)), **options)


def test_several_tables_are_paired_by_id_and_a_case_without_an_answer_leaves_all(scored):
    good = clinic().iloc[:, :5]
    noisy = good.drop(columns=["patient_id", "p_healthy"]).assign(p_mpox=np.random.default_rng(0).random(len(good)))
    noisy.loc[0, "p_mpox"] = np.nan
    result = scored(noisy[::-1], good)
    assert result.models == ["b", "a"] and result.rejected.to_numpy().tolist() == [
        ["private000.jpg", "no probabilities"]
    ]
    pair = result.comparisons.set_index("test").loc["bootstrap_auc"]
    gap = np.subtract(*(roc_auc_score(t["label"][1:].eq("mpox"), t["p_mpox"][1:]) for t in (good, noisy)))
    assert (pair["fold"], pair["statistic"]) == ("all", pytest.approx(gap)) and pair["p_adjusted"] < 0.001
    assert "makes its scores optimistic" in result.report.read_text(encoding="utf-8")


def test_leaky_folds_are_said_and_splits_are_never_pooled(scored):
    table = (
        clinic().iloc[:, :5].assign(fold=[f"fold_{n % 2}" for n in range(240)], split=["train"] * 200 + ["Test"] * 40)
    )
    result, rows = scored(table), table[200:]
    by_fold = [roc_auc_score(own["label"].eq("mpox"), own["p_mpox"]) for _, own in rows.groupby("fold")]
    assert result.main_split == "Test" and result.metric("auc")["fold_mean"] == pytest.approx(np.mean(by_fold))
    assert "120 groups have images in more than one fold" in result.report.read_text(encoding="utf-8")
    assert set(result.thresholds["guarantee"]) == {"too_few", "approximate"}


def test_a_perfect_score_on_twenty_cases_has_an_interval_and_one_class_can_be_scored(scored):
    table = pd.DataFrame({"label": [0, 1] * 10, "p_1": [0.0, 1.0] * 10})
    result = scored(table)
    assert all(0.6 < result.metric(name)["ci_low"] < 0.9 for name in ("auc", "recall", "f1", "accuracy"))
    assert "no patient or lesion ids" in result.report.read_text(encoding="utf-8")
    assert scored(table.query("label == 1").assign(p_0=0)).metric("recall")["value"] == 1


def test_many_models_and_classes_fit_a_phone_and_names_stay_text(scored, page):
    random, classes = np.random.default_rng(0), [HOSTILE, "=1+1", "NA"]
    labels = np.arange(90) % 3
    tables = [
        pd.DataFrame(
            softmax(np.eye(3)[labels] + random.normal(size=(90, 3)), axis=1), columns=[f"p_{c}" for c in classes]
        ).assign(label=np.array(classes)[labels], model=f"<b>net_{n}")
        for n in range(9)
    ]
    with with_figures():
        result = scored(pd.concat(tables))
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(result.report.as_uri())
    assert HOSTILE in page.inner_text("body") and page.evaluate("document.documentElement.scrollWidth") <= 360
    tex, csv = (
        (result.folder / f"paper/tables/by-class.{kind}").read_text(encoding="utf-8") for kind in ("tex", "csv")
    )
    assert r"\textless{}script\textgreater{}\$5 \&" in tex and r"\{x\}\textbackslash{}y" in tex and "\n'=1+1," in csv

    merged = scored(tables[0], positive="NA")
    assert merged.class_names == ["other", "NA"] and set(merged.original_classes["class"]) == {HOSTILE, "=1+1"}
    is_cleared = tables[0].query("label == '=1+1'").filter(like="p_").idxmax(axis=1).ne("p_NA")
    assert merged.original_classes.set_index("class")["specificity"]["=1+1"] == pytest.approx(is_cleared.mean())


def test_levels_hide_dates_and_ids_and_merge_spellings():
    def levels(name, values):
        return levels_of(pd.Series(values * 5, name=name), pd.Series(range(5 * len(values))))[: len(values)].tolist()

    assert levels("Sex", ["Male", "M", "F", "n/a"]) == ["male", "male", "female", "not recorded"]
    assert levels("age", ["7", "40,0", "85+", "30 months", "79.5 y"]) == [
        "under 20",
        "40 to under 60",
        "80 or more",
        "under 20",
        "60 to under 80",
    ]
    assert levels("seen", ["13/01/2020", "02/03/2021", "01/04/2021", "2024-05-06"]) == [
        f"period {n} of 4" for n in (1, 2, 3, 4)
    ]
    assert set(levels("when", ["3/4/21", "2021-03", "March 2021", "2021"])) == {"other values", "2021"}
    assert levels("code", ["A1234567", "B"]) == ["other values", "B"]


@pytest.mark.parametrize(("skill", "said"), [(3, 'fewer than 10 groups have "c"'), (0, "do not show")])
def test_one_rare_class_does_not_make_a_good_model_no_better_than_chance(scored, skill, said):
    labels = np.array([0, 1] * 60 + [2, 2])
    logits = np.random.default_rng(0).normal(size=(len(labels), 3)) + skill * np.eye(3)[labels] * [1, 1, 0]
    logits[-2:, 2] = -20, 20
    table = pd.DataFrame(softmax(logits, axis=1), columns=["p_a", "p_b", "p_c"])
    found = scored(table.assign(image=table.index.map("{}.jpg".format), label=np.array([*"abc"])[labels]))
    assert said in answer_sentences(found, "Here")[0]
