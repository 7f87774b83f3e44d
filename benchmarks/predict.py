"""Speed of a run's model through the command, the API and HTTP, beside a plain script; and the server under load.

python benchmarks/predict.py RUN DATA_FOLDER WORK_FOLDER
"""

import argparse
import io
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import requests
from PIL import Image
from timing import machine

import skinfold

CLIENTS = 16


def make_folders(data: Path, work: Path, count: int) -> dict[str, Path]:
    """Real photographs at 224 px, and enlarged to 12 megapixels with a sensor's noise, for a phone's file size."""
    folders = {"224 px": work / "small", "12 megapixels": work / "large"}
    noise = np.random.default_rng(0).normal(0, 4, (3000, 4000, 1)).astype(np.int16)
    for folder in folders.values():
        folder.mkdir(parents=True)
    for number, path in enumerate(sorted((data / "msid").rglob("*.jpg"))[::7][:count]):
        picture = Image.open(path).convert("RGB")
        picture.resize((224, 224)).save(work / "small" / f"{number:03}.jpg", quality=90)
        large = (np.asarray(picture.resize((4000, 3000))) + noise).clip(0, 255).astype(np.uint8)
        Image.fromarray(large).save(work / "large" / f"{number:03}.jpg", quality=92)
    return folders


def timed_lines(*command: object) -> tuple[dict[str, float], pd.DataFrame]:
    """`rate` leaves out start-up: it is over the images after the first 16."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.PIPE, text=True) as process:
        lines, times = zip(*((line, time.perf_counter() - start) for line in process.stdout or ()), strict=True)
    figures = {"first_answer": times[1], "seconds": times[-1], "rate": (len(times) - 17) / (times[-1] - times[16])}
    return figures, pd.read_csv(io.StringIO("".join(lines))).filter(like="p_")


@contextmanager
def served(run: Path) -> Iterator[tuple[str, psutil.Process]]:
    with psutil.Popen([sys.executable, "-m", "skinfold", "serve", run, "--port=0"], stdout=subprocess.PIPE) as server:
        try:
            yield server.stdout.readline().split()[1].decode() + "predict", server
        finally:
            server.terminate()


def post_all(url: str, uploads: list[bytes]) -> list[dict[str, object]]:
    with ThreadPoolExecutor(CLIENTS) as clients:
        responses = clients.map(lambda data: requests.post(url, files={"files": ("x.jpg", data)}), uploads)
        return [each.json()["results"][0] for each in responses]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("run", "data", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--images", type=int, default=96)
    given = parser.parse_args()
    folders, model, rows = make_folders(given.data, given.work, given.images), skinfold.load_model(given.run), {}
    print(machine())
    with served(given.run) as (url, server):
        for size, folder in folders.items():
            uploads = [path.read_bytes() for path in sorted(folder.iterdir())]
            rows[size, "plain"], theirs = timed_lines(Path(__file__).with_name("plain_predict.py"), given.run, folder)
            rows[size, "command"], ours = timed_lines("-m", "skinfold", "predict", given.run, folder)
            gap, megabytes = (ours - theirs).abs().max(axis=None), np.mean([len(each) for each in uploads]) / 1e6
            print(f"{size}: {megabytes:.2f} MB a file; the probabilities differ by at most {gap:.1e}")
            start = time.perf_counter()
            expected = list(model.stream(folder))
            rows[size, "API"] = {"rate": len(uploads) / (time.perf_counter() - start)}
            start = time.perf_counter()
            post_all(url, uploads)
            rows[size, "HTTP"] = {"rate": len(uploads) / (time.perf_counter() - start)}
        print(pd.DataFrame(rows).T.round(2).to_string())

        mixed = [data if number % 4 else data[: len(data) // 2] for number, data in enumerate(uploads)]
        right = [each.probabilities if number % 4 else {} for number, each in enumerate(expected)]
        for _ in range(5):
            hits = sum(ours["probabilities"] == p for ours, p in zip(post_all(url, mixed), right, strict=True))
            mib = server.memory_info().rss / 2**20
            print(f"{CLIENTS} clients, a quarter of the files cut short: {hits} of {len(mixed)} right; {mib:.0f} MiB")


if __name__ == "__main__":
    main()
