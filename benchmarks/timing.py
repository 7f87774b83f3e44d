"""The yardstick, and the time and memory of a whole command."""

import contextlib
import os
import platform
import subprocess
import sys
import time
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
    """Wall time of one `skinfold` command, and the peak resident memory of it and its children together."""
    start, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "skinfold", *map(str, arguments)]
    process = psutil.Popen(command, env=os.environ | {"SKINFOLD_CACHE": str(cache)}, stdout=sys.stderr)
    while True:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
        with contextlib.suppress(psutil.TimeoutExpired):
            if process.wait(0.2):
                sys.exit(f"Failed: {' '.join(command)}")
            return Cost(time.perf_counter() - start, peak / 2**30)


def machine() -> str:
    return f"{platform.system()} {platform.machine()}, {psutil.cpu_count()} cores"
