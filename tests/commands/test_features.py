"""Looking inside the features, and comparing runs."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from making import BACKBONES, IDS_ONLY, lesions, photograph, save, tiny
from playwright.sync_api import expect

import skinfold
from skinfold import InputError
from skinfold.cli.commands import app
from skinfold.model.graphs import open_graph
from skinfold.results.neighbours import Neighbours
from skinfold.training import neighbours


def test_embeddings_are_what_the_heads_read(study, tmp_path, capsys):
    paths, out = study.originals["path"][:3].tolist(), tmp_path / "features.npz"
    (tmp_path / "torn.jpg").write_bytes(b"no picture")
    for _ in range(2):
        app(
            ["embed", str(study.folder), paths[0], str(tmp_path / "torn.jpg"), *paths[1:], f"--out={out}"],
            standalone_mode=False,
        )
    saved, model = np.load(out), skinfold.load_model(study.folder)
    assert saved["paths"].tolist() == paths and "torn.jpg" in capsys.readouterr().out
    by_member = np.split(saved["embeddings"], saved["widths"].cumsum()[:-1], axis=1)
    heads = [open_graph((model.folder / f"{name}.head.onnx").read_bytes()) for name in saved["members"]]
    logits = [
        [head.run(None, {"features": row[None]})[0][0] for row in own]
        for head, own in zip(heads, by_member, strict=True)
    ]
    stated = model.predict(paths).filter(regex="^p_").to_numpy()
    assert model.ensemble.decide(np.array(logits)).probabilities == pytest.approx(stated, abs=1e-5)
    np.savez(out, mine=[1])
    with pytest.raises(InputError, match="not just earlier embeddings"):
        skinfold.embed(study.folder, paths, out)


def test_similar_cases_are_of_other_groups(study, tmp_path):
    own = study.originals.iloc[0]
    found = skinfold.similar(study.folder, shutil.copy(own["path"], tmp_path), 8)
    assert len(set(found["group"]) - {own["group"]}) == 8 and found["similarity"].is_monotonic_decreasing
    assert list(found["label"]) == list(study.images.set_index("path")["label"][found["path"]])
    (unknown := tmp_path / "unknown.jpg").write_bytes(Path(own["path"]).read_bytes() + b"\0")
    first = skinfold.similar(study.folder, unknown).iloc[0]
    assert first["path"] == own["path"] and first["similarity"] > 0.95
    with pytest.raises(InputError, match="has no index"):
        skinfold.similar(study.folder / "model", save(photograph(0), tmp_path / "a.jpg"))


def test_a_large_map_keeps_like_images_together():
    random = np.random.default_rng(0)
    clusters = random.integers(4, size=3000)
    features = (random.normal(size=(4, 200))[clusters] + random.normal(size=(3000, 200))).astype(np.float32)
    places = neighbours._places(neighbours._projection(features[:1500])(features))
    centres = np.array([places[clusters == each].mean(axis=0) for each in range(4)])
    assert (np.linalg.norm(places[:, None] - centres, axis=2).argmin(axis=1) == clusters).mean() > 0.97


def test_the_review_page_shows_similar_cases_and_a_map(study, page):
    index = Neighbours.load(study.folder)
    page.goto(study.review.as_uri())
    first = page.locator(".similar").first
    expected = skinfold.similar(study.folder, first.get_attribute("data-path"), 4)
    shown = [each.get_attribute("title") for each in first.locator("li").all()]
    assert len(shown) == 4 and len(set(shown) & set(expected["path"])) >= 3
    page.select_option("#colouring", "fold")
    expect(page.locator("#key li")).to_have_count(5)
    x, y = (30 + index.places[7] * 1340) / 1400 * page.evaluate("dots.clientWidth")
    page.click("#dots", position={"x": float(x), "y": float(y)})
    expect(page.locator("#picked")).to_contain_text(index.images["path"][7])
    page.wait_for_function("picked.firstChild.naturalWidth > 0")
    page.keyboard.press("ArrowLeft" if x > 350 else "ArrowRight")
    expect(page.locator("#picked")).not_to_contain_text(index.images["path"][7])
    assert not list((study.folder / "model").glob("neighbours*")) and "<canvas" not in study.report.read_text("utf-8")


def test_errors_beyond_the_indexed_sample_have_similar_cases_too(tmp_path, monkeypatch, page):
    monkeypatch.setattr(neighbours, "MOST_IMAGES", 12)
    study = skinfold.run(lesions(tmp_path / "data", 30, 1), tmp_path / "run", **tiny(IDS_ONLY, folds=2))
    assert 12 < len(Neighbours.load(study.folder).vectors) < len(study.originals)
    page.goto(study.review.as_uri())
    shown = [each.locator("li").count() for each in page.locator(".similar").all()]
    assert len(shown) >= len(study.confident_errors) and set(shown) == {4}


def test_runs_are_compared_by_name_and_differences_are_named(tmp_path):
    data = lesions(tmp_path / "data", 30, 1)

    def run(name, backbone, **options):
        own = tiny(IDS_ONLY, backbones=[backbone], folds=2, **options)
        del own["settings"][f"weights.{BACKBONES[backbone == BACKBONES[0]]}"]
        return skinfold.run(data, tmp_path / name, **own)

    a, b, c = run("a", BACKBONES[0]), run("b", BACKBONES[1]), run("c", BACKBONES[1], seed=5, holdout=0.2)
    assert a.comparisons.empty and "its best member" not in a.report.read_text("utf-8")
    same = skinfold.score([a.folder, b.folder], tmp_path / "ab", quiet=True)
    (test,) = same.comparisons.query("test == 'bootstrap_auc'").itertuples()
    assert (test.model_a, test.model_b, same.models) == ("b", "a", ["b", "a"]) and test.p_adjusted == test.p
    assert test.statistic == pytest.approx(b.metric("auc")["value"] - a.metric("auc")["value"])
    assert "The runs differ" not in same.report.read_text("utf-8")
    other = skinfold.score([a.folder, c.folder / "predictions.csv"], tmp_path / "ac", quiet=True)
    text = other.report.read_text("utf-8")
    assert "differ in their cases" in text and "differ in their folds" in text
    assert set(other.predictions["path"]) == set(c.tested("cv")["path"])
