"""Run with `make gpu`, which also runs the GPU benchmark."""

import pytest
import torch
from making import tiny
from tuning import BENCHMARK, EVERYTHING, Problem

import skinfold
from skinfold.threads import in_threads
from skinfold.training import network
from skinfold.training.device import choose_device
from skinfold.training.lanes import Lanes

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def losses(problem, tuner, tuning, seeds, at_once=1):
    lanes = Lanes(choose_device("cuda", "auto"), memory_each=1, jobs=len(seeds), asked=at_once)

    def fit(seed):
        with lanes.take():
            return [row[name] for row in problem.fit(tuning, seed, tuner)[1].rows for name in ("loss", "log_loss")]

    with lanes.open():
        return list(in_threads(fit, seeds, lanes.count))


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


def test_the_recipe_runs_and_plans_on_the_gpu(dataset, tmp_path):
    options = tiny(recipe="mpox-benchmark", epochs=2, trials=3, folds=3, device="cuda")
    assert skinfold.plan(dataset, **options).seconds["test_resnet, search"] > 0
    study = skinfold.run(dataset, tmp_path / "run", **options)
    assert not study.provenance["notes"] and study.predictions.notna().all(axis=None)
