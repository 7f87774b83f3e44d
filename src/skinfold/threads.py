"""Running work on every core, within the machine's memory."""

import ctypes
import functools
import os
import platform
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -2, -3, -4, -8  # from glibc's malloc.h
_worker = threading.local()
_share = {"cores": sys.maxsize}


def cores() -> int:
    """The cores that this process may use, which on a cluster is fewer than the machine has."""
    present = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(present, _share["cores"])


def limit_cores(most: int) -> None:
    """For a process that shares its machine with others like it."""
    _share["cores"] = most


def memory() -> int:
    """The bytes that this process may use, which in a container or a cluster's job are fewer than the machine has."""
    limits, own = [psutil.virtual_memory().total], Path("/proc/self/cgroup")
    if own.exists():
        group = Path("/sys/fs/cgroup", own.read_text().strip().rpartition(":/")[2])
        files = [folder / "memory.max" for folder in (group, *group.parents)]
        limits += [int(text) for file in files if file.exists() and (text := file.read_text().strip()).isdigit()]
    return min(limits)


def in_threads[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], workers: int = 0, ahead: int = 0
) -> Iterator[Result]:
    """Results in order. Unless `ahead` says more, few are in flight at once, so memory stays flat."""
    workers = workers or min(cores(), 16)
    pending: deque[Future[Result]] = deque()
    with _pool(workers) as pool:
        for item in items:
            raise_if_abandoned()
            pending.append(pool.submit(work, item))
            if len(pending) > max(ahead, 4 * workers):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def side_by_side[Item, Result](here: Callable[[], Item], beside: Callable[[], Result]) -> tuple[Item, Result]:
    """Both results. An error in the first, or Ctrl-C, abandons the second."""
    with _pool(1) as pool:
        later = pool.submit(beside)
        return here(), later.result()


@contextmanager
def _pool(workers: int) -> Iterator[ThreadPoolExecutor]:
    _keep_freed_memory()
    events = *getattr(_worker, "abandoned", ()), (abandoned := threading.Event())
    pool = ThreadPoolExecutor(workers, initializer=lambda: setattr(_worker, "abandoned", events))
    try:
        yield pool
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


def raise_if_abandoned() -> None:
    """Long work calls this often, so that Ctrl-C or another thread's error need not wait for it to end."""
    if any(each.is_set() for each in getattr(_worker, "abandoned", ())):
        raise CancelledError


def unless_abandoned[Result](abandoned: threading.Event, work: Callable[[], Result]) -> Result | None:
    """None if the event stops it, and with it whatever it has started in other threads."""
    _worker.abandoned = (abandoned,)
    try:
        return work()
    except CancelledError:
        return None
    finally:
        del _worker.abandoned


def keep_large_blocks() -> None:
    """Let glibc reuse blocks of any size, as a training step's activations need. Call it before starting threads.

    A thread's own heap cannot hold a block over 64 MB, so all threads share the main one.
    """
    _keep_freed_memory()
    _set_allocator({_MMAP_MAX: 0, _ARENA_MAX: 1, _TRIM_THRESHOLD: 2**31 - 1})


@functools.cache
def _keep_freed_memory() -> None:
    """Stop glibc from handing each large array back to the kernel, only to fault it in again."""
    _set_allocator({_TRIM_THRESHOLD: 2**28, _TOP_PAD: 2**26, _MMAP_THRESHOLD: 2**25})


def _set_allocator(settings: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for setting, value in settings.items():
            ctypes.CDLL(None).mallopt(setting, value)
