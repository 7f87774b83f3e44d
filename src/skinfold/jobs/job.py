"""A job is a function of its inputs with one result file. Resuming is skipping the finished ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from skinfold.errors import InputError
from skinfold.files import Arrays, Record

# Arrays with these prefixes stay on disk: together they would fill the memory.
WEIGHTS, OOD = "weights/", "novelty/"

Tell = Callable[[int | str], None]  # takes a number of steps just done, or a line for the user
Outcome = Arrays | InputError


@dataclass(frozen=True)
class Job:
    """`work` may keep its progress in `result.checkpoint`, which goes once the result is saved.

    With no `result`, the work is kept in the cache. It may run in another process, and must not rely on this one's.
    """

    result: Record | None
    work: Callable[[Tell], Arrays]
    steps: int = 1

    def saved(self) -> Arrays | None:
        arrays = self.result.read() if self.result else None
        return arrays and self._finished(arrays)

    def run(self, tell: Tell = lambda news: None) -> Arrays:
        arrays = self.work(tell)
        if self.result:
            self.result.write(arrays)
        return self._finished(arrays)

    def attempt(self, tell: Tell) -> Outcome:
        try:
            return self.run(tell)
        except InputError as error:
            return InputError(str(error))  # without the traceback, which would keep the job's tensors alive

    def _finished(self, arrays: Arrays) -> Arrays:
        if self.result:
            self.result.checkpoint.path.unlink(missing_ok=True)
        return {name: array for name, array in arrays.items() if not name.startswith((WEIGHTS, OOD))}


class Batch:
    """Jobs that may run in any order."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.saved = [job.saved() for job in jobs]
        self.pending = [job for job, result in zip(jobs, self.saved, strict=True) if result is None]


class Portable:
    """Pickles without its cached properties, such as networks and features. The other process makes its own."""

    def __getstate__(self) -> dict[str, Any]:
        cached = {name for name in vars(self) if isinstance(getattr(type(self), name, None), cached_property)}
        return {name: each for name, each in vars(self).items() if name not in cached}
