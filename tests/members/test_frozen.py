from dataclasses import replace

import cv2
import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from making import by_torch, photograph, save
from PIL import Image
from scipy.signal.windows import gaussian

from skinfold.cache import Cache
from skinfold.errors import InputError
from skinfold.images.store import ImageStore
from skinfold.members import backbones, embedding
from skinfold.members.backbones import find_backbone
from skinfold.members.device import choose_device
from skinfold.members.frozen import cross_fitting
from skinfold.members.frozen.cross_fitting import FrozenLearner
from skinfold.members.frozen.features import Extractor
from skinfold.members.frozen.head import HeadSettings, train_heads
from skinfold.model.graphs import as_input, open_graph
from skinfold.splits.training_sets import TrainingSet

CPU = choose_device("cpu", "fp32")
SETTINGS = HeadSettings(32, [0.0, 0.9], 40, 0.02, 0.0, 0.0)
PIXELS = np.stack([np.asarray(photograph(seed).resize((224, 224))) for seed in range(3)])


def embedded(name, pixels, device=CPU, weights="random"):
    return by_torch(Extractor(find_backbone(name, weights), pixels.shape[1], device, Cache())).of_pixels(pixels)


def training_set(labels, subclasses=None):
    return TrainingSet(np.arange(len(labels)), labels, labels if subclasses is None else subclasses, 0 * labels)


def test_the_graph_gives_torchs_features():
    extractor = Extractor(find_backbone("test_vit", "random"), 224, CPU, Cache())
    by_graph = open_graph(extractor.graph()).run(None, {"image": as_input(PIXELS[0])})[0][0]
    assert (extractor.of_pixels(PIXELS)[0] == by_graph).all()
    assert extractor.of_pixels(PIXELS) == pytest.approx(embedded("test_vit", PIXELS), abs=1e-4)


@pytest.mark.parametrize(
    "name",
    ["vit_tiny_patch16_224", "convnext_atto", "resnet18", "mobilenetv3_small_050", "swin_tiny_patch4_window7_224",
     "densenet121", "levit_128s", "deit_tiny_distilled_patch16_224", "efficientformerv2_s0", "eva02_tiny_patch14_224"],
)  # fmt: skip
def test_any_family_gives_features_that_do_not_depend_on_the_batch(name):
    together, alone = embedded(name, PIXELS), embedded(name, PIXELS[2:])
    assert together.ndim == 2 and (together[0] != together[1]).any()
    assert (together[2] == alone[0]).all()


def test_unfused_attention_gives_the_same_features(monkeypatch):
    embedder = embedding.Embedder(find_backbone("test_vit", "random").build(224))
    images = torch.tensor(PIXELS).permute(0, 3, 1, 2).float()
    fused = embedder.features(images).numpy()
    embedder.unfuse_attention()
    monkeypatch.delattr(torch.nn.functional, "scaled_dot_product_attention")
    assert embedder.features(images).numpy() == pytest.approx(fused, abs=1e-4)


def test_bf16_features_are_close_to_fp32():
    exact, fast = (embedded("test_vit", PIXELS[:, :64, :64], choose_device("cpu", each)) for each in ("fp32", "bf16"))
    assert 0 < np.linalg.norm(fast - exact) < 0.03 * np.linalg.norm(exact)


@pytest.mark.skipif(not (torch.cuda.is_available() or torch.backends.mps.is_available()), reason="needs a GPU")
def test_gpu_features_are_close_to_the_cpus():
    exact, fast = (embedded("test_vit", PIXELS, device) for device in (CPU, choose_device("auto", "auto")))
    assert np.linalg.norm(fast - exact) < 0.03 * np.linalg.norm(exact)


def test_local_weights_are_used_with_timms_own_normalisation(tmp_path):
    network = timm.create_model("test_resnet").eval()
    safetensors.torch.save_file(network.state_dict(), tmp_path / "w.safetensors")
    mean, std = (torch.tensor(network.pretrained_cfg[name]) for name in ("mean", "std"))
    images = ((torch.tensor(PIXELS) / 255 - mean) / std).permute(0, 3, 1, 2)
    expected = network.forward_head(network.forward_features(images), pre_logits=True).detach().numpy()
    features = embedded("test_resnet", PIXELS, weights=str(tmp_path / "w.safetensors"))
    assert features[:, : expected.shape[1]] == pytest.approx(expected, abs=1e-4)
    with pytest.raises(InputError, match="Cannot build resnet18"):
        embedded("resnet18", PIXELS, weights=str(tmp_path / "w.safetensors"))


