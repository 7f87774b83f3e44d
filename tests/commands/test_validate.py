"""The ham20000 recipe, its holdout and referral, and external validation."""

import shutil

import numpy as np
import pandas as pd
import pytest
from making import BACKBONES, IDS_ONLY, by_name, photograph, save, scatter, tiny
from PIL import Image, ImageOps
from sklearn.metrics import balanced_accuracy_score, f1_score, recall_score

import skinfold
from skinfold import InputError
from skinfold.leakage.reference_index import ReferenceIndex
from skinfold.members.finetune.trainer import FineTuner

TINTS = {"MEL": (1, 0.7, 0.7), "NV": (0.7, 1, 0.7), "BCC": (0.7, 0.7, 1), "DF": (1, 1, 1), "SCC": (1, 0.7, 0.8)}
SETTINGS = {"image_size": 32, "holdout": 0.25, "referral.sensitivity": 0.6, "members.test_resnet.family": "Plain CNN"}
SETTINGS |= {"members.test_efficientnet.learner": "frozen", "finetune.batch_size": 8, "validation": 0.34}
HAM = tiny(SETTINGS | {"precision": "fp32"}, recipe="ham20000", folds=2, epochs=2)


def lesion(seed, kind):
    return Image.fromarray((np.asarray(photograph(seed)) * TINTS[kind]).astype(np.uint8))


