"""Handing jobs to the workers, and handing them out again when a worker is lost."""

import uuid
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import ActorUnschedulableError, RayActorError

from skinfold.errors import InputError, counted
from skinfold.files import PARTIAL
from skinfold.progress import Progress
from skinfold.study.cluster.connection import connected
from skinfold.study.cluster.posts import Post, find_posts
from skinfold.study.cluster.worker import DONE, FAILED, NEWS, READY, Event, Report, versions
from skinfold.study.executor import Executor, Setup, Tally
from skinfold.study.jobs import Job, Outcome
from skinfold.training.device import Device

MOST_LOSSES = 3  # of one post's workers in one batch
START_SECONDS = 120

_LOST = (RayActorError, ActorUnschedulableError, ray.exceptions.OutOfMemoryError)


class _Ledger:
    """Which of a batch's jobs wait for a worker, and what became of those that have ended."""

    def __init__(self, count: int, tally: Tally) -> None:
        self._waiting, self._tally = deque(range(count)), tally
        self.outcomes: dict[int, Outcome] = {}

    def hand_out(self, post: Post, most: int) -> None:
        room = min(post.at_once, most) - len(post.running)
        given = [self._waiting.popleft() for _ in range(min(room, len(self._waiting)))]
        post.running.update(given)
        post.call = post.worker.exchange.remote(given)

    def take_back(self, post: Post) -> None:
        for number in post.running:
            self._tally.undo(number)
            self._waiting.appendleft(number)

    def enter(self, post: Post, events: list[Event]) -> None:
        for kind, number, value in events:
            if kind == READY:
                post.at_once = number
            elif kind == NEWS:
                self._tally.tell(number, value)
            elif kind == DONE:
                self.outcomes[number] = deepcopy(value)  # or its arrays would keep their place in Ray's store
                post.running.remove(number)
                self._tally.finish(number)
            elif kind == FAILED:
                raise value


class RayExecutor(Executor):
    def __init__(self, posts: list[Post], progress: Progress) -> None:
        super().__init__(progress)
        self._posts, self.workers, self._lost = posts, len(posts), 0

    def describe(self) -> dict[str, Any]:
        return {"executor": "ray", "workers": self.workers, "workers_lost": self._lost}

    def _outcomes(self, jobs: list[Job], setup: Setup, tally: Tally, on_device: bool) -> list[Outcome]:
        batch, ledger = ray.put((jobs, setup)), _Ledger(len(jobs), tally)
        losses: Counter[Post] = Counter()
        posts: list[Post] = []
        while len(ledger.outcomes) < len(jobs):
            # Work that needs no GPU goes to one worker a machine, since each holds all the features.
            able = self._posts if on_device else list({post.node: post for post in self._posts}.values())
            for post in able[: len(jobs)]:
                if post not in posts:
                    post.at_once, post.running, post.call = 0, set(), post.worker.begin.remote(batch)
                    posts.append(post)
            (answered,), _ = ray.wait([post.call for post in posts])
            post = posts.pop([each.call for each in posts].index(answered))
            try:
                events = ray.get(answered)
            except _LOST:
                losses[post] += 1
                ledger.take_back(post)
                self._replace(post, losses[post], tally)
                continue
            posts.append(post)  # last, so that all get a turn
            ledger.enter(post, events)
            ledger.hand_out(post, most=-(-len(jobs) // len(posts)))
        for post in posts:
            post.worker.end.remote()
        return [ledger.outcomes[number] for number in range(len(jobs))]

    def _replace(self, post: Post, losses: int, tally: Tally) -> None:
        """With a new worker, unless its machine has gone or keeps losing them."""
        ray.kill(post.worker)
        self._lost += 1
        if post.running:
            tally.note(f"A worker on {post.address} was lost. Resuming its {counted(len(post.running), 'job')}.")
        if losses < MOST_LOSSES and any(node["Alive"] and node["NodeID"] == post.node for node in ray.nodes()):
            return post.fill()
        self._posts.remove(post)
        if not self._posts:
            raise InputError(
                "Every Ray worker was lost, perhaps for lack of memory. Try --set workers=1, or mend the cluster, "
                "and repeat the command, which resumes."
            )
        return tally.note(f"Going on with {counted(len(self._posts), 'worker')}.")


@contextmanager
def ray_executor(
    address: str | None, asked_device: str, device: Device, folders: list[Path], files: list[Path], progress: Progress
) -> Iterator[Executor]:
    with ExitStack() as stack:
        with progress.timed("cluster"):
            stack.enter_context(connected(address))
            posts = find_posts(ray.nodes(), device, asked_device)
            for post in posts:
                post.fill()
                stack.callback(lambda post=post: ray.kill(post.worker))  # type: ignore[misc]
            _check(posts, folders, files)
        machines = counted(len({post.node for post in posts}), "machine")
        progress.say(f"Ray: {counted(len(posts), 'GPU') + ' on ' if device.is_cuda else ''}{machines}.")
        yield RayExecutor(posts, progress)


def _check(posts: list[Post], folders: list[Path], files: list[Path]) -> None:
    """A new file in each folder tells a shared one from another of the same name."""
    tokens = [folder / f".{uuid.uuid4().hex}{PARTIAL}" for folder in folders]
    with ExitStack() as stack:
        for token in tokens:
            token.touch()
            stack.callback(token.unlink)
        try:
            calls = [post.worker.report.remote(tokens + files) for post in posts]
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
        for path in report.unseen:
            raise InputError(
                f"{report.host} does not see {path.parent if path in tokens else path}. Put the study, "
                "SKINFOLD_CACHE and HF_HOME on a disk that every machine has at the same path."
            )