def test_missing_weights_are_named_and_never_replaced(monkeypatch):
    def offline(*_):
        raise OSError("no network")

    monkeypatch.setattr(backbones.huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(backbones.huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(InputError, match=r"timm/resnet18\.a1_in1k.*--set weights\.resnet18=FILE"):
        find_backbone("resnet18", None)


def test_misspelt_backbones_and_absent_devices():
    with pytest.raises(InputError, match='Did you mean "efficientnet_b0"'):
        find_backbone("eficientnet_b0", None)
    with pytest.raises(InputError, match="--device"):
        choose_device("cuda:99", "auto")


def test_features_are_computed_once(tmp_path, monkeypatch):
    store = ImageStore(Cache(tmp_path))
    keys = [store.scan(save(photograph(n), tmp_path / f"{n}.jpg")).key for n in range(5)]
    extractor = Extractor(find_backbone("test_resnet", "random"), 64, CPU, store.cache)
    first = extractor.features(store, keys)
    monkeypatch.setattr(extractor, "embed", None)
    assert (extractor.features(store, keys[::-1]) == first[::-1]).all()


@pytest.mark.parametrize("runner", [lambda extractor: extractor, by_torch])
def test_each_view_is_the_features_of_a_turned_or_enlarged_image(runner):
    extractor, square = runner(Extractor(find_backbone("test_resnet", "random"), 64, CPU, Cache())), PIXELS[0, :64, :64]
    frames = [square, cv2.resize(square[8:56, 8:56].astype(np.float32), (64, 64))]
    turned = [np.rot90(frames[number % 2], turns) for number, turns in enumerate([0, 2, 1, 3] * 2)]
    expected = np.stack(turned[:4] + [each[:, ::-1] for each in turned[4:]]).astype(np.float32)
    images = torch.from_numpy(expected).permute(0, 3, 1, 2)
    assert next(extractor.embed([square], 8)) == pytest.approx(extractor.build().features(images).numpy(), abs=1e-4)


@pytest.mark.parametrize("bf16", [False, True])
def test_a_head_trains_on_every_view_of_its_own_rows_alone(bf16):
    labels = np.arange(200) % 2
    features = np.random.default_rng(0).normal(size=(200, 2, 2)).astype(np.float32)
    features[:, [0, 1], [0, 1]] += 6 * labels[:, None] - 3  # each view has the class in another feature
    features[100:] = np.nan
    head = train_heads(features, training_set(labels[:100]), 2, replace(SETTINGS, bf16=bf16), 0, seed=0)[-1]
    by_view = [head.logits(features[:100, view]) for view in range(2)]
    assert all((each.argmax(axis=1) == labels[:100]).mean() > 0.95 for each in by_view)
    assert head.logits(features[:100]) == pytest.approx(np.mean(by_view, axis=0), abs=1e-5)


@pytest.mark.parametrize("bf16", [False, True])
def test_a_training_set_too_large_to_copy_gives_the_same_head(bf16, monkeypatch):
    features, labels = np.random.default_rng(0).normal(size=(150, 2, 5)).astype(np.float32), np.arange(150) % 2
    given = features, training_set(labels).only(np.arange(150) > 9), 2, replace(SETTINGS, epochs=2, bf16=bf16), 0.4, 0
    copied = train_heads(*given)[-1].logits(features)
    monkeypatch.setattr("skinfold.members.frozen.head.MOST_COPIED", 0)
    assert (train_heads(*given)[-1].logits(features) == copied).all()


def test_subclasses_teach_a_head_unless_they_are_rare_or_say_no_more_than_the_labels():
    random, subclasses = np.random.default_rng(0), np.arange(200) % 4
    features = (random.normal(size=(200, 1, 4)) + 4 * np.eye(4)[subclasses, None]).astype(np.float32)
    labels = 1 * (subclasses == 3)

    def logits(finer):
        return train_heads(features, training_set(labels, finer), 2, SETTINGS, 0, seed=0)[-1].logits(features)

    plain, taught = logits(None), logits(subclasses)
    assert taught.shape == (200, 2) and (taught.argmax(axis=1) == labels).mean() > 0.98
    assert not np.allclose(taught, plain, atol=0.01)
    assert (logits(7 + 3 * subclasses) == taught).all()  # so a class that only a test fold has changes nothing
    assert (logits(np.arange(200)) == plain).all() and (logits(5 - labels) == plain).all()


@pytest.mark.parametrize("shape", [(14, 14), (5, 8), (1, 1)])
def test_a_map_is_summarised_by_its_mean_its_centre_and_the_spread_there(shape):
    maps = np.random.default_rng(0).normal(3, size=(2, 3, *shape))

    def average(values, reach):
        weights = np.outer(*(gaussian(training, reach * training) for training in shape))
        return np.average(values, axis=(2, 3), weights=weights)

    spread = np.sqrt(average(maps**2, 0.2) - average(maps, 0.2) ** 2)
    expected = np.stack([maps.mean(axis=(2, 3)), average(maps, 0.1), spread])
    assert torch.stack(embedding.summarise(torch.tensor(maps))).numpy() == pytest.approx(expected, abs=1e-5)


def test_the_head_learns_what_no_line_can_and_chooses_its_regularisation(monkeypatch):
    features = np.random.default_rng(0).normal(size=(500, 2)).astype(np.float32)
    labels, folds = 1 * (features.prod(axis=1) > 0), np.arange(500) % 5
    trained, train = [], cross_fitting.train_heads
    monkeypatch.setattr(cross_fitting, "train_heads", lambda *given: trained.append(1) or train(*given))
    frozen = FrozenLearner(features[:, None], lambda: features[:0], 2, SETTINGS, seed=0)
    for fold in range(2):
        rows = np.flatnonzero(folds != fold)
        head, held_out = frozen.fit(TrainingSet(rows, labels[rows], labels[rows], folds[rows]))
        assert head.dropout == 0
        assert (held_out.argmax(axis=1) == labels[rows]).mean() > 0.9
    assert len(trained) == 2 * (5 + 4)  # the second fold shares one fit with the first


@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet", "test_vit", "test_convnext"])
def test_a_checkpoint_that_lacks_any_layer_is_refused(tmp_path, name):
    whole = timm.create_model(name).state_dict()
    first = next(iter(whole))

    def build(tensors):
        safetensors.torch.save_file(tensors, tmp_path / "w.safetensors")
        return find_backbone(name, str(tmp_path / "w.safetensors")).build(160)

    assert torch.equal(build(whole).state_dict()[first], whole[first])
    assert torch.equal(
        build({f"module.backbone.{key}": each for key, each in whole.items()}).state_dict()[first], whole[first]
    )
    lacking_one = {key: each for key, each in whole.items() if key != first}
    for wrong in ({"junk": torch.zeros(1)}, {f"{key}_": each for key, each in whole.items()}, lacking_one):
        with pytest.raises(InputError, match=f"Cannot build {name}"):
            build(wrong)


def test_another_timm_has_other_cache_keys(monkeypatch):
    def kind():
        return Extractor(find_backbone("test_resnet", "random"), 32, CPU, Cache()).kind

    before = kind()
    monkeypatch.setattr(timm, "__version__", "99")
    assert kind() != before


def test_a_head_learns_to_ignore_what_the_file_alone_changes():
    random, labels = np.random.default_rng(0), np.arange(400) % 2
    features = (random.normal(size=(400, 8)) + np.outer(labels, [2, 2, 0, 0, 0, 0, 0, 0])).astype(np.float32)
    compression = np.eye(8, dtype=np.float32)[:1]

    def shift(changes):
        head = train_heads(features[:, None], training_set(labels), 2, SETTINGS, 0.0, 0, changes)[0]
        assert (head.logits(features).argmax(axis=1) == labels).mean() > 0.8
        return np.abs(np.diff(head.logits(features + compression) - head.logits(features))).mean()

    assert shift(compression) < shift(compression[:0]) / 4


def test_a_fit_uses_only_its_own_images_saved_again():
    random, labels = np.random.default_rng(0), np.arange(60) % 2
    features, rows = random.normal(size=(60, 8)).astype(np.float32), np.arange(10, 60)

    def logits(changed):
        resaved = features[:20] + 0.5
        resaved[changed] += 3
        learner = FrozenLearner(features[:, None], lambda: resaved, 2, replace(SETTINGS, epochs=2), seed=0)
        return learner.fit(TrainingSet(rows, labels[rows], labels[rows], rows % 3))[1]

    assert (logits([]) == logits([0, 9])).all() and (logits([]) != logits([10])).any()


def test_a_reduced_backbone_sees_the_square_as_pillow_would_reduce_it():
    backbone = find_backbone("test_vit", "random")
    reduced, whole = (Extractor(backbone, 224, CPU, Cache(), reduced=side) for side in (160, None))
    smaller = np.stack([Image.fromarray(each).resize((160, 160), Image.Resampling.BICUBIC) for each in PIXELS])
    expected = embedded("test_vit", smaller)
    assert np.linalg.norm(reduced.of_pixels(PIXELS) - expected) < 0.01 * np.linalg.norm(expected)
    assert reduced.kind != whole.kind == Extractor(backbone, 224, CPU, Cache(), reduced=448).kind
