"""Holdouts, folds by a column, and answers by patient: the hardest test leads, and nothing flatters it."""

import numpy as np
import pandas as pd
import pytest
from making import tiny
from sklearn.metrics import roc_auc_score

import skinfold

QUICK = {"settings": {"resamples": 200}, "quiet": True}


def scored(table, tmp_path, **options):
    table.to_csv(tmp_path / "predictions.csv", index=False)
    return skinfold.score(tmp_path / "predictions.csv", tmp_path / "scores", **QUICK | options)


def test_a_patient_is_positive_if_any_lesion_is_and_is_scored_by_the_highest_risk(tmp_path):
    random, patients = np.random.default_rng(0), np.arange(100).repeat(20)
    is_melanoma = (np.arange(2000) % 20 == 0) & (patients < 50)
    p = 1 / (1 + np.exp(-random.normal(np.where(is_melanoma, 1, -2), 1)))
    table = pd.DataFrame({"patient": patients, "label": np.where(is_melanoma, "melanoma", "nevus"), "p_melanoma": p})
    units = scored(table, tmp_path).units.set_index("metric")
    risk, is_ill = table.groupby("patient")["p_melanoma"].max(), np.arange(100) < 50
    assert set(units["cases"]) == {100}
    assert units["value"][["auc", "recall", "specificity"]].tolist() == pytest.approx(
        [roc_auc_score(is_ill, risk), (risk[is_ill] > 0.5).mean(), (risk[~is_ill] < 0.5).mean()]
    )


def test_of_many_classes_a_patient_takes_the_gravest_label_and_the_gravest_prediction(tmp_path):
    rows = [(n, "NV", "NV") for n in range(8) for _ in range(3)]
    rows += [(0, "MEL", "MEL"), (1, "MEL", "NV"), (2, "NV", "MEL"), (3, "AK", "AK"), (4, "AK", "MEL")]
    table = pd.DataFrame(rows, columns=["patient", "label", "predicted"])
    table = table.join(0.1 + 0.7 * pd.get_dummies(table["predicted"], prefix="p"))
    assert scored(table, tmp_path).units.set_index("metric")["value"]["accuracy"] == 5 / 8


@pytest.fixture
def by_site():
    """Each fold's baseline states the other sites' prevalence, and so ranks the sites backwards."""
    random, sizes, shares = np.random.default_rng(0), [200, 200, 200, 4], [0.1, 0.5, 0.9, 0.5]
    fold = np.repeat([1, 2, 3, 4], sizes)
    is_ill = np.concatenate([np.arange(size) < share * size for size, share in zip(sizes, shares, strict=True)])
    known = pd.DataFrame({"image": range(len(fold)), "fold": fold, "label": np.where(is_ill, "mpox", "other")})
    others = [is_ill[fold != each].mean() for each in fold]
    noisy = 1 / (1 + np.exp(-random.normal(np.where(fold == 4, -9, 1) * is_ill)))
    return pd.concat([known.assign(model="ensemble", p_mpox=noisy), known.assign(model="constant", p_mpox=others)])


def test_folds_that_differ_are_compared_within_and_tiny_ones_leave_the_means(by_site, tmp_path):
    result, ours = scored(by_site, tmp_path), by_site[by_site["model"].eq("ensemble")]
    theirs = by_site[by_site["model"].eq("constant")]
    assert roc_auc_score(theirs["label"].eq("mpox"), theirs["p_mpox"]) < 0.2
    assert result.metric("auc", "constant")["value"] == pytest.approx(0.5)
    aucs = [roc_auc_score(rows["label"].eq("mpox"), rows["p_mpox"]) for _, rows in ours.groupby("fold")]
    within = np.average(aucs, weights=[20 * 180 / 200, 100 * 100 / 200, 180 * 20 / 200, 2 * 2 / 4])
    assert result.metric("auc")[["value", "fold_mean"]].tolist() == pytest.approx([within, np.mean(aucs[:3])])
    assert result.comparisons.set_index("test")["statistic"]["bootstrap_auc"] == pytest.approx(within - 0.5)
    assert "Means over folds leave out fold 4" in result.report.read_text()


@pytest.mark.parametrize("name", ["external", "External test", "holdout", "test", "hospital B"])
def test_score_leads_with_the_hardest_split(name, tmp_path, capsys):
    labels = np.tile([0, 1], 40)
    p = np.where(np.arange(80) < 40, 0.1 + 0.8 * labels, 0.4)
    table = pd.DataFrame({"image": range(80), "label": labels, "p_1": p, "split": np.repeat(["cv", name], 40)})
    result, said = scored(table, tmp_path, quiet=False), capsys.readouterr().out
    assert result.main_split.lower() == name.lower() and result.metric("recall")["value"] == 0
    assert said.index("found 0.0%") < said.index('In the split "cv", on 40 images: AUC 1.000')


def test_a_holdout_leads_has_its_share_and_stays_out_after_a_review(dataset, tmp_path, capsys):
    options = tiny(folds=3, holdout=0.4, quiet=False)
    study, said = skinfold.run(dataset, tmp_path / "run", **options), capsys.readouterr().out
    assert study.main_split == "holdout" and said.index("On the holdout") < said.index("In cross-validation")
    assert study.originals["fold"].eq(0).mean() == pytest.approx(0.4, abs=0.03) and "tested once" in said
    assert set(study.comparisons["fold"]) == {"all"}

    # The members that the ensemble is compared with are its own: it is the calibrated mean of their log-odds.
    p = study.of_split(study.predictions).pivot(index="path", columns="model", values="p_ragged spot")
    odds = np.log(p / (1 - p))
    inputs = np.column_stack([odds.drop(columns="ensemble"), np.ones(len(p))])
    assert inputs @ np.linalg.lstsq(inputs, odds["ensemble"])[0] == pytest.approx(odds["ensemble"], abs=1e-6)

    inside, outside = (study.originals[study.originals["fold"].eq(fold)].iloc[0] for fold in (1, 0))
    link = {"path_a": inside["path"], "path_b": outside["path"], "decision": "accept"}
    pd.DataFrame([link]).to_csv(study.folder / "review.csv", index=False)
    again, said = skinfold.run(dataset, tmp_path / "run", **options), capsys.readouterr().out
    moved = again.images["fold"].ne(study.images["fold"])
    assert moved.eq(study.images["group"].eq(inside["group"])).all() and again.images["fold"][moved].eq(0).all()
    assert "tested 2 times" in said and "tested once" not in again.report.read_text()
