"""Timing one of skinfold's verbs through the command line or the API, from one description of the call."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from timing import Cost, cost_of, cost_of_python

CLI, API, HTTP = "CLI", "API", "HTTP"

_WORDS = {"plan": ["run", "--dry-run"], "build_mpox": ["data", "build", "mpox"]}
_WORDS["build_ham20000"] = ["data", "build", "ham20000"]


@dataclass
class Stopwatch:
    """Keeps a row for each timing. An API call is a process of its own, so its time includes Python's start."""

    rows: list[dict[str, Any]] = field(default_factory=list)

    def time(self, job: str, images: int, interface: str, cache: Path, verb: str, *given: Any, **options: Any) -> Cost:
        """`given` and `options` are the API function's arguments."""
        if interface == CLI:
            paths = [path for each in given for path in (each if isinstance(each, list) else [each])]
            cost = cost_of(*_WORDS.get(verb, [verb]), *paths, *_flags(options), cache=cache)
        else:
            call = f"skinfold.{verb}(*{list(given)!r}, **{options!r})"
            cost = cost_of_python("-c", f"from pathlib import *; import skinfold; {call}", cache=cache)
        return self.add(job, images, interface, cost)

    def add(self, job: str, images: int, interface: str, cost: Cost) -> Cost:
        self.rows.append({"job": job, "images": images, "interface": interface, **vars(cost)})
        print(f"{job}, {images:,} images, {interface}: {cost.seconds:.2f} s, {cost.gib:.2f} GiB", flush=True)
        return cost


def _flags(options: dict[str, Any]) -> list[str]:
    flags = [f"--set={key}={value}" for key, value in options.get("settings", {}).items()]
    flags += [f"--backbone={name}" for name in options.get("backbones", [])]
    plain = options.keys() - {"settings", "backbones"}
    return flags + [f"--{name.replace('_', '-')}={options[name]}" for name in plain]
