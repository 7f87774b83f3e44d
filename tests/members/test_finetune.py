import threading

import numpy as np
import pytest
import torch
from tuning import BENCHMARK, CPU, EVERYTHING, PLAIN, Problem

from skinfold.decisions.scores import SCORES
from skinfold.errors import InputError
from skinfold.members.backbones import find_backbone
from skinfold.members.finetune import trainer
from skinfold.members.finetune.history import History
from skinfold.members.finetune.network import Blueprint
from skinfold.members.finetune.search import Search
from skinfold.members.finetune.slots import Slots
from skinfold.threads import in_threads, raise_if_abandoned


@pytest.fixture(scope="module")
def problem(tmp_path_factory):
    return Problem(tmp_path_factory.mktemp("problem"))


@pytest.mark.parametrize("classes", [2, 3])
def test_it_learns(tmp_path, classes):
    problem = Problem(tmp_path, classes=classes)
    _, history = problem.fit(PLAIN.but({"epochs": 6, "loss": "focal"}), tuner=problem.tuner("test_convnext"))
    assert history.best_scores["accuracy"] == 1


@pytest.mark.parametrize("stop_after", [1, 3, 4, 5])
def test_a_fit_that_resumes_after_any_epoch_equals_an_uninterrupted_one(problem, stop_after):
    def stop(epochs):
        done.append(epochs)
        if sum(done) == stop_after:
            raise KeyboardInterrupt

    done, told, name = [], [], f"stopped-{stop_after}"
    with pytest.raises(KeyboardInterrupt):
        problem.fit(EVERYTHING, checkpoint=name, advance=stop)
    resumed, history = problem.fit(EVERYTHING, checkpoint=name, advance=told.append)
    whole, expected = problem.fit(EVERYTHING)
    assert told[0] == stop_after and sum(told) == 5
    assert torch.equal(resumed, whole) and np.array_equal(history.to_array(), expected.to_array(), equal_nan=True)


def test_jobs_at_once_on_resident_pixels_give_what_each_gives_alone_streaming(problem):
    slots, tuner = Slots(CPU, memory_each=1, jobs=3, asked=3), problem.tuner(resident=True)
    with slots.open():
        together = list(in_threads(lambda seed: problem.fit(EVERYTHING, seed, tuner)[0], range(3), slots.count))
        alone = [problem.fit(EVERYTHING, seed)[0] for seed in range(3)]
    assert all(map(torch.equal, together, alone)) and not torch.equal(alone[0], alone[1])


def scripted(monkeypatch, losses):
    left = iter(losses)
    monkeypatch.setattr(trainer, "validation_scores", lambda *_: dict.fromkeys(SCORES, next(left)))


def test_training_stops_early_and_keeps_the_best_epoch(problem, monkeypatch):
    scripted(monkeypatch, [0.5, 0.3, 0.4, 0.35, 0.5, 0.3])
    stopped, history = problem.fit(PLAIN.but({"epochs": 30, "patience": 2}))
    assert (len(history.rows), history.best) == (4, 1)
    assert torch.equal(stopped, problem.fit(PLAIN.but({"epochs": 2}))[0])


def test_the_second_stage_starts_from_the_best_epoch_on_originals_at_its_own_rate(problem, monkeypatch):
    tuner, seen, settings = problem.tuner(), [], {"final_epochs": 1, "mixup": 0.4}
    read = tuner.pixels.batches
    monkeypatch.setattr(tuner.pixels, "batches", lambda rows, size: seen.append(set(rows)) or read(rows, size))
    scripted(monkeypatch, [0.3, 0.4, 0.5, 0.5, 0.3, 0.5])
    weights, history = problem.fit(PLAIN.but(settings), tuner=tuner)
    assert [row["rate"] for row in history.rows] == pytest.approx([0.003] * 3 + [1e-5])
    assert seen[1::2] == [set(range(24))] * 3 + [set(range(18))] and seen[2::2] == [set(range(24, 36))] * 4
    assert torch.equal(weights, problem.fit(PLAIN.but(settings | {"epochs": 1}))[0])


