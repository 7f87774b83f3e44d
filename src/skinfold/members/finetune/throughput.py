"""Timing a few steps, to say how long fine-tuning will take here."""

import threading
import time
from dataclasses import dataclass
from statistics import mean

import numpy as np

from skinfold.members.device import Device
from skinfold.members.finetune.sampling import steps_in
from skinfold.members.finetune.slots import Slots
from skinfold.members.finetune.trainer import FineTuner
from skinfold.recipe.tuning import Tuning
from skinfold.splits.training_sets import TuningSet
from skinfold.threads import in_threads

_CPU_MACS = 2e10  # a step; a large network is timed on a part of a batch
_CPU_STEPS, _GPU_STEPS = 2, 30


@dataclass(frozen=True)
class Throughput:
    """Seconds in one slot while all are busy: to start a job, and for an image trained on and one predicted."""

    start: float
    train: float
    predict: float

    def seconds(self, sets: TuningSet, tuning: Tuning, epochs: int, predicted: int) -> float:
        """Of a job whose first stage lasts `epochs`, and which ends by predicting so many views."""
        originals, second = len(sets.originals.rows), tuning.most_epochs - tuning.epochs
        steps = epochs * steps_in(originals + len(sets.augmented.rows), tuning) + second * steps_in(originals, tuning)
        seen = (epochs + second) * len(sets.validation.rows) + predicted
        return self.start + steps * tuning.batch_size * self.train + seen * self.predict


def measure_throughput(tuner: FineTuner, sets: TuningSet, tuning: Tuning, slots: Slots, device: Device) -> Throughput:
    steps = _GPU_STEPS if device.is_cuda else _CPU_STEPS
    if not device.is_cuda:
        batch = np.clip(_CPU_MACS / max(1, tuner.blueprint.size.macs), 2, tuning.batch_size)
        tuning = tuning.but({"batch_size": int(batch)})
    rows = np.resize(sets.validation.rows, tuning.batch_size * (10 if device.is_cuda else 1))
    together = threading.Barrier(slots.count)

    def measure(_: int) -> Throughput:
        try:
            with slots.take():
                began = time.perf_counter()
                step, run = tuner.start(sets, tuning)
                start = time.perf_counter() - began
                run()
                tuner.logits(step.model, rows[:4] if not device.is_cuda else rows, 1)
                together.wait()
                began = time.perf_counter()
                for _ in range(steps):
                    run()
                step.loss.item()  # waits for the device
                trained = time.perf_counter()
                tuner.logits(step.model, rows, 1)
                predict = (time.perf_counter() - trained) / len(rows)
                return Throughput(start, (trained - began) / steps / tuning.batch_size, predict)
        except threading.BrokenBarrierError:  # another slot failed, and will say why
            return Throughput(0, 0, 0)
        except BaseException:
            together.abort()
            raise

    with slots.open():
        speeds = list(in_threads(measure, range(slots.count), slots.count))
    return Throughput(*(mean(getattr(speed, name) for speed in speeds) for name in ("start", "train", "predict")))
