"""Applying one function to many items, with a progress bar."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext

from skinfold.progress import Progress
from skinfold.threads import in_threads

Within = Callable[[], AbstractContextManager[object]]


class Pool:
    """Works in this process's threads. A subclass may work elsewhere, so the function and its results must pickle."""

    is_remote = False

    def __init__(self, progress: Progress | None = None) -> None:
        self.progress = progress or Progress(quiet=True)

    def map[Item, Result](
        self, title: str, work: Callable[[Item], Result], items: Sequence[Item], within: Within = nullcontext
    ) -> Iterator[Result]:
        """Results in order. Each process that works does so `within` that context."""
        with self.progress.bar(title, len(items)) as advance, within():
            for result in in_threads(work, items):
                advance(1)
                yield result