def test_a_fit_that_diverges_goes_back_to_its_best_epoch(problem, monkeypatch):
    scripted(monkeypatch, [0.3, np.nan, 0.3])
    weights, history = problem.fit(PLAIN)
    assert len(history.rows) == 2 and torch.equal(weights, problem.fit(PLAIN.but({"epochs": 1}))[0])


def test_the_plateau_schedule_is_pytorchs():
    optimiser = torch.optim.SGD([torch.zeros(1)], lr=1)
    theirs = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.5, patience=1, threshold=0)
    history = History(PLAIN.but({"schedule": "plateau"}))
    for loss in np.random.default_rng(0).random(20) - np.arange(20) / 30:
        theirs.step(loss)
        history.rows.append({"stage": 1, "log_loss": loss})
        assert history.rate_scale == optimiser.param_groups[0]["lr"]
    assert history.rate_scale < 0.3


def test_sizes_are_timms_published_ones():
    size = Blueprint(find_backbone("efficientnet_b0", "random"), 224).size
    assert size.parameters + 1000 * (size.width + 1) == 5_288_548 and size.macs == pytest.approx(0.39e9, rel=0.03)


def test_fewer_jobs_run_at_once_when_memory_is_short():
    assert Slots(CPU, memory_each=CPU.memory, jobs=5, asked=0).count == 1
    assert Slots(CPU, memory_each=1, jobs=3, asked=8).count == 3


def test_a_job_is_refused_for_memory_only_once_it_has_run_alone():
    def too_large():
        beside.append(slots.count)
        raise torch.OutOfMemoryError

    slots, beside, said = Slots(CPU, memory_each=1, jobs=3, asked=3), [], []
    with pytest.raises(InputError, match="batch_size"):
        slots.run(too_large, said.append)
    assert beside == [3, 2, 1] and len(said) == 2 and slots.run(lambda: "small", said.append) == "small"


def test_an_error_stops_the_other_threads():
    started = threading.Event()

    def work(number):
        if number == 0:
            started.wait()
            raise ValueError
        started.set()
        while not started.wait(0) or raise_if_abandoned() is None:
            pass

    with pytest.raises(ValueError):
        list(in_threads(work, range(2), 2))


def searched(seed, score, trials=24):
    search = Search(BENCHMARK.search.model_copy(update={"trials": trials}), "f1", seed)
    while asked := search.ask():
        search.tell([dict.fromkeys(SCORES, 0.9) | score(settings) for settings in asked])
    return search


def test_the_search_replays_breeds_from_earlier_generations_and_covers_its_space():
    def score(settings):
        return {"f1": 1 - settings["mixup"] / 4}

    search = searched(1, score, trials=20)
    assert search.trials == searched(1, score, trials=20).trials != searched(2, score, trials=20).trials
    assert [trial.generation for trial in search.trials] == [1] * 8 + [2] * 8 + [3] * 4
    assert all(PLAIN.but(trial.settings) and len(trial.settings) == 14 for trial in search.trials)
    rates = [trial.settings["learning_rate"] for trial in search.trials]
    assert len(set(rates[:8])) == 8 and sum(rate in rates[:8] for rate in rates[8:]) > 6
    assert search.trials[search.best].settings["mixup"] == min(trial.settings["mixup"] for trial in search.trials)


def test_feasible_trials_come_first_and_diverged_ones_last():
    def score(settings):
        if settings["schedule"] == "none":
            return dict.fromkeys(SCORES, np.nan)
        return {"f1": 0.99, "precision": 0.7} if settings["loss"] == "focal" else {}

    search = searched(3, score)
    assert search.trials[search.best].is_feasible and search.trials[search.best].scores["f1"] == 0.9
    assert sum(trial.is_feasible for trial in search.trials[16:]) > sum(
        trial.is_feasible for trial in search.trials[:8]
    )
