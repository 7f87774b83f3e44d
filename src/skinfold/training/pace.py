"""Timing a few steps, to say how long fine-tuning will take here."""

import threading
import time
from dataclasses import dataclass
from statistics import mean

import numpy as np

from skinfold.threads import in_threads
from skinfold.training.device import Device
from skinfold.training.draws import TuningSide, steps_in
from skinfold.training.finetune import FineTuner
from skinfold.training.lanes import Lanes
from skinfold.training.tuning import Tuning

_CPU_MACS = 2e10  # a step; a large network is timed on a part of a batch
_CPU_STEPS, _GPU_STEPS = 2, 30


@dataclass(frozen=True)
class Pace:
    """Seconds in one lane while all are busy: to start a job, and for an image trained on and one predicted."""

    start: float
    train: float
    predict: float

    def seconds(self, side: TuningSide, tuning: Tuning, epochs: int, predicted: int) -> float:
        """Of a job whose first stage lasts `epochs`, and which ends by predicting so many views."""
        originals, second = len(side.originals.rows), tuning.most_epochs - tuning.epochs
        steps = epochs * steps_in(originals + len(side.augmented.rows), tuning) + second * steps_in(originals, tuning)
        seen = (epochs + second) * len(side.validation.rows) + predicted
        return self.start + steps * tuning.batch_size * self.train + seen * self.predict


def measure_pace(tuner: FineTuner, side: TuningSide, tuning: Tuning, lanes: Lanes, device: Device) -> Pace:
    steps = _GPU_STEPS if device.is_cuda else _CPU_STEPS
    if not device.is_cuda:
        batch = np.clip(_CPU_MACS / max(1, tuner.blueprint.size.macs), 2, tuning.batch_size)
        tuning = tuning.but({"batch_size": int(batch)})
    rows = np.resize(side.validation.rows, tuning.batch_size * (10 if device.is_cuda else 1))
    together = threading.Barrier(lanes.count)

    def measure(_: int) -> Pace:
        try:
            with lanes.take():
                began = time.perf_counter()
                step, run = tuner.start(side, tuning)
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
                return Pace(start, (trained - began) / steps / tuning.batch_size, predict)
        except threading.BrokenBarrierError:  # another lane failed, and will say why
            return Pace(0, 0, 0)
        except BaseException:
            together.abort()
            raise

    with lanes.open():
        paces = list(in_threads(measure, range(lanes.count), lanes.count))
    return Pace(*(mean(getattr(pace, name) for pace in paces) for name in ("start", "train", "predict")))
