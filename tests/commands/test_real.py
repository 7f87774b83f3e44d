"""The real mpox data, in one file so that its tests share a cache."""

from pathlib import Path

import numpy as np
from making import TINY, by_name
from outcomes import falls

import skinfold


def test_the_real_mpox_sources_overlap(shared, tmp_path):
    audit = skinfold.audit([shared / "msld_v1", shared / "msid"], tmp_path / "audit", quiet=True)
    assert audit.overlap.set_index("source")["related"]["msld_v1"] >= 95
    assert audit.images.query("role != 'augmented'")["group"].value_counts().max() <= 0.04 * 991
    assert {"chickenpox94.jpg", "monkeypox84.jpg"} <= set(by_name(audit.rejected, "reason"))


def test_real_weights_on_real_photographs(shared, tmp_path):
    study = skinfold.run(
        shared / "msld_v1", tmp_path / "run", backbones=["efficientnet_b0.ra_in1k"], seed=11, quiet=True
    )
    assert study.class_names == ["Others", "Monkeypox"]
    assert study.images["role"].eq("augmented").sum() == 3192
    assert not study.predictions["path"].str.contains("augmented").any()
    assert study.metric("auc")["value"] > 0.85

    model = skinfold.load_model(study.folder)
    dermoscopy = sorted((shared / "isic2017_part").rglob("*.jpg"))[:30]
    assert (
        model.predict(dermoscopy)["status"].eq("unlike").mean()
        > 0.7
        > 0.1
        > study.outcomes["status"].eq("unlike").mean()
    )
    hottest, at_random = np.mean(
        [falls(model, Path(path), np.random.default_rng(0)) for path in study.originals["path"][:5]], axis=0
    )
    assert hottest > at_random


def test_a_model_of_msid_sets_aside_msld_v1s_copies(shared, tmp_path):
    run = skinfold.run(shared / "msid", tmp_path / "run", **TINY | {"folds": 2})
    result = skinfold.validate(run.folder, shared / "msld_v1/Original Images", tmp_path / "out", quiet=True)
    assert result.classes["overlap"].sum() >= 95 and not set(result.predictions["path"]) & set(result.overlap["path"])
