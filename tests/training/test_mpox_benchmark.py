"""The mpox-benchmark recipe, on tiny backbones and a drawn copy of MSLD's layouts."""

import json
import shutil
from pathlib import Path

import imagehash
import numpy as np
import pandas as pd
import pytest
import torch
from making import BACKBONES, IDS_ONLY, by_name, photograph, save, scatter, tiny, with_figures
from PIL import Image, ImageOps
from scipy.special import softmax
from sklearn.metrics import confusion_matrix, f1_score, roc_auc_score
from statsmodels.stats.multitest import multipletests
from tuning import CPU

import skinfold
import skinfold.splits.folds
from skinfold import InputError
from skinfold.cache import Cache
from skinfold.commands import reading
from skinfold.commands.reading import read_data
from skinfold.commands.request import resolve
from skinfold.files import read_arrays
from skinfold.images.decode import decode, to_square
from skinfold.images.store import ImageStore
from skinfold.members.backbones import find_backbone
from skinfold.members.finetune.network import Blueprint
from skinfold.members.finetune.trainer import FineTuner
from skinfold.members.tta import finetune_views
from skinfold.recipe.files import load_recipe

SMALL = {"image_size": 32, "search.population": 2, "search.epochs": 1, "finetune.final_epochs": 1}
FP32 = {"precision": "fp32"}  # as the bundle is
OPTIONS = tiny(SMALL | FP32, recipe="mpox-benchmark", positive="Monkeypox", folds=2, epochs=2, trials=3)
MIXED = tiny(
    IDS_ONLY | {"image_size": 32, "members.test_resnet.learner": "finetune"}, folds=3, epochs=1, positive="Monkeypox"
)
V2 = "v2/Original Images/Original Images/FOLDS"


@pytest.fixture(scope="module")
def msld(tmp_path_factory):
    """Both downloads in one folder. Version 2 has version 1's first patient again, smaller."""
    root = tmp_path_factory.mktemp("msld")
    for patient in range(1, 21):
        folder, code = ("Monkey Pox", "M") if patient <= 10 else ("Others", "NM")
        picture = save(photograph(patient), root / f"v1/Original Images/{folder}/{code}{patient:02}_01.jpg")
        for n in range(5):
            turned = Image.open(picture).rotate(10 + 20 * n)
            save(turned, root / f"v1/Augmented Images/{folder.replace(' P', 'p')}_augmented/{picture.stem}_{n:02}.jpg")
    for patient in range(1, 21):
        folder, code = ("Monkeypox", "MKP") if patient <= 8 else ("Measles", "MSL")
        picture = photograph(100 + patient) if patient > 1 else ImageOps.scale(photograph(1), 0.8)
        for part in ("fold1/Train", "fold2/Valid", "fold3/Test"):
            save(picture, root / f"{V2}/{part}/{folder}/{code}_{patient:02}_01.jpg")
    return root


@pytest.fixture(scope="module")
def run(msld, tmp_path_factory):
    seen, fit = [], FineTuner.fit
    with pytest.MonkeyPatch.context() as patch, with_figures():
        patch.setattr(FineTuner, "fit", lambda self, sets, *rest: seen.append((self, sets)) or fit(self, sets, *rest))
        study = skinfold.run([msld / "v1", msld / "v2"], tmp_path_factory.mktemp("benchmark") / "run", **OPTIONS)
    return study, seen


@pytest.fixture(scope="module")
def benchmark(run):
    return skinfold.open_study(run[0].folder)


def test_the_two_versions_merge_by_content(benchmark):
    group, role = by_name(benchmark.images, "group"), by_name(benchmark.images, "role")
    assert group["M01_01.jpg"] == group["MKP_01_01.jpg"] == group["M01_01_03.jpg"] and role["MKP_01_01.jpg"] == "copy"
    assert (benchmark.provenance["distinct_files"], len(benchmark.originals)) == (40, 39)
    assert sorted(benchmark.rejected["reason"].value_counts()) == [20, 20]


