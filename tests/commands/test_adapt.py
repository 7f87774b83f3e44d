"""A model at another clinic: `adapt`, and `validate` of a model folder alone."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from making import IDS_ONLY, save, tiny
from PIL import Image
from safetensors.numpy import load_file
from sklearn.metrics import log_loss

import skinfold
import skinfold.commands.adapt
from skinfold import InputError
from skinfold.cache import Cache
from skinfold.datasets.shares import Shares
from skinfold.datasets.synthetic import draw_skin, photograph_of
from skinfold.images.store import ImageStore

RAGGEDNESS = {"nevus": 0.0, "melanoma": 1.0, "BCC": 0.5, "SCC": 0.5, "Merkel cell carcinoma": 1.0}
TINTS = {"nevus": (1, 1, 1), "melanoma": (1, 0.8, 1), "BCC": (0.8, 1, 1), "SCC": (1, 1, 0.6)}
QUICK = {"settings": {"resamples": 200}, "quiet": True}


def clinic(folder, counts, seed, cast=(1, 1, 1), **columns):
    """Each class has a tint, and each clinic's camera a colour cast."""
    random, labels = np.random.default_rng(seed), [name for name, count in counts.items() for _ in range(count)]
    for number, label in enumerate(labels):
        pixels = np.asarray(photograph_of(draw_skin(random, RAGGEDNESS[label]), random)) * cast
        tinted = pixels * TINTS.get(label, TINTS["melanoma"])
        save(Image.fromarray(tinted.astype(np.uint8)), folder / f"img{number}.jpg")
    numbers = np.arange(len(labels))
    table = pd.DataFrame({"image": [f"img{n}.jpg" for n in numbers], "label": labels})
    table = table.assign(patient=[f"Zedekiah{seed}x{n}" for n in numbers])
    table.assign(**{name: np.resize(values, len(labels)) for name, values in columns.items()}).to_csv(
        folder / "t.csv", index=False
    )
    return folder


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("clinics")


@pytest.fixture(scope="module")
def home(root):
    data = clinic(
        root / "home", {"nevus": 50, "melanoma": 25, "BCC": 25}, 1, site=["back", "face"], hospital=["A", "B", "B"]
    )
    return skinfold.run(data, root / "run", **tiny({"head.epochs": 20, "referral.sensitivity": 0.9}, folds=3))


@pytest.fixture(scope="module")
def model(home, root):
    return shutil.copytree(home.folder / "model", root / "alone")


@pytest.fixture(scope="module")
def local(root):
    counts = {"nevus": 25, "melanoma": 25, "SCC": 12, "Merkel cell carcinoma": 3}
    return clinic(root / "local", counts, 2, cast=(0.8, 1, 1), site=["sole"], fitzpatrick=["II", "V"])


@pytest.fixture(scope="module")
def adapted(model, local, root):
    return skinfold.adapt(model, local, root / "adapted", **QUICK)


def test_the_adapted_model_is_better_on_further_images_and_its_report_says_so(adapted, model, root):
    further = clinic(root / "further", {"nevus": 60, "melanoma": 100}, 3, cast=(0.8, 1, 1))
    truth = pd.read_csv(further / "t.csv")["label"]
    before, after = (skinfold.load_model(each).predict(further / "t.csv") for each in (model, adapted.folder))
    assert after["predicted"].eq(truth).mean() > before["predicted"].eq(truth).mean() + 0.2
    assert after["refer"][truth.eq("melanoma")].mean() >= 0.8 and after["status"].eq("unlike").mean() <= 0.2
    text = adapted.report.read_text(encoding="utf-8")
    assert "is better here than the original" in text and "could not be checked" in text and "by skin type" in text
    assert adapted.lead == "adapted" and "Zedekiah" not in text and "img1" not in text
    pd.testing.assert_frame_equal(skinfold.open_adaptation(adapted.folder).changes, adapted.changes, check_dtype=False)


