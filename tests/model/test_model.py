"""The bundle, and predicting from it."""

import io
import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from making import IDS_ONLY, by_torch, photograph, save, scatter, tiny
from PIL import Image

import skinfold
from skinfold import InputError
from skinfold.cache import Cache
from skinfold.images.decode import decode, to_square
from skinfold.images.store import ImageStore
from skinfold.members import export
from skinfold.members.collection import find_members
from skinfold.members.frozen.head import Head
from skinfold.members.tta import finetune_views, frozen_views
from skinfold.model.heat import heat_of, occluded
from skinfold.results.fits import SavedFits


@pytest.fixture(scope="module")
def model(study):
    return skinfold.load_model(study.folder)


@pytest.fixture
def bundle(study, tmp_path):
    return shutil.copytree(study.folder / "model", tmp_path / "elsewhere")


def test_a_frozen_bundle_gives_the_probabilities_of_torch(study, model):
    paths, saved = study.originals["path"][:12], SavedFits(study.folder)
    pixels = np.stack([to_square(decode(Path(path).read_bytes()).image, 64) for path in paths])
    members = find_members(study.recipe.model_copy(update={"precision": "fp32"}), "cpu", ImageStore(Cache()))
    logits = [
        Head(saved.member("final", each.name)).logits(by_torch(each.extractor).of_pixels(pixels)) for each in members
    ]
    expected, predicted = saved.ensemble("final").decide(np.array(logits))
    table = model.predict(paths)
    assert list(table)[:5] == ["path", "predicted", "p_even spot", "p_ragged spot", "status"]
    assert np.abs(table.filter(like="p_") - expected).max(axis=None) < 1e-4 < np.ptp(expected[:, 0])
    assert table["predicted"].tolist() == [model.classes[each] for each in predicted]


def test_a_study_computes_features_as_its_bundle_will_though_bf16_is_at_hand(study, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    for asked, used in {"auto": "fp32", "bf16": "bf16"}.items():
        members = find_members(study.recipe.model_copy(update={"precision": asked}), "cpu", ImageStore(Cache()))
        assert {each.extractor.device.precision for each in members} == {used}


def test_the_accurate_recipes_bundle_gives_the_holdouts_probabilities(dataset, tmp_path):
    settings = IDS_ONLY | {"members.test_resnet.frozen_views": 3}
    study = skinfold.run(dataset, tmp_path / "run", **tiny(settings, recipe="accurate", folds=2, holdout=0.2))
    expected = study.tested("holdout").query("model == 'ensemble'")
    found = skinfold.load_model(study.folder).predict(expected["path"])
    assert found["p_even spot"].to_numpy() == pytest.approx(expected["p_even spot"].to_numpy(), abs=1e-4)
    assert "2 for test_efficientnet, 3 for test_resnet." in study.report.read_text(encoding="utf-8")


def test_the_bundle_holds_no_path_and_says_which_model_it_is(study, dataset):
    files = list((study.folder / "model").iterdir())
    assert {file.suffix for file in files} == {".onnx", ".json", ".md"}
    for private in (str(dataset.parent), "synthetic_0", "site-packages", "skinfold/training"):
        assert not any(private.encode() in file.read_bytes() for file in files)
    for page in (study.report, study.folder / "model/MODEL_CARD.md"):
        text = page.read_text(encoding="utf-8")
        assert "fitted again on all the data" in text and "has not itself been tested" in text and "approximate" in text


def test_outcomes_are_counted_from_the_test_folds(study):
    outcomes, found = study.outcomes, study.outcome_metrics.set_index(["class", "metric"])["value"]
    answered = outcomes[outcomes["status"].eq("ok")]
    assert sorted(outcomes["path"]) == sorted(study.originals["path"]) and answered["set_size"].eq(1).all()
    assert found["", "answered"] == len(answered) / len(outcomes)
    assert found["", "accuracy_answered"] == pytest.approx(answered["label"].eq(answered["predicted"]).mean())
    assert found["ragged spot", "coverage"] == outcomes.query("label == 'ragged spot'")["covered"].mean()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("*.head.onnx", lambda data: data[:-9] + bytes(9), "head.onnx is missing, damaged"),
        ("*.onnx", None, "onnx is missing"),
        ("model.json", lambda data: data[:-40], "model.json is missing, damaged"),
        ("model.json", lambda data: b"[]", "model.json is missing, damaged"),
        ("model.json", lambda data: data.replace(b'"even spot",', b'"odd spot",'), "or edited"),
        ("model.json", lambda data: b'{"format": 99}', "newer skinfold"),
        ("model.json", None, "no model at"),
    ],
)
def test_a_damaged_or_newer_bundle_is_refused(bundle, name, change, message):
    file = next(bundle.glob(name))
    file.write_bytes(change(file.read_bytes())) if change else file.unlink()
    with pytest.raises(InputError, match=message):
        skinfold.load_model(bundle)


def test_every_kind_of_input_gives_the_same_answer(model, tmp_path):
    picture, exif = photograph(1), Image.Exif()
    exif[274] = 6
    file = save(picture, tmp_path / "photos/deep/er/007.png")
    turned = save(picture.rotate(90), tmp_path / "turned.png", exif=exif)
    (tmp_path / "photos/list.csv").write_text("Note;Bild\nx;007\ny;gone.jpg\nz;deep\\er\\007.png\n")
    (tmp_path / "photos/bare.csv").write_text("007.png\ndeep/er/007.png\n")
    with Image.open(turned) as opened:
        given = [file, tmp_path / "photos", str(turned), opened, picture, ("sent", file.read_bytes())]
        table = model.predict([*given, tmp_path / "photos/bare.csv", tmp_path / "photos/list.csv"])
        assert opened.getexif()[274] == 6
    assert table["path"].tolist()[4:] == ["image 5", "sent", *[str(file)] * 3, "gone.jpg", str(file)]
    assert table["p_even spot"].nunique() == 1 and table["status"].eq("unreadable").sum() == 1
    assert len(model.predict(picture)) == 1 and list(model.predict([])) == model.columns
    for wrong in (np.asarray(picture), table, [7]):
        with pytest.raises(TypeError, match="Give paths"):
            model.predict(wrong)