def test_one_folder_with_both_versions_reads_as_the_two_do(benchmark, msld, tmp_path):
    both = skinfold.audit(msld, tmp_path / "audit", recipe="mpox-benchmark", positive="Monkeypox", folds=2, quiet=True)
    columns = ["path", "label", "group", "role", "fold"]
    pd.testing.assert_frame_equal(both.images[columns], benchmark.images[columns], check_dtype=False)


def test_no_fit_or_trial_sees_its_test_groups_and_augmented_files_follow_their_originals(run):
    study, seen = run
    assert len(seen) == 2 * 2 * (3 + 1) and {sets.seed for _, sets in seen} == {12345, 12346}
    store = ImageStore(Cache())
    images = study.images.set_axis([store.scan(Path(path)).key for path in study.images["path"]])
    assert images.index.is_unique
    for tuner, sets in seen:
        keys = tuner.pixels.keys
        originals, augmented, validation = (
            images.loc[[keys[row] for row in each.rows]].assign(given=each.labels)
            for each in (sets.originals, sets.augmented, sets.validation)
        )
        everything = pd.concat([originals, augmented, validation])
        assert everything["fold"].ne(sets.seed - 12344).all()
        assert everything["given"].eq(everything["label"].eq("Monkeypox")).all()
        assert set(augmented["group"]) <= set(originals["group"]) and not {*validation["group"]} & {*originals["group"]}
        assert set(augmented["role"]) == {"augmented"} and {*originals["role"], *validation["role"]} == {"original"}
        assert augmented["group"].value_counts().max() <= 3 and len(augmented) == len(originals) * 3 // 7
        assert len(validation) == pytest.approx(0.2 * (len(originals) + len(validation)), abs=1.5)


def test_a_saved_model_gives_its_predictions_again_from_sixteen_views(benchmark):
    rows, saved = (
        benchmark.predictions.query("model == 'test_resnet' and fold == 2"),
        benchmark.folder / "models/fold-2",
    )
    model = Blueprint(find_backbone("test_resnet", "random"), 32).build(2, CPU.torch).eval()
    arrays = read_arrays(saved / "test_resnet.safetensors")
    model.load_state_dict({name: torch.tensor(arrays[f"weights/{name}"]) for name in model.state_dict()})
    pixels = np.stack([to_square(decode((saved / path).read_bytes()).image, 32) for path in rows["path"]])
    with torch.no_grad():
        logits = sum(map(model, finetune_views(torch.tensor(pixels).permute(0, 3, 1, 2).float(), 16))).numpy() / 16
    assert np.sort(logits[:, 1]) == pytest.approx(np.sort(arrays["test"][:, 1]), abs=1e-3)
    scale = json.loads((saved / "ensemble.json").read_text())["calibrations"][1]["scale"]
    assert softmax(scale * logits, axis=1)[:, 1] == pytest.approx(rows["p_Monkeypox"].to_numpy(), abs=0.01)


def test_the_fold_tables_follow_from_the_predictions(benchmark):
    folds = benchmark.fold_metrics.set_index(["model", "fold", "variant"])
    choices = benchmark.choices.set_index(["model", "fit"])
    for (model, fold), rows in benchmark.predictions.groupby(["model", "fold"]):
        truth, called, p = rows["label"].eq("Monkeypox"), rows["predicted"].eq("Monkeypox"), rows["p_Monkeypox"]
        reported = folds.loc[model, fold, "reported"]
        assert called.eq(p > choices["threshold"][model, f"fold-{fold}"]).all()
        assert reported[["tn", "fp", "fn", "tp"]].tolist() == confusion_matrix(truth, called).ravel().tolist()
        assert reported["auc"] == pytest.approx(roc_auc_score(truth, p))
        assert folds["f1"][model, fold, "most_likely"] == pytest.approx(f1_score(truth, p > 0.5))
    assert set(folds.index.levels[2]) == {"reported", "most_likely", "uncalibrated", "one_view"}
    assert folds["log_loss"].unstack().nunique(axis=1).max() == 3
    assert len(benchmark.comparisons) == 3 * (4 * 2 + 3)
    by_fold = benchmark.comparisons.query("fold != 'all'")
    assert by_fold["p_adjusted"].tolist() == pytest.approx((3 * by_fold["p"]).clip(upper=1).tolist())
    for _, pooled in benchmark.comparisons.query("fold == 'all'").groupby("test"):
        assert pooled["p_adjusted"].to_numpy() == pytest.approx(multipletests(pooled["p"], method="holm")[1])


