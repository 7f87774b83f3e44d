"""A job is a function of its inputs with one result file. Resuming is skipping the finished ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skinfold.files import Arrays, read_arrays, write_arrays
from skinfold.progress import Progress
from skinfold.threads import cores, in_threads


@dataclass(frozen=True)
class Job:
    """`inputs` is a digest of all that the result depends on. It is saved too, so nothing stale is reused."""

    path: Path
    inputs: str
    work: Callable[[], Arrays]

    def saved(self) -> Arrays | None:
        arrays = read_arrays(self.path)
        return arrays if arrays and arrays.pop("inputs").tobytes() == self.inputs.encode() else None

    def run(self) -> Arrays:
        arrays = self.work()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_arrays(self.path, arrays | {"inputs": np.frombuffer(self.inputs.encode(), np.uint8)})
        return arrays


def run_jobs(jobs: Sequence[Job], title: str, progress: Progress, prepare: Callable[[], object]) -> list[Arrays]:
    """Every job's result, running the unfinished ones in threads. `prepare` is called first if there are any."""
    saved = [job.saved() for job in jobs]
    pending = [job for job, result in zip(jobs, saved, strict=True) if result is None]
    if pending:
        prepare()
    fresh = []
    with progress.bar(title, len(pending)) as advance, progress.timed("heads"):
        for result in in_threads(Job.run, pending, min(cores(), 6)):
            fresh.append(result)
            advance(1)
    return [result or fresh.pop(0) for result in saved]
