"""Time and peak memory of every feature, through the command line, the API and HTTP, on small and large inputs.

python benchmarks/suite.py DATA_FOLDER WORK_FOLDER [--only PART...]
"""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

import pandas as pd
from predict import make_folders, post_all, served
from score import make_table
from stopwatch import API, CLI, HTTP, Stopwatch
from study import SETS, scores_of
from timing import Cost, cost_of, cost_of_python, machine, watched, yardstick_rate

import skinfold

BOTH = (CLI, API)
SMALL_NETWORK = {"backbones": ["mobilenetv3_small_050"], "folds": 2, "epochs": 2}


@dataclass
class Suite:
    """Each public method is a part. `prediction` and `validation` use the studies of `small` and `large`.

    The command line is a parser in front of the API, so a long job is timed through only one of the two.
    """

    data: Path
    work: Path
    watch: Stopwatch

    def start(self) -> None:
        self.watch.add("--help; import", 0, CLI, cost_of("--help", cache=self.work))
        self.watch.add("--help; import", 0, API, cost_of_python("-c", "import skinfold", cache=self.work))
        self._time("demo", 0, CLI, "demo", "demo", out=self.work / "demo")

    def small(self) -> None:
        (data, options, images), out = self._set("mpox"), self.work / "mpox"
        for interface in BOTH:
            self._time("audit", images, interface, interface, "audit", data, **options, out=out / f"audit-{interface}")
            self._time("run --dry-run, after the audit", images, interface, interface, "plan", data, **options)
        self._time("run", images, CLI, "mpox", "run", data, **options, seed=101, out=out / "seed-101")
        self._other_seeds("mpox")
        on_ray = options | {"seed": 104, "executor": "ray", "out": out / "ray"}
        self._time("run, another seed, on Ray", images, CLI, "mpox", "run", data, **on_ray)

    def large(self) -> None:
        (data, _, images), out = self._set("ham"), self.work / "ham"
        self._time("audit", images, CLI, "ham", "audit", data, out=out / "audit")
        self._time("run --dry-run, after the audit", images, API, "ham", "plan", data)
        self._time("run, after the audit", images, CLI, "ham", "run", data, seed=101, out=out / "seed-101")
        self._other_seeds("ham")

    def fine_tuning(self) -> None:
        settings = {"learner": "finetune", "audit.content": "false"}
        for images, data, interface in [(228, "msld_v1/Original Images", CLI), (763, "msid", API)]:
            options = SMALL_NETWORK | {"settings": settings, "out": self.work / f"tuned-{images}"}
            self._time("run, fine-tuning", images, interface, f"tuned-{images}", "run", self.data / data, **options)

    def validation(self) -> None:
        msid, ham = self.work / "msid", self.work / "ham/seed-101"
        cost_of("run", self.data / "msid", "--positive=Monkeypox", "--out", msid, cache=self.work / "cache-mpox")
        pairs = [("MSID", msid, 228, "msld_v1/Original Images", API), ("HAM10000", ham, 456, "isic2017_part", CLI)]
        for title, run, images, data, interface in pairs:
            job, out = f"validate a study of {title}", self.work / f"validate-{images}"
            self._time(job, images, interface, out.name, "validate", run, self.data / data, out=out)

    def scoring(self) -> None:
        for models, images, classes, interfaces in [(2, 500, 2, BOTH), (27, 20_000, 7, [CLI])]:
            make_table(models, images, classes).to_csv(table := self.work / f"{images}.csv", index=False)
            for interface in interfaces:
                out = self.work / f"score-{images}-{interface}"
                self._time(f"score {models} models", images, interface, "none", "score", table, out=out)

    def merging(self) -> None:
        for verb, images, data in [("build_mpox", 3420, "msld_v1"), ("build_ham20000", 0, "tables")]:
            for interface in BOTH:
                out, job = self.work / f"{verb}-{interface}.csv", f"data {verb.replace('_', ' ')}"
                self._time(job, images, interface, "none", verb, self.data / data, out=out)

    def prediction(self) -> None:
        run, folders = self.work / "mpox/seed-101", make_folders(self.data, self.work / "photographs", 96)
        with served(run) as (url, server):
            for size, folder in folders.items():
                files = sorted(folder.iterdir())
                for job, some in [("predict", files), ("predict", files[:1]), ("heat map", files[:1])]:
                    title, with_map = f"{job}, {size}", job == "heat map"
                    for interface in BOTH:
                        out = self.work / "photographs" / f"{title}-{len(some)}-{interface}"
                        options = {"out": Path(f"{out}.csv")} | ({"heat_maps": out} if with_map else {})
                        self._time(title, len(some), interface, "none", "predict", run, some, **options)
                    uploads, start = [each.read_bytes() for each in some], time.perf_counter()
                    with watched(server) as gib:
                        post_all(url + "?heat_maps=true" * with_map, uploads)
                        self.watch.add(title, len(some), HTTP, Cost(time.perf_counter() - start, gib()))

    def _other_seeds(self, name: str) -> None:
        (data, options, images), out = self._set(name), self.work / name
        for seed, interface in enumerate(BOTH, 102):
            again = options | {"seed": seed, "out": out / f"seed-{seed}"}
            self._time("run, another seed", images, interface, name, "run", data, **again)
        scores = {seed: scores_of(skinfold.open_study(out / f"seed-{seed}")) for seed in (101, 102, 103)}
        print(pd.DataFrame(scores).T.round(4).to_string(), flush=True)

    def _set(self, name: str) -> tuple[list[Path], dict[str, Any], int]:
        folders, options, images = SETS[name]
        return [self.data / each for each in folders], options, images

    def _time(self, job: str, images: int, interface: str, cache: str, *call: Any, **options: Any) -> None:
        self.watch.time(job, images, interface, self.work / f"cache-{cache}", *call, **options)


PARTS = [name for name in vars(Suite) if not name.startswith("_")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="a new folder, or one that holds the earlier parts")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    suite, rates = Suite(given.data, given.work, Stopwatch()), [yardstick_rate()]
    for part in given.only:
        getattr(suite, part)()
    rates.append(yardstick_rate())
    table = pd.DataFrame(suite.watch.rows)
    table["yardsticks"] = table["seconds"] * mean(rates) / table["images"].where(table["images"] > 0)
    print(f"{machine()}; yardstick {rates[0]:.1f} images a second before, {rates[1]:.1f} after")
    print(table.pivot_table(index=["job", "images"], columns="interface", sort=False).round(2).to_string(na_rep=""))


if __name__ == "__main__":
    main()