def test_before_and_after_are_of_the_same_cases(adapted, model):
    rows = adapted.predictions.query("label != 'SCC'").set_index(["model", "path"]).sort_index()
    answers = skinfold.load_model(model).predict(rows.loc["original"].index.to_series())
    assert answers["p_nevus"].to_numpy() == pytest.approx(rows.loc["original", "p_nevus"].to_numpy(), abs=1e-6)
    loss = adapted.changes.set_index(["metric", "subgroup"]).loc[("log_loss", "")]
    for name, column in {"original": "before", "adapted": "after"}.items():
        stated = rows.loc[name, [f"p_{each}" for each in sorted(adapted.class_names)]]
        assert loss[column] == pytest.approx(
            log_loss(rows.loc[name, "label"], stated, labels=sorted(adapted.class_names))
        )


def test_a_common_new_diagnosis_is_a_class_a_rare_one_is_referred_and_an_absent_class_survives(adapted):
    model = skinfold.load_model(adapted.folder)
    assert model.classes == ["BCC", "melanoma", "nevus", "SCC"] and model.referral.classes == ["BCC", "melanoma", "SCC"]
    assert adapted.referrals.query("label not in @model.classes")["malignant"].tolist() == [1, 1, 1]
    assert adapted.provenance["adaptation"]["borrowed"] == ["BCC"]
    answers = list(model.stream(adapted.tested()["path"]))
    assert np.mean(["BCC" in each.possible for each in answers]) < 0.5
    assert min(each.probabilities["BCC"] for each in answers) > 0


def test_a_folds_labels_change_none_of_its_own_predictions(adapted, model, local, root, monkeypatch):
    tested = adapted.tested()
    flipped = tested["path"][tested["fold"].eq(1) & tested["label"].ne("SCC")].str.rpartition("/")[2]
    table = pd.read_csv(local / "t.csv")
    table.loc[table["image"].isin(flipped), "label"] = table["label"].map({"nevus": "melanoma", "melanoma": "nevus"})
    table.to_csv(root / "flipped.csv", index=False)
    folds = adapted.referrals.assign(
        key=[ImageStore(Cache()).scan(Path(each)).key for each in adapted.referrals["path"]]
    )
    fold_of, assign = folds.set_index("key")["fold"], skinfold.commands.adapt.assign_folds

    def as_before(labels, groups, folds, seed):
        return fold_of[groups].to_numpy(int) - 1 if groups.dtype.kind == "U" else assign(labels, groups, folds, seed)

    monkeypatch.setattr(skinfold.commands.adapt, "assign_folds", as_before)
    again = skinfold.adapt(model, root / "flipped.csv", root / "flipped", images=local, **QUICK).tested()
    first = tested["fold"].eq(1)
    assert (again["label"] != tested["label"]).sum() == len(flipped) > 0
    assert again["p_nevus"][first].equals(tested["p_nevus"][first]) and not again["p_nevus"].equals(tested["p_nevus"])


def test_the_folder_holds_no_person_needs_no_torch_and_can_be_adapted_again(adapted, local, root):
    folder = shutil.copytree(adapted.folder / "model", root / "passed-on")
    assert not any(b"Zedekiah" in path.read_bytes() or b"img1.jpg" in path.read_bytes() for path in folder.iterdir())
    assert all(
        62 not in each.shape and 65 not in each.shape
        for each in load_file(folder / "correction-1.safetensors").values()
    )
    assert "It was adapted from the model" in (folder / "MODEL_CARD.md").read_text(encoding="utf-8")
    program = "import sys, skinfold.cli as c; c.app(standalone_mode=False); assert 'torch' not in sys.modules"
    command = ["adapt", folder, local, "--out", root / "again", "--set", "resamples=100", "--shares", "malignant=5%"]
    said = subprocess.run([sys.executable, "-c", program, *command], capture_output=True, text=True)
    assert said.returncode == 0 and '"nevus" 95.0%' in said.stdout, said.stderr
    assert len(json.loads((root / "again/model/model.json").read_bytes())["adaptations"]) == 2
    usual, rare = (skinfold.load_model(each).predict(local / "t.csv") for each in (folder, root / "again"))
    assert rare["p_nevus"].mean() > usual["p_nevus"].mean() and (root / "again/paper/figures/roc.png").exists()
    assert skinfold.load_model(root / "again").heat(local / "img0.jpg").shape == (64, 64)


