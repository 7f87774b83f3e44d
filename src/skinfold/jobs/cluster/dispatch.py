"""Handing jobs to the workers, and handing them out again when a worker is lost."""

import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from copy import deepcopy
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import ray
from ray.exceptions import ActorUnschedulableError, RayActorError

from skinfold.errors import InputError, counted
from skinfold.files import PARTIAL, Arrays
from skinfold.jobs.cluster.actors import Actor, find_actors
from skinfold.jobs.cluster.connection import connected
from skinfold.jobs.cluster.worker import DONE, FAILED, NEWS, READY, Event, Report, versions
from skinfold.jobs.executor import Executor, Setup, Tally
from skinfold.jobs.job import Batch, Job, Outcome, Tell
from skinfold.pool import Within
from skinfold.progress import Progress
from skinfold.threads import in_threads

MOST_LOSSES = 3  # of one actor's workers in one batch
START_SECONDS = 120

_LARGEST_SHARD = 1000  # items, all of which are done again if their worker is lost
_LOST = (RayActorError, ActorUnschedulableError, ray.exceptions.OutOfMemoryError)


class _Queue:
    """Which of a batch's jobs wait for a worker, and what became of those that have ended."""

    def __init__(self, count: int, tally: Tally) -> None:
        self._waiting, self._tally = deque(range(count)), tally
        self.outcomes: dict[int, Outcome] = {}

    def hand_out(self, actor: Actor, most: int) -> None:
        room = min(actor.at_once, most) - len(actor.running)
        given = [self._waiting.popleft() for _ in range(min(room, len(self._waiting)))]
        actor.running.update(given)
        actor.call = actor.handle.exchange.remote(given)

    def take_back(self, actor: Actor) -> None:
        for number in actor.running:
            self._tally.undo(number)
            self._waiting.appendleft(number)

    def enter(self, actor: Actor, events: list[Event]) -> None:
        for kind, number, value in events:
            if kind == READY:
                actor.at_once = number
            elif kind == NEWS:
                self._tally.tell(number, value)
            elif kind == DONE:
                self.outcomes[number] = deepcopy(value)  # or its arrays would keep their place in Ray's store
                actor.running.remove(number)
                self._tally.finish(number)
            elif kind == FAILED:
                raise value


class RayExecutor(Executor):
    is_remote = True

    def __init__(self, actors: list[Actor], progress: Progress) -> None:
        super().__init__(progress)
        self.actors, self.workers, self._lost = actors, len(actors), 0

    def describe(self) -> dict[str, Any]:
        return {"executor": "ray", "workers": self.workers, "workers_lost": self._lost}

    def map[Item, Result](
        self, title: str, work: Callable[[Item], Result], items: Sequence[Item], within: Within = nullcontext
    ) -> Iterator[Result]:
        def shard(own: Sequence[Item], tell: Tell) -> Arrays:
            results = np.empty(len(own), object)
            with within():
                for number, result in enumerate(in_threads(work, own)):
                    results[number] = result
            return {"results": results}

        size = max(1, min(_LARGEST_SHARD, -(-len(items) // self.workers)))
        jobs = [Job(None, partial(shard, own), len(own)) for own in batched(items, size)]
        for each in self.run(title, Batch(jobs), lambda: nullcontext(1)):
            yield from each["results"]

    def _outcomes(self, jobs: list[Job], setup: Setup, tally: Tally, on_device: bool) -> list[Outcome]:
        batch, queue = ray.put((jobs, setup)), _Queue(len(jobs), tally)
        losses: Counter[Actor] = Counter()
        actors: list[Actor] = []
        while len(queue.outcomes) < len(jobs):
            # Work that needs no GPU goes to one worker a machine, since each holds all the features.
            able = self.actors if on_device else list({actor.node: actor for actor in self.actors}.values())
            for actor in able[: len(jobs)]:
                if actor not in actors:
                    actor.at_once, actor.running, actor.call = 0, set(), actor.handle.begin.remote(batch)
                    actors.append(actor)
            (answered,), _ = ray.wait([actor.call for actor in actors])
            actor = actors.pop([each.call for each in actors].index(answered))
            try:
                events = ray.get(answered)
            except _LOST:
                losses[actor] += 1
                queue.take_back(actor)
                self._replace(actor, losses[actor], tally)
                continue
            actors.append(actor)  # last, so that all get a turn
            queue.enter(actor, events)
            queue.hand_out(actor, most=-(-len(jobs) // len(actors)))
        for actor in actors:
            actor.handle.end.remote()
        return [queue.outcomes[number] for number in range(len(jobs))]

    def _replace(self, actor: Actor, losses: int, tally: Tally) -> None:
        """With a new worker, unless its machine has gone or keeps losing them."""
        ray.kill(actor.handle)
        self._lost += 1
        if actor.running:
            tally.note(f"A worker on {actor.address} was lost. Resuming its {counted(len(actor.running), 'job')}.")
        if losses < MOST_LOSSES and any(node["Alive"] and node["NodeID"] == actor.node for node in ray.nodes()):
            return actor.start()
        self.actors.remove(actor)
        if not self.actors:
            raise InputError(
                "Every Ray worker was lost, perhaps for lack of memory. Try --set workers=1, or mend the cluster, "
                "and repeat the command, which resumes."
            )
        return tally.note(f"Going on with {counted(len(self.actors), 'worker')}.")


@contextmanager
def ray_executor(
    address: str | None, asked: str, device_type: str, folders: list[Path], files: list[Path], progress: Progress
) -> Iterator[Executor]:
    with ExitStack() as stack:
        with progress.timed("cluster"):
            stack.enter_context(connected(address))
            actors = find_actors(ray.nodes(), device_type, asked)
            for actor in actors:
                actor.start()
                stack.callback(lambda actor=actor: ray.kill(actor.handle))  # type: ignore[misc]
            _check(actors, folders, files)
        machines = counted(len({actor.node for actor in actors}), "machine")
        progress.say(f"Ray: {counted(len(actors), 'GPU') + ' on ' if device_type == 'cuda' else ''}{machines}.")
        yield RayExecutor(actors, progress)


def _check(actors: list[Actor], folders: list[Path], files: list[Path]) -> None:
    """A new file in each folder tells a shared one from another of the same name."""
    tokens = [folder / f".{uuid.uuid4().hex}{PARTIAL}" for folder in folders]
    with ExitStack() as stack:
        for token in tokens:
            token.touch()
            stack.callback(token.unlink)
        try:
            calls = [actor.handle.report.remote(tokens + files) for actor in actors]
            reports: list[Report] = ray.get(calls, timeout=START_SECONDS)
        except ray.exceptions.GetTimeoutError:
            raise InputError(
                f"Ray did not start the workers in {START_SECONDS} s. They need all of the cluster's cores and GPUs, "
                "so see `ray status` for other work on it."
            ) from None
        except _LOST as error:
            cause = str(error).strip().rpartition("\n")[2][:200].rstrip(".")
            raise InputError(f"A Ray worker could not start ({cause}). Install skinfold on every machine.") from None
    for report in reports:
        for name, ours in versions().items():
            if (theirs := report.versions[name]) != ours:
                raise InputError(
                    f"{report.host} has {name} {theirs} and this machine {ours}. Install the same on both."
                )
        for path in report.missing:
            raise InputError(
                f"{report.host} does not see {path.parent if path in tokens else path}. Put the study, "
                "SKINFOLD_CACHE and HF_HOME on a disk that every machine has at the same path."
            )
