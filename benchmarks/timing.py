"""The yardstick, and the time and memory of a whole command."""

import contextlib
import os
import platform
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

_YARDSTICK = """
import time, timm, torch
model = timm.create_model("vit_small_patch14_dinov2", img_size=224, num_classes=0).eval()
batch = torch.randn(16, 3, 224, 224)
with torch.inference_mode():
    model(batch)
    start = time.perf_counter()
    for _ in range(10):
        model(batch)
print(160 / (time.perf_counter() - start))
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    gib: float


def yardstick_rate() -> float:
    """Images a second of a plain fp32 forward pass of DINOv2-S at 224 px, in batches of 16."""
    return float(subprocess.run([sys.executable, "-c", _YARDSTICK], capture_output=True, check=True).stdout)


def cost_of(*arguments: object, cache: Path) -> Cost:
    """Of one `skinfold` command."""
    return cost_of_python("-m", "skinfold", *arguments, cache=cache)


def cost_of_python(*arguments: object, cache: Path) -> Cost:
    """Wall time of one Python process, and the peak resident memory of it and its children together."""
    command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
    process = subprocess.Popen(command, env=os.environ | {"SKINFOLD_CACHE": str(cache)}, stdout=sys.stderr)
    with watched(psutil.Process(process.pid)) as gib:
        if process.wait():
            sys.exit(f"Failed: {' '.join(command)}")
        return Cost(time.perf_counter() - start, gib())


@contextlib.contextmanager
def watched(process: psutil.Process) -> Iterator[Callable[[], float]]:
    """Yields a function that gives the peak so far, in GiB."""
    done, peak = threading.Event(), 0

    def watch() -> None:
        nonlocal peak
        pause = 0.02
        while not done.wait(pause := min(0.2, 1.2 * pause)):
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield lambda: peak / 2**30
    finally:
        done.set()


def machine() -> str:
    return f"{platform.system()} {platform.machine()}, {psutil.cpu_count()} cores"