def test_each_fit_trains_with_its_own_folds_best_trial(benchmark):
    assert benchmark.trials.groupby(["fit", "model"])["generation"].agg(list).tolist() == [[1, 1, 2]] * 4
    chosen = benchmark.trials[benchmark.trials["chosen"].eq(1)].set_index(["fit", "model"])
    first = benchmark.epochs[benchmark.epochs["epoch"].eq(1)].set_index(["fit", "model"])
    steady = chosen[chosen["schedule"].ne("cosine")]
    assert len(chosen) == chosen["learning_rate"].nunique() == 4 and len(steady)
    assert first["rate"][steady.index].tolist() == pytest.approx(steady["learning_rate"].tolist())
    assert benchmark.provenance["final_model"] in ("fold-1", "fold-2")
    assert not list(benchmark.folder.rglob("*.checkpoint"))


def test_the_phash_count_is_imagehashs(benchmark):
    files = benchmark.images[benchmark.images["role"].ne("augmented")]
    hashes = {path: imagehash.phash(Image.open(path)) for path in files["path"]}
    near = {frozenset((a, b)) for a in hashes for b in hashes if a != b and hashes[a] - hashes[b] <= 10}
    pairs, fold = benchmark.phash_pairs, files.set_index("path")["fold"]
    assert near and near == set(map(frozenset, zip(pairs["path_a"], pairs["path_b"], strict=True)))
    assert pairs["crosses_folds"].eq(pairs["path_a"].map(fold).ne(pairs["path_b"].map(fold))).all()


def test_the_report_sets_the_published_figures_apart(benchmark, page):
    page.goto(benchmark.report.as_uri())
    text = page.inner_text("body")
    assert "not the published study's data" in text and "876 distinct files" in text and "0.939" in text
    assert "It had 7 backbones; this has 2, 0 of them" in text and "conclude nothing" in text
    assert page.locator("figure img").count() == len(list(benchmark.folder.glob("paper/figures/*.svg"))) == 13
    assert "M01_01" not in benchmark.report.read_text(encoding="utf-8")


