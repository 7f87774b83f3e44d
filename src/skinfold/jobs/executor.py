"""Running a batch of jobs with one bar: here in threads, or, by a subclass, elsewhere."""

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from skinfold.errors import InputError, counted
from skinfold.files import Arrays
from skinfold.jobs.job import Batch, Job, Outcome
from skinfold.pool import Pool
from skinfold.threads import in_threads

# Entered once in each process that runs some of a batch. It prepares the process, and yields how many run at once.
Setup = Callable[[], AbstractContextManager[int]]


class Tally:
    """Shows what the jobs tell. Each counts for its own steps, however often it starts."""

    def __init__(self, jobs: Sequence[Job], advance: Callable[[int], None], note: Callable[[str], None]) -> None:
        self._jobs, self._advance, self.note = jobs, advance, note
        self._told, self._lock = [0] * len(jobs), threading.Lock()

    def tell(self, number: int, news: int | str) -> None:
        if isinstance(news, str):
            return self.note(news)
        with self._lock:
            steps = min(news, self._jobs[number].steps - self._told[number])
            self._told[number] += steps
        return self._advance(steps)

    def finish(self, number: int) -> None:
        self.tell(number, self._jobs[number].steps)

    def undo(self, number: int) -> None:
        self.tell(number, -self._told[number])


class Executor(Pool):
    """Runs jobs in this process. `workers` is the number of processes that share a batch."""

    workers = 1

    def __reduce__(self) -> tuple[Any, ...]:
        """A job that goes to another process takes no terminal and no cluster along."""
        return Executor, ()

    def describe(self) -> dict[str, Any]:
        """For the provenance."""
        return {"executor": "local"}

    def run(self, title: str, batch: Batch, setup: Setup, on_device: bool = True) -> list[Arrays]:
        """Every job's result, running the unfinished ones. One that is refused lets the others finish."""
        jobs, outcomes = batch.pending, []
        if jobs:
            with self.progress.bar(title, sum(job.steps for job in jobs)) as advance:
                outcomes = self._outcomes(jobs, setup, Tally(jobs, advance, self.progress.note), on_device)
        if errors := [each for each in outcomes if isinstance(each, InputError)]:
            others = f" {counted(len(errors) - 1, 'more job')} failed." * (len(errors) > 1)
            raise InputError(f"{errors[0]}{others}")
        fresh = (each for each in outcomes if not isinstance(each, InputError))
        return [next(fresh) if result is None else result for result in batch.saved]

    def _outcomes(self, jobs: list[Job], setup: Setup, tally: Tally, on_device: bool) -> list[Outcome]:
        def attempt(number: int) -> Outcome:
            outcome = jobs[number].attempt(partial(tally.tell, number))
            tally.finish(number)
            return outcome

        with setup() as at_once:
            return list(in_threads(attempt, range(len(jobs)), at_once, ahead=len(jobs)))