def write(folder, rows):
    """Rows of a file name, its picture, a label and a patient."""
    for name, picture, *_ in rows:
        save(picture, folder / name)
    table = pd.DataFrame([(name, *rest) for name, _, *rest in rows], columns=["image", "diagnosis", "patient"])
    table.to_csv(folder / "labels.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def ham(tmp_path_factory):
    """A finished study whose images and cache are gone."""
    root, kinds = tmp_path_factory.mktemp("ham"), ["MEL", "NV", "BCC", "DF"]
    rows = [(f"ISIC_{n:07}.jpg", lesion(n, kinds[n % 4]), kinds[n % 4].lower(), f"own{n}") for n in range(48)]
    data, seen, fit = write(root / "data", [*rows, ("s.jpg", lesion(48, "SCC"), "SCC", "own48")]), [], FineTuner.fit
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SKINFOLD_CACHE", str(root / "cache"))
        patch.setattr(FineTuner, "fit", lambda self, *rest: seen.extend(self.pixels.keys) or fit(self, *rest))
        study = skinfold.run(data, root / "run", **HAM)
    assert len(set(seen)) == study.images["fold"].gt(0).sum()
    shutil.copytree(data, root / "kept")
    shutil.rmtree(data)
    shutil.rmtree(root / "cache")
    return skinfold.open_study(study.folder)


@pytest.fixture(scope="module")
def clinic(ham, tmp_path_factory):
    names = {"MEL": "Melanoma", "NV": "plain spot", "SCC": "squamous cell carcinoma", "DF": "wart"}
    rows = [(f"new{n}.jpg", lesion(100 + n, k), names[k], f"p{n}") for n, k in enumerate(["MEL", "NV"] * 5 + [*names])]
    rows += [
        ("crop.jpg", ImageOps.mirror(lesion(0, "MEL")).crop((20, 25, 235, 225)), "Melanoma", "a"),
        ("same patient as crop.jpg", lesion(200, "NV"), "plain spot", "a"),
        ("ISIC_0000005_downsampled.jpg", lesion(201, "NV"), "plain spot", "b"),
        ("unlabelled.png", Image.open(ham.folder.parent / "kept/ISIC_0000009.jpg"), "", "c"),
        ("same patient as unlabelled.jpg", lesion(202, "NV"), "plain spot", "c"),
    ]
    return write(tmp_path_factory.mktemp("clinic"), rows)


@pytest.fixture(scope="module")
def external(ham, clinic, tmp_path_factory):
    before = {path: path.stat().st_mtime_ns for path in ham.folder.rglob("*")}
    out = tmp_path_factory.mktemp("external") / "out"
    skinfold.validate(ham.folder, clinic, out, settings={"labels.plain spot": "nevus"}, quiet=True)
    assert before == {path: path.stat().st_mtime_ns for path in ham.folder.rglob("*")}
    return skinfold.open_validation(out)


def ensemble_of(result, split):
    return result.predictions.query("model == 'ensemble' and split == @split")


def test_the_holdout_is_whole_groups_outside_the_folds_and_is_never_pooled(ham):
    cv, held = ensemble_of(ham, "cv"), ensemble_of(ham, "holdout")
    assert ham.class_names == ["BCC", "DF", "MEL", "NV"] and by_name(ham.rejected, "reason")["s.jpg"].endswith("SCC")
    assert (len(cv), len(held)) == (36, 12) and not set(cv["group"]) & set(held["group"])
    assert sorted(held["path"]) == sorted(ham.images["path"][ham.images["fold"].eq(0)])
    for split, rows in {"cv": cv, "holdout": held}.items():
        expected = f1_score(rows["label"], rows["predicted"], average="weighted")
        assert ham.metric("weighted_f1", split=split)["value"] == pytest.approx(expected)
    weights = ham.choices.dropna(subset="weight").groupby("fit")["weight"].agg(sorted)
    assert all(each in ([0, 1], [0.5, 0.5]) for each in weights)


def test_referral_follows_each_folds_threshold_on_the_risk_of_mel_or_bcc(ham):
    thresholds = ham.choices.dropna(subset="referral_threshold").set_index("fit")["referral_threshold"]
    rows = ham.referrals.merge(ham.predictions.query("model == 'ensemble'")[["path", "p_MEL", "p_BCC"]])
    fits = rows["fold"].map({1: "fold-1", 2: "fold-2"}).fillna(ham.provenance["final_model"])
    assert len(rows) == 48 and rows["risk"].tolist() == pytest.approx((rows["p_MEL"] + rows["p_BCC"]).tolist())
    is_unlike = rows.merge(ham.outcomes[["path", "status"]])["status"].eq("unlike")
    assert rows["refer"].eq((rows["risk"] >= fits.map(thresholds)) | is_unlike).all()
    assert rows["malignant"].eq(rows["label"].isin(["MEL", "BCC"])).all()
    cv = rows[rows["split"].eq("cv")]
    found = ham.referral_metrics.query("split == 'cv' and rule == 'referral' and metric == 'recall'")
    assert found.set_index("class")["value"][""] == pytest.approx(recall_score(cv["malignant"], cv["refer"]))


def test_overlap_is_found_by_content_id_and_pixels_and_takes_its_group_with_it(external):
    roles = by_name(external.images, "role")
    assert {name for name, role in roles.items() if role != "overlap"} == {f"new{n}.jpg" for n in range(12)}
    assert len(roles) == 12 + 5
    kinds = by_name(external.overlap.query("kind != 'copy'"), "kind")
    assert kinds == {"crop.jpg": "related", "ISIC_0000005_downsampled.jpg": "image id", "unlabelled.png": "identical"}
    assert external.contrast.groupby("on")["images"].first().to_dict() == {
        "external": 12,
        "with_overlap": 16,
        "holdout": 6,
    }


def test_other_classes_are_left_out_but_other_cancers_count_for_referral(external):
    assert by_name(external.rejected, "reason") == {
        "new12.jpg": "not one of the run's classes: SCC",
        "new13.jpg": "not one of the run's classes: wart",
    }
    assert list(external.predictions["model"].unique()) == ["ensemble", *BACKBONES]
    assert set(external.predictions["label"]) == {"MEL", "NV"} and set(external.predictions["split"]) == {"external"}
    assert external.referrals.groupby("label")["malignant"].agg(list).map(sum).to_dict() == {
        "MEL": 6,
        "NV": 0,
        "SCC": 1,
    }


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_the_drop_is_from_the_internal_estimate_on_the_classes_present(ham, external):
    own, ours = ensemble_of(ham, "holdout").query("label in ['MEL', 'NV']"), ensemble_of(external, "external")
    scores = [balanced_accuracy_score(rows["label"], rows["predicted"]) for rows in (own, ours)]
    row = external.contrast.set_index(["on", "metric"]).loc["holdout", "balanced_accuracy"]
    assert [row["value"], external.metric("balanced_accuracy")["value"]] == pytest.approx(scores)
    assert row["gap_ci_low"] < row["gap"] == pytest.approx(scores[0] - scores[1]) and row["gap"] < row["gap_ci_high"]


def test_the_saved_models_give_each_folds_predictions_again(ham, tmp_path):
    """With the run's fingerprints emptied, so that its own images are tested."""
    run = shutil.copytree(ham.folder, tmp_path / "run")
    (index,) = run.rglob("index.json")
    index.write_text('{"paths": [], "pixels": [], "ids": [], "groups": [], "searched": [], "keys": []}')
    again = skinfold.validate(run, ham.folder.parent / "kept", tmp_path / "out", quiet=True)
    final = ham.provenance["final_model"][-1]
    expected = by_name(
        ham.predictions.query(f"model == 'ensemble' and (fold == {final} or split == 'holdout')"), "p_MEL"
    )
    found = by_name(ensemble_of(again, "external"), "p_MEL")
    assert len(expected) > 24 and {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-4)


def test_the_reports_show_it_and_name_no_file(ham, external, page):
    for result, wanted in [
        (ham, ["The holdout", "Plain CNN", "0.918", "Selected in"]),
        (external, ["SCC (1)", '"BCC"']),
    ]:
        page.goto(result.report.as_uri())
        text = page.inner_text("body")
        assert all(each in text for each in [*wanted, "Referral", "Weighted by images"]) and "nan" not in text.split()
        assert not any(each in result.report.read_text(encoding="utf-8") for each in (".jpg", "ISIC_0", "wart"))


def test_what_cannot_be_validated_is_refused(ham, clinic, external, tmp_path):
    def refused(message, data, run=ham.folder, out=tmp_path / "out", **keywords):
        with pytest.raises(InputError, match=message):
            skinfold.validate(run, data, out, quiet=True, **keywords)

    own = write(
        tmp_path / "own", [("x.jpg", lesion(300, "NV"), "NV", "own1"), ("y.jpg", lesion(301, "NV"), "NV", "own2")]
    )
    refused("--ids shared", own)
    refused("Everything overlaps", own, ids="shared")
    refused("--label-map", scatter(tmp_path / "odd", "a/1.png", "b/2.png"))
    refused("cannot change", clinic, settings={"audit.content": False})
    refused("results of `skinfold run`", clinic, out=ham.folder)
    refused("other data", clinic, out=external.folder)
    run = shutil.copytree(ham.folder, tmp_path / "run")
    (run / "models/fold-1/test_resnet.safetensors").write_bytes(b"damaged")
    refused("missing or damaged", own, run, tmp_path / "two", ids="separate")
    shutil.rmtree(run / "fingerprints")
    refused("overlap cannot be found", clinic, run)


def test_a_two_class_run_takes_any_other_label_as_the_rest_and_one_class_will_do(dataset, tmp_path):
    run = skinfold.run(dataset, tmp_path / "run", **tiny(IDS_ONLY | {"holdout": 0.2}, positive="ragged spot", folds=2))
    assert run.provenance["final_model"] == "final" and len(ensemble_of(run, "holdout")) > 5
    data = scatter(tmp_path / "data", "eczema/1.png", "eczema/2.png", "wart/3.png")
    result = skinfold.validate(run.folder, data, tmp_path / "out", quiet=True)
    assert set(result.predictions["label"]) == {"other"} and np.isnan(result.metric("auc")["value"])
    assert result.referrals.empty and "audit was switched off" in result.report.read_text(encoding="utf-8")


def test_the_holdout_tested_the_bundle(ham):
    rows, referrals = (table.query("split == 'holdout'") for table in (ham.predictions, ham.referrals))
    rows = rows[rows["model"].eq("ensemble")]
    found = skinfold.load_model(ham.folder).predict(rows["path"].str.replace("/data/", "/kept/"))
    assert np.abs(found.filter(like="p_").to_numpy() - rows.filter(like="p_")).max(axis=None) < 1e-4
    assert found["refer"].tolist() == referrals["refer"].tolist()
    assert found["status"].tolist() == ham.outcomes.query("split == 'holdout'")["status"].tolist()
    assert "The holdout tested this very model" in ham.report.read_text(encoding="utf-8")


def test_overlap_needs_few_of_the_runs_frames_unless_its_index_is_lost(ham, clinic, tmp_path, monkeypatch):
    read, frame, run = set(), ReferenceIndex.frame, shutil.copytree(ham.folder, tmp_path / "run")
    monkeypatch.setattr(ReferenceIndex, "frame", lambda self, number: read.add(number) or frame(self, number))
    monkeypatch.setenv("SKINFOLD_CACHE", str(tmp_path / "cache"))
    few = write(
        tmp_path / "few",
        [("crop.png", Image.open(clinic / "crop.jpg"), "MEL", "a"), ("new.png", lesion(302, "NV"), "NV", "b")],
    )
    first = skinfold.validate(run, few, tmp_path / "first", quiet=True)
    assert first.overlap["run_path"].str.endswith("ISIC_0000000.jpg").tolist() == [True] and 0 < len(read) < 40

    next(run.rglob("search.safetensors")).unlink()
    assert skinfold.validate(run, few, tmp_path / "again", quiet=True).overlap.equals(first.overlap)
    assert len(read) == len(ReferenceIndex.load(run).keys)
