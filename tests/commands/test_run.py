import shutil

import numpy as np
import pandas as pd
import pytest
from making import BACKBONES, IDS_ONLY, TINY, by_name, photograph, save, scatter, tiny, with_figures
from sklearn.metrics import f1_score, roc_auc_score

import skinfold
import skinfold.splits.folds
from skinfold import InputError
from skinfold.cache import Cache
from skinfold.files import read_arrays
from skinfold.images.store import ImageStore
from skinfold.members.backbones import find_backbone
from skinfold.members.collection import Members
from skinfold.members.device import choose_device
from skinfold.members.frozen.cross_fitting import FrozenLearner
from skinfold.members.frozen.features import Extractor
from skinfold.members.frozen.head import Head
from skinfold.results import folder
from skinfold.results.fits import SavedFits


def ensemble_of(study):
    return study.predictions[study.predictions["model"].eq("ensemble")]


def test_the_output_files_have_their_columns(study):
    def columns(name):
        return list(pd.read_csv(study.folder / name).columns)

    assert columns("images.csv") == ["path", "source", "label", "group", "role", "fold", "patient_id"]
    assert columns("rejected.csv") == ["path", "reason"]
    assert columns("pairs.csv")[:4] == ["path_a", "path_b", "kind", "score"]
    assert columns("metrics.csv") == ["model", "split", "metric", "value", "ci_low", "ci_high", "fold_mean", "fold_sd"]
    assert (
        ",".join(columns("predictions.csv")) == "path,group,split,fold,label,model,predicted,p_even spot,p_ragged spot"
    )
    assert list(study.metrics["model"].unique()) == [*BACKBONES, "ensemble", "majority"]


def test_each_original_is_tested_once_and_no_group_or_patient_crosses_folds(study):
    images = study.images
    assert sorted(ensemble_of(study)["path"]) == sorted(images["path"][images["role"].eq("original")])
    assert images["role"].eq("copy").sum() == 6
    assert images.groupby("group")["fold"].nunique().eq(1).all()
    assert images[images["patient_id"].ne("")].groupby("patient_id")["group"].nunique().eq(1).all()
    assert images["group"].nunique() == 30  # every planted copy joined its patient


def test_the_saved_metrics_follow_from_the_saved_predictions(study):
    reopened = skinfold.open_study(study.folder)
    rows = ensemble_of(reopened)
    assert reopened.metric("auc")["value"] == pytest.approx(roc_auc_score(rows["label"], rows["p_ragged spot"]))
    assert reopened.metric("f1")["value"] == pytest.approx(
        f1_score(rows["label"], rows["predicted"], pos_label="ragged spot")
    )
    assert reopened.metric("accuracy", "majority")["value"] == pytest.approx(rows["label"].eq("even spot").mean())
    pd.testing.assert_frame_equal(reopened.predictions, study.predictions, check_dtype=False)
    with with_figures():
        assert set(reopened.figures()) == {path.stem for path in study.folder.glob("paper/figures/*")} > {"roc", "flow"}


def test_saved_models_give_the_predictions_again(study):
    rows = ensemble_of(study).query("fold == 2")
    store = ImageStore(Cache())
    keys = [store.scan(study.folder / path).key for path in rows["path"]]
    extractors = [
        Extractor(find_backbone(name, "random"), 64, choose_device("auto", "fp32"), Cache()) for name in BACKBONES
    ]

    def probabilities(fit):
        saved = study.folder / "models" / fit
        heads = [Head(read_arrays(saved / f"{name}.safetensors")) for name in BACKBONES]
        logits = [h.logits(e.features(store, keys)) for h, e in zip(heads, extractors, strict=True)]
        return SavedFits(study.folder).ensemble(fit).decide(np.array(logits)).probabilities[:, 1]

    assert probabilities("fold-2") == pytest.approx(rows["p_ragged spot"].to_numpy(), abs=1e-5)
    assert len(read_arrays(study.folder / "models/final/test_resnet.safetensors")["held_out"]) == len(
        ensemble_of(study)
    )
    assert probabilities("final") != pytest.approx(rows["p_ragged spot"].to_numpy(), abs=1e-5)


@pytest.mark.parametrize("folds", [3, 5])
def test_a_folds_test_labels_change_none_of_its_predictions(dataset, tmp_path, monkeypatch, folds):
    assign, fixed = skinfold.splits.folds.assign_folds, []
    monkeypatch.setattr(skinfold.splits.folds, "assign_folds", lambda *given: fixed.append(assign(*given)) or fixed[0])
    options = tiny(folds=folds, positive="ragged spot")
    before = skinfold.run(dataset, tmp_path / "before", **options)

    changed = shutil.copytree(dataset, tmp_path / "changed")
    table = pd.read_csv(changed / "synthetic.csv")
    in_fold = table["image"].map(by_name(before.images, "fold")).eq(1)
    table.loc[in_fold, "label"] = table["label"].map({"even spot": "ragged spot", "ragged spot": "even spot"})
    table.to_csv(changed / "synthetic.csv", index=False)
    after = skinfold.run(changed, tmp_path / "after", **options)

    answers, is_first = ["predicted", "p_other", "p_ragged spot"], before.predictions["fold"].eq(1)
    assert (before.predictions["label"] != after.predictions["label"]).equals(is_first.astype(bool))
    assert before.predictions[answers][is_first].equals(after.predictions[answers][is_first])
    assert not before.predictions[answers][~is_first].equals(after.predictions[answers][~is_first])