def test_it_streams_from_an_endless_source(model):
    answers = model.stream(itertools.repeat(Image.new("RGB", (64, 64), "blue")))
    assert [answer.status for answer in itertools.islice(answers, 20)] == ["unlike"] * 20


def test_the_command_needs_only_the_bundle_and_imports_no_torch(bundle, model, tmp_path):
    photos = scatter(tmp_path / "photos", "=1+1.png", "b/é, #2.jpg")
    (photos / "b/cut.jpg").write_bytes((photos / "=1+1.png").read_bytes()[:90])
    program = "import socket; socket.socket.connect = socket.getaddrinfo = None; import skinfold.cli as c; c.main()"
    command = [sys.executable, "-X", "importtime", "-X", "utf8", "-c", program, "predict", bundle, photos]
    (home := tmp_path / "home").mkdir()  # where ONNX Runtime's telemetry would keep an id
    environment = {"HOME": str(home), "SYSTEMROOT": os.environ.get("SYSTEMROOT", "")}
    said = subprocess.run(command, capture_output=True, encoding="utf-8", env=environment)
    assert not list(home.iterdir())
    imported = {line.split("|")[-1].strip() for line in said.stderr.splitlines()}
    assert said.returncode == 0 and not imported & {"torch", "timm", "pandas", "scipy.optimize", "huggingface_hub"}
    assert "scipy.special" not in imported
    table, expected = pd.read_csv(io.StringIO(said.stdout)).fillna({"reason": ""}), model.predict(photos)
    pd.testing.assert_frame_equal(table, expected)
    cut = table.iloc[1]
    assert cut["status"] == "unreadable" and "damaged" in cut["reason"] and cut.iloc[1:4].isna().all()


def test_out_replaces_only_earlier_answers_and_heat_maps_are_never_inputs(study, dataset, tmp_path):
    photos, out = tmp_path / "photos", tmp_path / "new/answers.csv"
    for folder in "ab":
        (photos / folder).mkdir(parents=True)
        shutil.copy(dataset / "synthetic_0001.jpg", photos / folder)
    for _ in range(2):
        assert sum(skinfold.predict(study.folder, photos, out, photos / "heat", quiet=True).values()) == 2
    assert [Image.open(path).size for path in set(pd.read_csv(out)["heat_map"])] == [
        Image.open(dataset / "synthetic_0001.jpg").size
    ] * 2

    pd.read_csv(out).assign(my_notes="x").to_csv(out, index=False)
    before = out.read_bytes()
    (tmp_path / "empty").mkdir()
    for data, target, message in [
        (photos, out, "Name another --out"),
        (photos, dataset / "synthetic.csv", "Name another --out"),
        (photos, tmp_path / "answers.xlsx", "CSV file"),
        (tmp_path / "nowhere", tmp_path / "other.csv", "no file or folder"),
        ([photos, tmp_path / "empty"], tmp_path / "other.csv", "no image under"),
    ]:
        with pytest.raises(InputError, match=message):
            skinfold.predict(study.folder, data, target, quiet=True)
    assert out.read_bytes() == before and {path.name for path in tmp_path.iterdir()} == {"photos", "new", "empty"}


def test_occlusion_finds_the_region_that_a_score_rests_on():
    pixels = np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8)
    heat = heat_of(occluded(pixels)[:, 20:40, 56:76].std(axis=(1, 2, 3)), 96)
    row, column = np.unravel_index(heat.argmax(), heat.shape)
    assert 20 <= row < 40 and 56 <= column < 76 and heat[80:, :30].max() < 0.01 * heat.max()


def test_a_backbone_that_will_not_export_is_named_at_once_and_costs_no_result(tmp_path, monkeypatch, capsys):
    def refuse(*arguments, **options):
        raise RuntimeError("no such operator\nand a long trace")

    monkeypatch.setattr(torch.onnx, "export", refuse)
    monkeypatch.setenv("SKINFOLD_CACHE", str(tmp_path / "cache"))
    data = scatter(tmp_path / "data", *(f"{label}/{n}.png" for label in "ab" for n in range(4)))
    options = tiny(IDS_ONLY, folds=2, quiet=False)
    skinfold.plan(data, **options)
    assert "test_resnet does not export to ONNX (no such operator)" in capsys.readouterr().out
    study = skinfold.run(data, tmp_path / "run", **options)
    assert len(skinfold.open_study(study.folder).predictions) == 24
    assert "There is no model/ folder, because test_" in study.report.read_text(encoding="utf-8")
    with pytest.raises(InputError, match="has no model"):
        skinfold.load_model(study.folder)


def test_what_the_tracer_gets_wrong_goes_to_torch_export_and_keeps_no_path(monkeypatch):
    def trace_wrongly(module, example, file=None, dynamo=True, **options):
        return trace(module, example, dynamo=True, **options) if dynamo else file.write(wrong)

    wrong, trace = export.views_graph(frozen_views, 2, 32), torch.onnx.export
    monkeypatch.setattr(torch.onnx, "export", trace_wrongly)
    graph = export.views_graph(finetune_views, 2, 32)
    image = np.random.default_rng(0).random((1, 3, 32, 32), np.float32)
    assert np.array_equal(export.open_graph(graph).run(None, {"image": image})[0][1], image[0, ..., ::-1])
    assert b".py" not in graph
