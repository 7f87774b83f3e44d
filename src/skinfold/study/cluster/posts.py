"""Where workers stand: one on each GPU or, without GPUs, one on each machine."""

from dataclasses import dataclass, field
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from skinfold.errors import InputError
from skinfold.study.cluster.worker import Worker
from skinfold.training.device import Device


@dataclass(eq=False)
class Post:
    """`call` is the worker's one unanswered call, and `running` has the numbers of its jobs."""

    node: str
    address: str
    cores: int
    gpus: int
    worker: Any = None
    call: Any = None
    at_once: int = 0
    running: set[int] = field(default_factory=set)

    def fill(self) -> None:
        """With a new worker."""
        on_its_node = NodeAffinitySchedulingStrategy(self.node, soft=False)
        options = {"num_cpus": self.cores, "num_gpus": self.gpus, "scheduling_strategy": on_its_node}
        self.worker = ray.remote(Worker).options(**options).remote(self.cores)


def find_posts(nodes: list[dict[str, Any]], device: Device, asked: str) -> list[Post]:
    """`nodes` are as Ray lists them. `device` is this machine's, which every result is filed under."""
    alive = [(node, node["Resources"]) for node in nodes if node["Alive"]]
    if not device.is_cuda and asked == "auto":
        if device.torch.type != "cpu":
            raise InputError(f"Ray cannot use {device.hardware}. Leave out --executor, or add --device cpu.")
        if any(has.get("GPU") for _, has in alive):
            raise InputError(
                "The cluster has GPUs and this machine has none. Run the command on a machine that has one, "
                "or add --device cpu."
            )
    posts = []
    for node, has in alive:
        cores = int(has.get("CPU", 0))
        count = min(cores, int(has.get("GPU", 0)) if device.is_cuda else 1)
        place = node["NodeID"], node["NodeManagerAddress"]
        posts += [Post(*place, cores // count, int(device.is_cuda)) for _ in range(count)]
    if not posts:
        raise InputError(
            f"No machine of the Ray cluster offers {'a GPU and ' * device.is_cuda}a core. See `ray status`."
        )
    return posts
