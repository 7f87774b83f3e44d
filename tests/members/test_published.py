"""Backbones of transformers, OpenCLIP and timm, from folders that their own libraries wrote."""

import json
import os
import pickle
from unittest import mock

import huggingface_hub
import numpy as np
import open_clip
import pytest
import safetensors.torch
import timm
import torch
import transformers
from huggingface_hub import errors
from making import IDS_ONLY, photograph

import skinfold
from skinfold import InputError
from skinfold.members.backbones import find_backbone
from skinfold.members.embedding import Embedder
from skinfold.members.published import Repository

COLOURS = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.3, 0.2, 0.1]}
SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
VIT = SMALL | {"image_size": 64, "patch_size": 16}
CONFIGS = {
    "vit": lambda: transformers.ViTConfig(**VIT),
    "dinov2": lambda: transformers.Dinov2Config(**VIT),
    "clip": lambda: transformers.CLIPConfig(vision_config=VIT, text_config=SMALL),
    "siglip": lambda: transformers.SiglipConfig(vision_config=VIT, text_config=SMALL),
    "resnet": lambda: transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1]),
    "swin": lambda: transformers.SwinConfig(
        image_size=64, embed_dim=8, depths=[1] * 3, num_heads=[1] * 3, window_size=4
    ),
}
TOWERS = {
    "transformer": {"image_size": 64, "layers": 2, "width": 64, "patch_size": 16},
    "timm": {"image_size": 64, "timm_model_name": "test_convnext", "timm_pool": "", "timm_proj": "linear"},
}
PIXELS = torch.tensor(np.asarray(photograph(0).resize((64, 64)))).permute(2, 0, 1)[None].float()
SCALED = (PIXELS / 255 - torch.tensor(COLOURS["image_mean"]).view(3, 1, 1)) / torch.tensor(COLOURS["image_std"]).view(
    3, 1, 1
)


def by_transformers(folder, kind):
    torch.manual_seed(0)
    (model := transformers.AutoModel.from_config(CONFIGS[kind]()).eval()).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(COLOURS | {"size": {"height": 64, "width": 64}}))
    (folder / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n")
    return model


def by_open_clip(folder, tower):
    text = {"context_length": 4, "vocab_size": 9, "width": 8, "heads": 1, "layers": 1}
    config = {"embed_dim": 16, "quick_gelu": True, "vision_cfg": TOWERS[tower], "text_cfg": text}
    colours = {"mean": COLOURS["image_mean"], "std": COLOURS["image_std"]}
    folder.mkdir(exist_ok=True)
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config, "preprocess_cfg": colours}))
    torch.save((model := open_clip.CLIP(**config).eval()).state_dict(), folder / "open_clip_pytorch_model.bin")
    return model


def features(folder, size=64):
    with torch.no_grad():
        images = torch.nn.functional.interpolate(PIXELS, size)
        return Embedder(find_backbone("it", str(folder)).build(size)).features(images)[0]


@pytest.mark.parametrize("kind", CONFIGS)
def test_a_transformers_model_gives_its_own_numbers_at_several_depths(tmp_path, kind):
    model = by_transformers(tmp_path, kind)
    tower = getattr(model, "vision_model", model)
    with torch.no_grad():
        found = tower(pixel_values=SCALED, output_hidden_states=True)
    last = found.hidden_states[-1] if kind == "swin" else found.last_hidden_state
    last = tower.post_layernorm(last).detach() if kind == "clip" else last
    mean = last[0].mean(dim=(1, 2)) if kind == "resnet" else last[0, -16 if kind != "swin" else 0 :].mean(dim=0)
    ours = features(tmp_path)
    assert ours[-3 * len(mean) : -2 * len(mean)].numpy() == pytest.approx(mean.numpy(), abs=1e-4)
    assert len(ours) > 4 * len(mean) and features(tmp_path, 96).shape == ours.shape


@pytest.mark.parametrize("tower", TOWERS)
def test_an_open_clip_model_begins_with_its_own_embedding(tmp_path, tower):
    theirs = by_open_clip(tmp_path, tower).encode_image(SCALED).detach()[0]
    ours = features(tmp_path)
    assert ours[:16].numpy() == pytest.approx(theirs.numpy(), abs=1e-4) and features(tmp_path, 96).shape == ours.shape


