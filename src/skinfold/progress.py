"""What the user sees while a job runs: plain lines, and bars with the time left."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rich.progress
from rich.console import Console


class Progress:
    """Shows a job's stages, unless quiet, and times them."""

    def __init__(self, quiet: bool = False) -> None:
        self._lines = Console(quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._bars = Console(quiet=quiet, stderr=True)
        self.seconds: dict[str, float] = {}

    def say(self, text: str) -> None:
        self._lines.print(text)

    def note(self, text: str) -> None:
        """A line above the bar that is showing."""
        self._bars.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] = round(self.seconds.get(stage, 0) + time.perf_counter() - start, 2)

    @contextmanager
    def bar(self, title: str, total: int | None) -> Iterator[Callable[[int], None]]:
        """Yields a function to call with each amount of work done. A `total` of None is not known."""
        with rich.progress.Progress(
            rich.progress.TextColumn("{task.description:<38}", markup=False),
            rich.progress.BarColumn(bar_width=20),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeRemainingColumn(elapsed_when_finished=True),
            console=self._bars,
            refresh_per_second=2,
            disable=self._bars.quiet or total == 0,
        ) as bars:
            task = bars.add_task(title, total=total)
            yield lambda done: bars.advance(task, done)