def test_a_search_resumes_by_replay_with_any_number_of_workers(benchmark, msld, tmp_path, monkeypatch):
    copied, fits, fit = shutil.copytree(benchmark.folder, tmp_path / "run"), [], FineTuner.fit
    (copied / "search/fold-1/test_resnet/trial-2.safetensors").write_bytes(b"damaged")
    (copied / "search/fold-1/test_resnet/trial-3.safetensors").unlink()
    (copied / "models/fold-2/test_resnet.safetensors").unlink()
    monkeypatch.setattr(FineTuner, "fit", lambda *given: fits.append(1) or fit(*given))
    settings = OPTIONS["settings"] | {"workers": 12}
    skinfold.run([msld / "v1", msld / "v2"], copied, **OPTIONS | {"settings": settings})
    assert len(fits) == 3
    for name in ("predictions.csv", "tables/trials.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(copied / name), pd.read_csv(benchmark.folder / name), atol=1e-3)


def test_in_a_mixed_ensemble_a_folds_test_labels_change_none_of_its_predictions(msld, tmp_path, monkeypatch):
    assign, fixed = skinfold.splits.folds.assign_folds, []
    monkeypatch.setattr(skinfold.splits.folds, "assign_folds", lambda *given: fixed.append(assign(*given)) or fixed[0])
    before = skinfold.run(msld / "v1", tmp_path / "before", **MIXED)
    assert list(before.provenance["fine_tuned"]) == ["test_resnet"] and before.choices["dropout"].notna().sum() == 3

    def read_flipped(*given):
        manifest = read(*given)
        is_tested = manifest.images["path"].isin(before.images["path"][before.images["fold"].eq(1)])
        manifest.images.loc[is_tested, "label"] = manifest.images["label"].map({"other": "Monkeypox"}).fillna("other")
        return manifest

    read = reading.read_manifest
    monkeypatch.setattr(reading, "read_manifest", read_flipped)
    after = skinfold.run(msld / "v1", tmp_path / "after", **MIXED)
    answers, is_first = ["predicted", "p_Monkeypox"], before.predictions["fold"].eq(1)
    assert (before.predictions["label"] != after.predictions["label"]).equals(is_first.astype(bool))
    assert before.predictions[answers][is_first].equals(after.predictions[answers][is_first])


def test_many_classes_need_a_positive_one_for_this_recipe_and_not_for_fine_tuning(tmp_path):
    data = scatter(tmp_path / "data", *(f"{label}/{n}.png" for label in "abc" for n in range(6)))
    with pytest.raises(InputError, match="--positive CLASS"):
        skinfold.run(data, tmp_path / "run", recipe="mpox-benchmark", quiet=True)
    study = skinfold.run(data, tmp_path / "run", **tiny(IDS_ONLY | SMALL | {"learner": "finetune"}, folds=2, epochs=1))
    assert np.allclose(study.predictions[["p_a", "p_b", "p_c"]].sum(axis=1), 1)


def test_a_class_too_small_to_validate_is_refused_before_training(tmp_path, monkeypatch):
    data = scatter(tmp_path / "data", *(f"a/{n}.png" for n in range(8)), "b/1.png", "b/2.png")
    monkeypatch.setattr(FineTuner, "fit", None)
    with pytest.raises(InputError, match='"b" has too few groups to both train and validate'):
        skinfold.run(data, tmp_path / "run", **tiny(IDS_ONLY | {"learner": "finetune"}, folds=2))


def test_a_job_that_diverges_fails_by_name_and_one_out_of_memory_goes_on_with_fewer(msld, tmp_path, monkeypatch):
    def fit_badly(self, sets, *rest):
        calls.append(sets.seed)
        if len(calls) == 1:
            raise torch.OutOfMemoryError
        model, history = fit(self, sets, *rest)
        model.head.bias.data[0] += np.nan if sets.seed == 1 else 0
        return model, history

    calls, fit = [], FineTuner.fit
    monkeypatch.setattr(FineTuner, "fit", fit_badly)
    with pytest.raises(InputError, match="test_resnet diverged in fold 2"):
        skinfold.run(msld / "v1", tmp_path / "run", **MIXED | {"settings": MIXED["settings"] | {"workers": 2}})
    assert [path.parent.name for path in sorted(tmp_path.rglob("test_resnet.safetensors"))] == ["fold-1", "fold-3"]
    assert len(calls) == 4


def test_a_dry_run_times_the_search_and_the_fits(msld):
    seconds = skinfold.plan(msld / "v1", **OPTIONS).seconds
    assert all(seconds[f"{name}, {stage}"] > 0 for name in BACKBONES for stage in ("search", "fine-tuning"))


def test_a_setting_for_all_members_beats_their_own_and_leaves_the_search():
    overrides = {"members.resnet50.mixup": "0.3", "finetune.mixup": "0", "backbones": ["resnet50.a1_in1k", "resnet18"]}
    recipe = load_recipe("mpox-benchmark", overrides | {"search.space.clip": "1", "search.floors.auc": "0.5"})
    own, other = recipe.tuning_of("resnet50.a1_in1k"), recipe.tuning_of("resnet18")
    assert (own.mixup, own.learning_rate, other.mixup, other.learning_rate) == (0.3, 5.954e-5, 0, 1e-4)
    assert "mixup" not in recipe.search.space and recipe.search.space["clip"] == [1]
    assert recipe.search.floors == {"precision": 0.8, "auc": 0.5, "f1": 0.8}


def test_a_saved_recipe_is_the_same_recipe(benchmark):
    again = resolve([], None, {"recipe": benchmark.folder / "recipe.toml"})
    assert again.recipe.model_dump() == benchmark.provenance["recipe"]


@pytest.mark.parametrize(
    ("recipe", "overrides", "message"),
    [
        ("default", {"search.trials": 8}, "learner=finetune"),
        ("default", {"finetune.learning_rat": "1e-3"}, 'mean "finetune.learning_rate"'),
        ("default", {"ensemble.method": "random_search"}, "decision=f1_at_precision"),
        ("mpox-benchmark", {"members.resnet5.mixup": "0"}, 'mean "resnet50"'),
        ("mpox-benchmark", {"members.resnet50.mixp": "0"}, 'mean "members.resnet50.mixup"'),
        ("mpox-benchmark", {"members.resnet50.loss": "hinge"}, "members.resnet50.loss is 'hinge'"),
        ("mpox-benchmark", {"search.space.mixup": "{low = -1, high = 1}"}, "search.space.mixup is -1"),
        ("mpox-benchmark", {"search.space.mixup": "{low = 0, high = 1, log = true}"}, "low > 0"),
        ("mpox-benchmark", {"search.space.mixp": "[0, 1]"}, 'mean "search.space.mixup"'),
    ],
)
def test_mistakes_in_the_settings_are_named(recipe, overrides, message):
    with pytest.raises(InputError, match=message):
        load_recipe(recipe, overrides)


def test_msld_v2_with_its_real_names(shared, tmp_path):
    classes = {"MKP": "Monkeypox", "HEALTHY": "Healthy", "CHP": "Chickenpox", "CWP": "Cowpox", "MSL": "Measles"}
    sheets = pd.read_excel(shared / "tables/MSLD_v2_datalog.xlsx", sheet_name=None, engine="openpyxl")
    for fold, sheet in enumerate(sheets.values(), 1):
        for column, part in {"train": "Train", "validation": "Valid", "test": "Test"}.items():
            for name in sheet[column].dropna():
                path = tmp_path / f"{V2}/fold{fold}/{part}/{classes.get(name.split('_')[0], 'HFMD')}/{name}"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(name)
    images = read_data(resolve(tmp_path / "v2", None, {"recipe": "mpox-benchmark", "quiet": True}), True).images
    counts = {"Monkeypox": 284, "HFMD": 161, "Healthy": 114, "Chickenpox": 75, "Cowpox": 66, "Measles": 55}
    assert images["label"].value_counts().to_dict() == counts and not images["path"].str.contains("Test").any()
    assert images["ids"].str[0].nunique() == images["path"].str.extract(r"(\w+_\d+)_\d+\.")[0].nunique()


def test_the_fine_tuned_bundle_gives_the_predictions_of_its_fold(benchmark):
    fold = int(benchmark.provenance["final_model"].removeprefix("fold-"))
    rows = benchmark.predictions.query("model == 'ensemble' and fold == @fold")
    found = skinfold.load_model(benchmark.folder).predict(rows["path"])
    assert np.abs(found["p_Monkeypox"].to_numpy() - rows["p_Monkeypox"]).max() < 1e-4 < np.ptp(rows["p_Monkeypox"])
    assert found["predicted"].tolist() == rows["predicted"].tolist()
    assert found["status"].tolist() == benchmark.outcomes.query("fold == @fold")["status"].tolist()
    assert f"the ensemble of fold {fold}" in benchmark.report.read_text(encoding="utf-8")
