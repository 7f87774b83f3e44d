"""Run folders and models of each released version, made by that version's own code, in today's."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from making import tiny

import skinfold
from skinfold import InputError
from skinfold.datasets.synthetic import draw_dataset
from skinfold.decisions.calibration import fit_calibration
from skinfold.members import embedding
from skinfold.members.finetune import network
from skinfold.results.fits import SavedFits

RELEASE = "89ca5b0"
ROOT = Path(__file__).parents[2]
TUNED = {"members.test_resnet.learner": "finetune", "finetune.epochs": 1, "finetune.views": 2}

# Each has something that today's code would decide otherwise: the positive class, a label, an unknown class,
# which images have a label, or whether to ask first.
STUDIES = {
    "frozen": (["melanoma", "melanoma", "nevus"], tiny(folds=3)),
    "fine-tuned": (["melanoma", "nevus", "lesion X"], tiny(TUNED | {"referral.sensitivity": 0.5}, folds=2)),
    "holdout": (["melanoma", "nevus", "melanoma in situ"], tiny(folds=2, holdout=0.3, positive="melanoma")),
    "unknown": (["melanoma", "nevus", "unknown"], tiny(folds=2, positive="melanoma")),
    "doubtful": (["melanoma", "nevus", "melanoma?"], tiny(folds=2, positive="melanoma")),
}
MAKE = """
import json, sys, skinfold
from skinfold.report.results import Scores
Scores.figures = lambda self: {}
for name, options in json.loads(sys.argv[1]).items():
    skinfold.run(f"{name}.csv", name, **options)
    skinfold.predict(name, "other", f"{name}-answers.csv", quiet=True)
