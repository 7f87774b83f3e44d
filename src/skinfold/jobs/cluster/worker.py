"""A process on the cluster. It runs the jobs that it is handed as the local executor would, and reports back."""

import platform
import queue
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from skinfold.errors import InputError
from skinfold.jobs.executor import Setup
from skinfold.jobs.job import Job
from skinfold.threads import in_threads, limit_cores
from skinfold.version import __version__

READY, NEWS, DONE, FAILED = "ready", "news", "done", "failed"

Event = tuple[str, int, Any]  # its kind, the job's number (or, when ready, how many run at once), and a value

_REPLY_SECONDS = 0.25


@dataclass(frozen=True)
class Report:
    """`missing` lists the files that a worker was asked about and cannot find."""

    host: str
    versions: dict[str, str]
    missing: list[Path]


def versions() -> dict[str, str]:
    """Of what decides a job's numbers, and so must be the same on every machine."""
    return {"skinfold": __version__} | {name: version(name).partition("+")[0] for name in ("torch", "timm")}


class Worker:
    def __init__(self, cores: int) -> None:
        limit_cores(cores)
        self._numbers: queue.SimpleQueue[int | None] = queue.SimpleQueue()
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None

    def report(self, files: list[Path]) -> Report:
        return Report(platform.node(), versions(), [each for each in files if not each.exists()])

    def begin(self, batch: tuple[list[Job], Setup]) -> list[Event]:
        """The whole batch comes in one piece, so that its jobs share their features, pixels and fits."""
        self._numbers.put(None)
        if self._thread:
            self._thread.join()
        self._numbers, self._events = queue.SimpleQueue(), queue.SimpleQueue()
        self._thread = threading.Thread(target=self._guarded, args=[partial(self._serve, *batch)], daemon=True)
        self._thread.start()
        return []

    def end(self) -> None:
        self._numbers.put(None)

    def exchange(self, numbers: list[int]) -> list[Event]:
        """Start these jobs, and give what has happened since the last call."""
        for number in numbers:
            self._numbers.put(number)
        events = []
        with suppress(queue.Empty):
            events.append(self._events.get(timeout=_REPLY_SECONDS))
        return events + [self._events.get() for _ in range(self._events.qsize())]

    def _serve(self, jobs: list[Job], setup: Setup) -> None:
        def attempt(number: int) -> None:
            outcome = jobs[number].attempt(lambda news: self._events.put((NEWS, number, news)))
            self._events.put((DONE, number, outcome))

        with setup() as at_once:
            self._events.put((READY, at_once, None))
            works = (partial(attempt, number) for number in iter(self._numbers.get, None))
            list(in_threads(self._guarded, works, at_once, ahead=len(jobs)))

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except (InputError, OSError) as error:  # the user's to fix, so they arrive as they are
            self._events.put((FAILED, 0, error))
        except BaseException:
            self._events.put((FAILED, 0, RuntimeError(f"On {platform.node()}:\n{traceback.format_exc()}")))