def test_heads_learn_the_classes_that_positive_merges_but_not_those_that_the_user_does(tmp_path):
    data = scatter(tmp_path / "data", *(f"{label}/{n}.png" for label in "abc" for n in range(24)))
    taught, merged = (
        skinfold.run(data, tmp_path / f"run-{len(labels)}", **tiny(IDS_ONLY | labels, folds=2, positive="a"))
        for labels in ({}, {"labels.c": "b"})
    )
    assert taught.predictions[["path", "label", "fold"]].equals(merged.predictions[["path", "label", "fold"]])
    assert not taught.predictions["p_a"].equals(merged.predictions["p_a"])
    assert "tell apart the 3 classes" in taught.report.read_text() and "second task" not in merged.report.read_text()


def test_names_order_and_cache_do_not_change_the_result(study, dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("SKINFOLD_CACHE", str(tmp_path / "cache"))
    table = pd.read_csv(dataset / "synthetic.csv").sample(frac=1, random_state=0)
    names = {old: f"é #{n}%,.jpg" for n, old in enumerate(table["image"])}
    (tmp_path / "moved").mkdir()
    for old, new in names.items():
        shutil.copy(dataset / old, tmp_path / "moved" / new)
    table.assign(image=table["image"].map(names)).to_csv(tmp_path / "moved/t.csv", index=False)
    moved = skinfold.run(tmp_path / "moved", tmp_path / "run", **TINY)
    for column in ("group", "fold", "p_ragged spot"):
        assert {names[k]: v for k, v in by_name(ensemble_of(study), column).items()} == by_name(
            ensemble_of(moved), column
        )


def test_repeating_a_finished_run_trains_nothing(study, dataset, tmp_path, monkeypatch):
    copied = shutil.copytree(study.folder, tmp_path / "run")
    monkeypatch.setenv("SKINFOLD_CACHE", str(tmp_path / "emptied"))
    monkeypatch.setattr(FrozenLearner, "__init__", None)
    with with_figures():
        skinfold.run(dataset, copied, **TINY)
    for name in ("predictions.csv", "metrics.csv", "report.html", "share/predictions.csv", "model/model.json"):
        assert (copied / name).read_bytes() == (study.folder / name).read_bytes()


def test_a_folder_of_something_else_is_refused_and_untouched(study, dataset, tmp_path):
    before = {path: path.read_bytes() for path in study.folder.rglob("*") if path.is_file()}
    with pytest.raises(InputError, match=r"other settings \(seed\)"):
        skinfold.run(dataset, study.folder, **tiny(seed=1))
    with pytest.raises(InputError, match="results of `skinfold run`"):
        skinfold.audit(dataset, study.folder, quiet=True)
    changed = shutil.copytree(dataset, tmp_path / "changed")
    save(photograph(99), changed / "synthetic_0003.jpg")
    with pytest.raises(InputError, match="have changed"):
        skinfold.run(changed, study.folder, **TINY)
    with pytest.raises(InputError, match="holds other files"):
        skinfold.run(dataset, changed, **TINY)
    assert {path: path.read_bytes() for path in study.folder.rglob("*") if path.is_file()} == before


def test_a_folder_in_use_is_refused(dataset, tmp_path):
    with folder.claimed(tmp_path / "run", "run", {}), pytest.raises(InputError, match="Another skinfold process"):
        skinfold.run(dataset, tmp_path / "run", **TINY)


def test_too_few_groups_are_refused_before_training_and_the_remedy_works(tmp_path, monkeypatch):
    names = [f"{label}/{n}.png" for label, count in {"<b>$a$": 8, "_b": 8, "Cowpox": 3}.items() for n in range(count)]
    data = scatter(tmp_path / "data", *names)
    with monkeypatch.context() as patch, pytest.raises(InputError, match=r'"Cowpox" has 3 .* Use --folds 3'):
        patch.setattr(Members, "fit", None)
        skinfold.run(data, tmp_path / "run", **tiny(IDS_ONLY))
    for folds in (3, 2):
        study = skinfold.run(data, tmp_path / ("run" if folds == 3 else "two"), **tiny(IDS_ONLY, folds=folds))
        assert np.allclose(study.predictions.filter(like="p_").sum(axis=1), 1)
    with pytest.raises(InputError, match="one class"):
        skinfold.run(scatter(tmp_path / "one", "a/1.png", "a/2.png"), tmp_path / "none", **TINY)
    assert not (tmp_path / "none").exists()


def test_unreadable_files_are_rejected_until_they_are_too_many(tmp_path):
    data = scatter(tmp_path / "data", *(f"{label}/{n}.png" for label in "ab" for n in range(6)))
    (data / "a/empty.jpg").touch()
    (data / "a/page.jpg").write_text("<html>")
    (data / "b/gone.jpg").symlink_to(tmp_path / "nowhere")
    reasons = by_name(skinfold.audit(data, tmp_path / "audit", settings=IDS_ONLY, quiet=True).rejected, "reason")
    assert ["empty" in reasons["empty.jpg"], "not an image" in reasons["page.jpg"], "link" in reasons["gone.jpg"]] == [
        True
    ] * 3
    (data / "b/empty.jpg").touch()
    with pytest.raises(InputError, match="4 of 16 images cannot be read"):
        skinfold.audit(data, tmp_path / "again", quiet=True)


def test_a_dry_run_plans_and_writes_nothing(dataset, tmp_path):
    plan = skinfold.plan(dataset, tmp_path / "run", **TINY)
    assert len(plan.images) == len(list(dataset.glob("*.jpg")))
    assert plan.seconds["heads"] > 0 and set(BACKBONES) < set(plan.seconds)
    assert not (tmp_path / "run").exists()
