"""A job is a function of its inputs with one result file. Resuming is skipping the finished ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from skinfold.errors import InputError, counted
from skinfold.files import Arrays, Record
from skinfold.threads import in_threads

WEIGHTS, NOVELTY = (
    "weights/",
    "novelty/",
)  # arrays with these prefixes stay on disk: together they would fill the memory


@dataclass(frozen=True)
class Job:
    """`work` may keep its progress in `result.checkpoint`, which goes once the result is saved."""

    result: Record
    work: Callable[[], Arrays]

    def saved(self) -> Arrays | None:
        arrays = self.result.read()
        return arrays and self._finished(arrays)

    def run(self) -> Arrays:
        arrays = self.work()
        self.result.write(arrays)
        return self._finished(arrays)

    def _finished(self, arrays: Arrays) -> Arrays:
        self.result.checkpoint.path.unlink(missing_ok=True)
        return {name: array for name, array in arrays.items() if not name.startswith((WEIGHTS, NOVELTY))}


class Batch:
    """Jobs that may run in any order."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._saved = [job.saved() for job in jobs]
        self.is_pending = [result is None for result in self._saved]
        self.pending = [job for job, is_pending in zip(jobs, self.is_pending, strict=True) if is_pending]

    def run(self, workers: int, advance: Callable[[int], None] = lambda jobs: None) -> list[Arrays]:
        """Every job's result, running the unfinished ones in threads. One that is refused lets the others finish."""
        outcomes = list(in_threads(lambda job: _attempt(job, advance), self.pending, workers, ahead=len(self.pending)))
        fresh = [each for each in outcomes if not isinstance(each, InputError)]
        if errors := [each for each in outcomes if isinstance(each, InputError)]:
            errors.sort(key=lambda error: type(error) is InputError)  # first, any kind that the caller may remedy
            others = f" {counted(len(errors) - 1, 'more job')} failed." * (len(errors) > 1)
            raise type(errors[0])(f"{errors[0]}{others}")
        return [result or fresh.pop(0) for result in self._saved]


def _attempt(job: Job, advance: Callable[[int], None]) -> Arrays | InputError:
    try:
        return job.run()
    except InputError as error:
        return type(error)(str(error))  # without the traceback, which would keep the job's tensors alive
    finally:
        advance(1)