def test_given_the_whole_run_overlap_is_set_aside_and_few_cancers_refer_everyone(home, root):
    data = clinic(root / "mixed", {"nevus": 16, "melanoma": 5}, 4)
    shutil.copy(root / "home/img0.jpg", data / "img0.jpg")
    result = skinfold.adapt(home.folder, data, root / "few", **QUICK)
    assert result.classes["overlap"].sum() == 1 and len(result.tested()) == 20
    assert result.referrals["refer"].all() and "needs at least 9 patients" in result.report.read_text(encoding="utf-8")


def test_what_cannot_be_adapted_is_refused_with_the_remedy(model, local, adapted, tmp_path):
    table = pd.read_csv(local / "t.csv")
    for rows, cause in [(table[20:30], "at least 15"), (table[:20], "two classes")]:
        rows.to_csv(tmp_path / "few.csv", index=False)
        with pytest.raises(InputError, match=cause):
            skinfold.adapt(model, tmp_path / "few.csv", tmp_path / "out", images=local, **QUICK)
    with pytest.raises(InputError, match="holds the model"):
        skinfold.adapt(adapted.folder, local, adapted.folder, **QUICK)


@pytest.mark.parametrize("given", ["MEL=2%, bcc = 3 %", ["melanoma=0.02", "BCC=0,03"], {"MEL": 0.02, "BCC": 0.03}])
def test_shares_are_read_as_people_type_them(given):
    shares = Shares.read(given, ["BCC", "MEL", "NV", "DF"], ["BCC", "MEL"])
    assert shares(np.array([0.4, 0.2, 0.3, 0.1])) == pytest.approx([0.03, 0.02, 0.7125, 0.2375])


@pytest.mark.parametrize("given", ["MEL", "MEL=5", "SCC=1%", "MEL=60%,NV=60%", "MEL=1%,malignant=2%", "MEL=1%,NV"])
def test_shares_that_make_no_sense_are_refused(given):
    with pytest.raises(InputError, match="--shares"):
        Shares.read(given, ["BCC", "MEL", "NV"], ["BCC", "MEL"])


def test_a_validation_of_the_folder_alone_leads_with_the_fall_and_ends_with_what_to_do(
    model, home, local, root, capsys, page
):
    result = skinfold.validate(model, local, root / "validated", settings={"resamples": 200})
    said, shift = capsys.readouterr().out, result.shift.set_index(["kind", "name"]).sort_index()
    assert 'sensitivity for "nevus" fell' in said and 'body site "sole" (100%' in said and "skinfold adapt" in said
    lost = home.metric("accuracy")["value"] - result.metric("accuracy")["value"]
    assert shift.loc["cause", "here"].sum() == pytest.approx(lost) and shift.loc["cause", "here"]["calibration"] > 0
    page.goto(result.review.as_uri())
    assert page.locator(".error").count() >= 12 and not page.locator("#save").count()


def test_a_study_leaves_out_each_institution_and_checks_it_as_a_shortcut(home, tmp_path):
    assert home.institutions["institution"].tolist() == ["no. 1", "no. 2", ""] and "institution" in set(
        home.shortcuts["cue"]
    )
    first = clinic(tmp_path / "a", {"nevus": 14, "melanoma": 14}, 5)
    second = clinic(tmp_path / "b", {"nevus": 14, "melanoma": 14}, 6, cast=(0.6, 1, 1))
    study = skinfold.run([first, second], tmp_path / "run", **tiny(IDS_ONLY | {"head.epochs": 20}, folds=2))
    assert study.institutions["auc"].iloc[-1] > 0.9 and "tell the institutions apart" in study.report.read_text("utf-8")


def test_a_folder_for_each_class_is_no_shortcut(tmp_path):
    folders = [clinic(tmp_path / name, {name: 6}, seed) for seed, name in enumerate(["nevus", "melanoma"])]
    audit = skinfold.audit(folders, tmp_path / "out", settings=IDS_ONLY, folds=2, quiet=True)
    assert len(audit.shortcuts) and "source" not in set(audit.shortcuts["cue"])
