"""Handing the frames' keypoints to the candidate search, which runs in a process of its own."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy.fft import dctn

from skinfold.errors import InputError
from skinfold.files import Arrays
from skinfold.leakage.features import FRAME_SIDE, Frame
from skinfold.leakage.spot import describe, main_spot
from skinfold.progress import Progress
from skinfold.threads import in_threads, raise_if_abandoned

INDEXED_KEYPOINTS = 200

_BUILT = {"projection", "hands", "index"}  # by the search's process


class Candidate(NamedTuple):
    """A pair worth checking. By keypoints, `turn` is 1 if mirrored; by outline, it is one of the 8 turns."""

    a: int
    b: int
    turn: int
    clue: int


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Neither NumPy nor the search's own process says clearly that a disk is full, so this does."""
    with tempfile.TemporaryDirectory(prefix="skinfold-") as folder:
        try:
            yield Path(folder)
        except (OSError, RuntimeError):
            if shutil.disk_usage(folder).free < 2**20:
                raise InputError(
                    f"The disk of {Path(folder).parent} is full. Free some space, or name another folder for temporary "
                    "files in TMPDIR, and repeat the command, which resumes."
                ) from None
            raise


class Search:
    """An index of frames, kept in the scratch `folder`. They follow those of an `earlier` search's `index()`."""

    def __init__(
        self, folder: Path, frames: Iterable[Frame], progress: Progress, earlier: Arrays | None = None
    ) -> None:
        self._folder, self._progress = folder, progress
        counts, outlines, spots, chosen = [], [], [], []
        with (folder / "descriptors.bin").open("wb") as descriptors, (folder / "points.bin").open("wb") as points:
            if earlier:
                counts, chosen = earlier["counts"].tolist(), [earlier["chosen"]]
                outlines, spots = list(earlier["outlines"]), list(earlier["spots"])
                points.write(earlier["points"].data)
                for name in earlier.keys() & _BUILT:
                    np.save(folder / f"{name}.npy", earlier[name])
            for frame, spot in in_threads(lambda frame: (frame, describe(frame, main_spot(frame))), frames):
                chosen.append(own := likeliest_to_match(frame))
                descriptors.write(frame.descriptors[own].tobytes())
                points.write(frame.points[own].tobytes())
                counts.append(len(own))
                outlines.append(_outline(frame.grey))
                spots.append(spot)
        self._starts, self._chosen = np.cumsum([0, *counts]), np.concatenate(chosen)
        np.save(folder / "owners.npy", np.repeat(np.arange(len(counts), dtype=np.int32), counts))
        np.save(folder / "outlines.npy", np.stack(outlines))
        np.save(folder / "spots.npy", np.stack(spots))

    def candidates(self, wanted: np.ndarray) -> list[Candidate]:
        return self._run("Searching for related images", wanted)

    def index(self) -> Arrays:
        """All that a later search needs of these frames."""
        if not (self._folder / "found.npy").exists():
            self.candidates(np.arange(0))
        kept = {*_BUILT, "outlines", "spots"}
        saved = {path.stem: np.load(path) for path in self._folder.glob("*.npy") if path.stem in kept}
        points = np.fromfile(self._folder / "points.bin", np.float32)
        return saved | {"counts": np.diff(self._starts), "chosen": self._chosen, "points": points}

    def beyond(self, groups: np.ndarray, wanted: np.ndarray, overlays: dict[int, np.ndarray]) -> list[Candidate]:
        """The wanted images' candidates, ignoring what may have crowded them out: their group, and overlays."""
        ignored = np.zeros(self._starts[-1], bool)
        for image, keypoints in overlays.items():
            own = slice(*self._starts[image : image + 2])
            ignored[own] = np.isin(self._chosen[own], keypoints)
        np.savez(self._folder / "again.npz", groups=groups, ignored=ignored)
        return self._run("Searching beyond the groups found", wanted) if len(wanted) else []

    def _run(self, title: str, wanted: np.ndarray) -> list[Candidate]:
        np.save(self._folder / "wanted.npy", wanted)
        # Not multiprocessing: under spawn it would run the user's script again, torch and all.
        command = [sys.executable, "-P", "-m", "skinfold.leakage.index", str(self._folder)]
        errors = self._folder / "errors.txt"
        with (
            self._progress.bar(title, len(wanted)) as advance,
            errors.open("wb") as stderr,
            subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=stderr) as process,
        ):
            for line in process.stdout or ():
                advance(int(line))
                raise_if_abandoned()  # closing the pipe ends the search
        if process.returncode:
            raise RuntimeError(f"The candidate search ended with code {process.returncode}.\n{errors.read_text()}")
        return [Candidate(*row) for row in np.load(self._folder / "found.npy").tolist()]


def likeliest_to_match(frame: Frame) -> np.ndarray:
    """The numbers of the keypoints to index, from two rankings.

    A crop or a collage shares strong keypoints, wherever they lie, and a frame has its strongest first. A second
    photograph shares large ones near the centre, where the lesion is.
    """
    (position, pose), (height, width) = frame.points.T, frame.grey.shape
    by_strength = np.arange(len(position))
    off_centre = np.abs(position - complex(width, height) / 2).clip(max=0.4 * FRAME_SIDE) / FRAME_SIDE
    central = 3 * np.log(np.abs(pose).clip(1, 8)) - 16 * off_centre - np.log(20 + by_strength)
    ranks = np.minimum(0.7 * by_strength, np.argsort(-central, kind="stable").argsort())
    return np.argsort(ranks, kind="stable")[:INDEXED_KEYPOINTS].astype(np.int16)


def _outline(grey: np.ndarray) -> np.ndarray:
    """The frame's low frequencies in each of its 8 turns: enough to find a blurred or noisy copy."""
    small = cv2.resize(grey, (24, 24), interpolation=cv2.INTER_AREA).astype(np.float32)
    order = np.arange(10)
    radius = np.hypot(order, order[:, None])
    spectrum = dctn(small - small.mean(), norm="ortho")[:10, :10] * radius * (radius >= 2)
    spectrum /= max(float(np.linalg.norm(spectrum)), 1e-3)
    flip = np.where(order % 2, -1, 1)  # flipping an axis negates its odd frequencies
    turns = [
        (spectrum.T if turn & 4 else spectrum) * (flip if turn & 1 else 1) * (flip[:, None] if turn & 2 else 1)
        for turn in range(8)
    ]
    return np.reshape(turns, (8, -1)).astype(np.float16)