"""


def relabelled(table, names):
    """Labels by patient, and a copy without an id takes that of the row before."""
    return table.assign(label=[names[int(each[1:]) % len(names)] for each in table["patient_id"].ffill()])


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    root = tmp_path_factory.mktemp("released")
    source = shutil.which("git") and subprocess.run(["git", "archive", RELEASE, "src"], cwd=ROOT, capture_output=True)
    if not source or source.returncode:
        pytest.skip(f"needs git, and a clone with commit {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(source.stdout)) as archive:
        archive.extractall(root, filter="data")
    draw_dataset(root / "photos", patients=30)
    draw_dataset(root / "other", patients=6, seed=1)
    table = pd.read_csv(root / "photos/synthetic.csv")
    for name, (labels, _) in STUDIES.items():
        relabelled(table, labels).assign(image="photos/" + table["image"]).to_csv(root / f"{name}.csv", index=False)
    other = root / "other/synthetic.csv"
    relabelled(pd.read_csv(other), ["melanoma", "nevus"]).to_csv(other, index=False)
    options = json.dumps({name: each for name, (_, each) in STUDIES.items()})
    environment = os.environ | {"PYTHONPATH": str(root / "src"), "SKINFOLD_CACHE": str(root / "cache")}
    subprocess.run([sys.executable, "-c", MAKE, options], cwd=root, env=environment, check=True)
    return root


def copied(released, name, tmp_path):
    assert json.loads((released / name / "provenance.json").read_bytes())["format"] == 1
    return shutil.copytree(released / name, tmp_path / "run")


def repeat(released, name, run, **changes):
    return skinfold.run(released / f"{name}.csv", run, **STUDIES[name][1] | {"quiet": False} | changes)


def check_answers(released, name, run):
    before, now = pd.read_csv(released / f"{name}-answers.csv"), skinfold.load_model(run).predict(released / "other")
    columns = ["path", "predicted", "status", *before.filter(like="p_")]
    pd.testing.assert_frame_equal(now[columns], before[columns], check_dtype=False, atol=1e-9)
    return now


def validated(released, run, out, **options):
    return skinfold.validate(run, released / "other", out, ids="separate", **options)


@pytest.mark.parametrize("name", STUDIES)
def test_a_finished_run_opens_predicts_validates_and_repeats_unchanged(released, name, tmp_path, capsys):
    run = copied(released, name, tmp_path)
    before, answers = skinfold.open_study(run), check_answers(released, name, run)
    assert 0 <= before.metric("auc")["value"] <= 1
    tested = validated(released, run, tmp_path / "external").tested().set_index("path").filter(like="p_")
    assert tested.to_numpy() == pytest.approx(answers.set_index("path").loc[tested.index, tested.columns], abs=0.05)

    for _ in range(2):  # the first repeat brings the folder to today's format
        after = repeat(released, name, run)
        assert "no model trains again" in capsys.readouterr().out
        assert (run / "predictions.csv").read_bytes() == (released / name / "predictions.csv").read_bytes()
    columns = ["path", "label", "group", "role", "fold"]
    pd.testing.assert_frame_equal(skinfold.open_study(run).images[columns], before.images[columns])
    assert after.class_names == before.class_names and after.referral_scope.classes == ["melanoma"]
    assert "refer" in check_answers(released, name, run)
    assert after.provenance["holdout_tests"] == (name == "holdout")


def test_the_images_that_a_fine_tuned_fit_held_out_are_recovered(released, tmp_path):
    """Their labels, with the saved logits, give the saved calibration."""
    study = repeat(released, "fine-tuned", copied(released, "fine-tuned", tmp_path))
    for fit in ("fold-1", "fold-2"):
        held_out, saved = SavedFits(study.folder).held_out(fit), SavedFits(study.folder).ensemble(fit).members[1]
        logits = SavedFits(study.folder).member(fit, "test_resnet")["held_out"]
        refitted = fit_calibration(logits, held_out.labels)
        assert refitted.offsets == pytest.approx(saved.calibration.offsets, abs=1e-9)
        assert refitted.scale == pytest.approx(saved.calibration.scale, abs=1e-9)


def test_a_repeat_says_what_it_would_now_read_differently(released, tmp_path, capsys):
    repeat(released, "holdout", copied(released, "holdout", tmp_path / "a"))
    assert '"melanoma" in place of "other". This study keeps its own labels' in capsys.readouterr().out
    run = copied(released, "fine-tuned", tmp_path / "b")
    repeat(released, "fine-tuned", run)
    assert 'does not know whether "lesion X" is malignant' in capsys.readouterr().out
    assert repeat(released, "fine-tuned", run, malignant="lesion X").referral_scope.classes == ["lesion X", "melanoma"]
    with pytest.raises(InputError, match="--malignant"):  # leaving the option out must not drop that cancer
        repeat(released, "fine-tuned", run)


def test_an_unfinished_run_says_that_it_works_again_and_keeps_any_folds(released, tmp_path, capsys):
    run = copied(released, "holdout", tmp_path)
    before = skinfold.open_study(run)
    (run / "provenance.json").unlink()
    after = repeat(released, "holdout", run)
    assert "An earlier skinfold left this study unfinished" in capsys.readouterr().out
    assert after.images["fold"].tolist() == before.images["fold"].tolist()


@pytest.mark.parametrize("name", ["frozen", "fine-tuned"])
@pytest.mark.parametrize("change", [lambda features: features.repeat(1, 2), lambda features: features.flip(1)])
def test_a_run_validates_through_its_own_graphs_once_timm_gives_other_features(
    released, name, change, tmp_path, monkeypatch, capsys
):
    run, pooled = copied(released, name, tmp_path), embedding.pooled
    for module in (embedding, network):
        monkeypatch.setattr(module, "pooled", lambda *given, **options: change(pooled(*given, **options)))
    tested = validated(released, run, tmp_path / "external").tested().set_index("path").filter(like="p_")
    answers = check_answers(released, name, run).set_index("path")
    assert tested.to_numpy() == pytest.approx(answers.loc[tested.index, tested.columns], abs=1e-9)
    assert "own graphs" in capsys.readouterr().out
