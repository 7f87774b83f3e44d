"""Run with `make gpu`, which also runs the GPU benchmark."""

import math

import numpy as np
import pytest
import torch
from making import by_torch, tiny
from tuning import BENCHMARK, EVERYTHING, PLAIN, Problem

import skinfold
from skinfold.cache import Cache
from skinfold.datasets.synthetic import draw_dataset
from skinfold.members.backbones import find_backbone
from skinfold.members.device import choose_device
from skinfold.members.finetune import network
from skinfold.members.finetune.slots import Slots
from skinfold.members.frozen.features import Extractor
from skinfold.threads import in_threads

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def losses(problem, tuner, tuning, seeds, at_once=1):
    slots = Slots(choose_device("cuda", "auto"), memory_each=1, jobs=len(seeds), asked=at_once)

    def fit(seed):
        with slots.take():
            return [row[name] for row in problem.fit(tuning, seed, tuner)[1].rows for name in ("loss", "log_loss")]

    with slots.open():
        return list(in_threads(fit, seeds, slots.count))


@pytest.mark.parametrize("name", BENCHMARK.backbones)
def test_the_captured_step_gives_the_eager_losses_alone_and_five_at_once(tmp_path, name):
    problem, device = Problem(tmp_path, size=224), choose_device("cuda", "auto")
    tuning = BENCHMARK.tuning_of(name).but({"epochs": 2, "final_epochs": 1, "augment": True})
    captured, eager = problem.tuner(name, device, resident=True), problem.tuner(name, device)
    eager.uncaptured = "for comparison"
    alone, together = losses(problem, captured, tuning, range(5)), losses(problem, captured, tuning, range(5), 5)
    assert not captured.uncaptured
    assert alone[0] == pytest.approx(losses(problem, eager, tuning, [0])[0], rel=0.01)
    assert all(ours == pytest.approx(theirs, rel=0.01) for ours, theirs in zip(together, alone, strict=True))


def test_a_backbone_that_cannot_be_captured_runs_eagerly(tmp_path, monkeypatch):
    problem, device, forward = Problem(tmp_path), choose_device("cuda", "auto"), network.Classifier.forward
    expected = losses(problem, problem.tuner(device=device), EVERYTHING, [0])[0]
    monkeypatch.setattr(network.Classifier, "forward", lambda self, x: forward(self, x + 0 * x.sum().item()))
    tuner = problem.tuner(device=device)
    assert losses(problem, tuner, EVERYTHING, [0])[0] == pytest.approx(expected, rel=0.01)
    assert tuner.uncaptured


def test_csatv2_which_copies_from_the_host_in_its_forward_pass_trains_beside_captured_jobs(tmp_path):
    problem, device = Problem(tmp_path, size=224), choose_device("cuda", "auto")
    tuner, other = problem.tuner("csatv2", device, resident=True), problem.tuner(device=device, resident=True)
    slots, tuners = Slots(device, memory_each=1, jobs=4, asked=4), [tuner, other, other, other]

    def last_loss(each):
        with slots.take():
            return problem.fit(PLAIN.but({"learning_rate": 1e-4}), 0, each)[1].rows[-1]["loss"]

    with slots.open():
        found = list(in_threads(last_loss, tuners, 4))
    assert max(found) < math.log(2) and not other.uncaptured


def test_fp16_with_loss_scaling_is_captured_and_trains_as_fp32_does(tmp_path):
    problem = Problem(tmp_path)
    half, full = (problem.tuner(device=choose_device("cuda", each)) for each in ("fp16", "fp32"))
    assert losses(problem, half, EVERYTHING, [0])[0] == pytest.approx(
        losses(problem, full, EVERYTHING, [0])[0], rel=0.05
    )
    assert not half.uncaptured


def test_frozen_features_match_the_cpus_and_survive_a_full_gpu(tmp_path):
    backbone, cache = find_backbone("vit_small_patch14_dinov2", "random"), Cache(tmp_path)
    squares = np.random.default_rng(0).integers(0, 256, (32, 448, 448, 3), np.uint8)
    on_gpu, on_cpu = (
        Extractor(backbone, 448, choose_device(*each), cache) for each in [("cuda", "auto"), ("cpu", "fp32")]
    )
    expected = by_torch(on_cpu).of_pixels(squares[:2])
    torch.cuda.reset_peak_memory_stats()
    roomy = on_gpu.of_pixels(squares)
    assert np.linalg.norm(roomy[:2] - expected) < 0.02 * np.linalg.norm(expected)

    needed, failures = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated(), out_of_memory_errors()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(
        (torch.cuda.memory_reserved() + 0.6 * needed) / torch.cuda.mem_get_info()[1]
    )
    try:
        cramped = on_gpu.of_pixels(squares)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert out_of_memory_errors() > failures
    assert np.linalg.norm(cramped - roomy) < 0.02 * np.linalg.norm(roomy)


def out_of_memory_errors():
    return torch.cuda.memory_stats()["num_ooms"]


def test_a_frozen_study_runs_on_the_gpu_and_its_model_validates_there(dataset, tmp_path):
    study = skinfold.run(dataset, tmp_path / "run", **tiny(device="cuda", folds=3))
    draw_dataset(tmp_path / "other", patients=12, seed=1)
    found = skinfold.validate(
        study.folder, tmp_path / "other", tmp_path / "out", device="cuda", ids="separate", quiet=True
    )
    on_cpu = skinfold.load_model(study.folder).predict(found.tested()["path"])
    assert on_cpu.filter(like="p_").to_numpy() == pytest.approx(found.tested().filter(like="p_").to_numpy(), abs=0.001)


def test_the_recipe_runs_and_plans_on_the_gpu(dataset, tmp_path):
    options = tiny(recipe="mpox-benchmark", epochs=2, trials=3, folds=3, device="cuda")
    assert skinfold.plan(dataset, **options).seconds["test_resnet, search"] > 0
    study = skinfold.run(dataset, tmp_path / "run", **options)
    assert not study.provenance["notes"] and study.predictions.notna().all(axis=None)