def test_a_timm_folder_brings_its_own_colours(tmp_path):
    model = timm.create_model("test_vit", pretrained_cfg_overlay={"mean": (0.1, 0.2, 0.3)})
    timm.models._hub.save_for_hf(model, tmp_path, safe_serialization=True)
    backbone = find_backbone("mine", str(tmp_path))
    built = backbone.build(backbone.published.size)
    assert built.pretrained_cfg["mean"] == (0.1, 0.2, 0.3) and torch.equal(built.pos_embed, model.pos_embed)


def test_a_study_of_published_backbones_exports_validates_and_names_no_path(dataset, tmp_path):
    by_transformers(tmp_path / "private/our dino", "dinov2"), by_open_clip(tmp_path / "private/clip", "transformer")
    torch.save({"state_dict": timm.create_model("test_resnet").state_dict(), "epoch": 3}, tmp_path / "private/bare.pth")
    backbones = [
        tmp_path / "private/our dino",
        str(tmp_path / "private/clip"),
        f"timm/test_resnet={tmp_path}/private/bare.pth",
    ]
    settings = IDS_ONLY | {"resamples": 100, "precision": "fp32", "members.our-dino.learner": "finetune"}
    options = {"settings": settings | {"members.clip.learner": "finetune"}, "folds": 2, "epochs": 1, "holdout": 0.2}
    study = skinfold.run(dataset, tmp_path / "run", backbones=backbones, quiet=True, **options)
    assert study.recipe.image_size == 64 and list(study.parts) == ["our-dino", "clip", "timm/test_resnet"]
    held = study.tested("holdout").filter(regex="^(p_|path)")
    answers = skinfold.load_model(study.folder).predict(held["path"])
    assert answers.filter(regex="^p_").to_numpy() == pytest.approx(held.drop(columns="path").to_numpy(), abs=1e-3)
    texts = [each.read_text(encoding="utf-8") for each in (study.report, study.folder / "model/model.json")]
    assert not any("private/" in each for each in texts) and "cc-by-nc-4.0, according to its own model card" in texts[1]


class Trap:
    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_no_code_is_run_and_no_layer_is_left_random(tmp_path):
    (trap := Trap()).path = str(tmp_path / "ran")
    (tmp_path / "bad.pth").write_bytes(pickle.dumps({"state_dict": trap}, 2))
    with pytest.raises(InputError, match="could run any code"):
        find_backbone("test_resnet", str(tmp_path / "bad.pth")).build(64)
    by_transformers(folder := tmp_path / "model", "vit")
    tensors = safetensors.torch.load_file(folder / "model.safetensors")
    safetensors.torch.save_file(
        {k: v for k, v in tensors.items() if "cls_token" not in k}, folder / "model.safetensors"
    )
    with pytest.raises(InputError, match="lacks 1 tensor"):
        features(folder)
    (folder / "own.py").write_text(f"import os; os.mkdir({trap.path!r})")
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    with pytest.raises(InputError, match="own code is never run"):
        features(folder)
    assert not (tmp_path / "ran").exists()


def answered(kind, status):
    return kind("", response=mock.MagicMock(status_code=status, headers={}))


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (lambda: answered(errors.GatedRepoError, 403), "It is gated"),
        (lambda: answered(errors.RepositoryNotFoundError, 401), "no such public model"),
        (lambda: answered(errors.RemoteEntryNotFoundError, 404), "no config.json. For a bare checkpoint"),
        (lambda: answered(errors.HfHubHTTPError, 403), r"refused it \(HTTP 403\)"),
        (lambda: errors.LocalEntryNotFoundError("no route"), r"could not be downloaded \(no route\)"),
    ],
)
def test_a_model_that_cannot_be_had_gets_the_true_cause(monkeypatch, error, cause):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", mock.Mock(side_effect=error()))
    with pytest.raises(InputError, match=cause):
        Repository("some-owner/some-model", None).describe()


def test_a_checkpoint_alone_or_a_missing_folder_is_explained(dataset, tmp_path):
    (tmp_path / "best.pth").touch()
    for name, message in {"best.pth": "Name its timm architecture", "absent": "no folder at"}.items():
        with pytest.raises(InputError, match=message):
            skinfold.plan(dataset, backbones=[str(tmp_path / name)])
