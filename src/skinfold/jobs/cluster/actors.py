"""Ray actors, each of which holds a worker: one on each GPU or, without GPUs, one on each machine."""

from dataclasses import dataclass, field
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from skinfold.errors import InputError
from skinfold.jobs.cluster.worker import Worker


@dataclass(eq=False)
class Actor:
    """`call` is the worker's one unanswered call, and `running` has the numbers of its jobs."""

    node: str
    address: str
    cores: int
    gpus: int
    handle: Any = None
    call: Any = None
    at_once: int = 0
    running: set[int] = field(default_factory=set)

    def start(self) -> None:
        """With a new worker."""
        on_its_node = NodeAffinitySchedulingStrategy(self.node, soft=False)
        options = {"num_cpus": self.cores, "num_gpus": self.gpus, "scheduling_strategy": on_its_node}
        self.handle = ray.remote(Worker).options(**options).remote(self.cores)


def find_actors(nodes: list[dict[str, Any]], device_type: str, asked: str) -> list[Actor]:
    """`nodes` are as Ray lists them. `device_type` is this machine's, which every result is filed under."""
    is_cuda = device_type == "cuda"
    alive = [(node, node["Resources"]) for node in nodes if node["Alive"]]
    if not is_cuda and asked == "auto":
        if device_type != "cpu":
            raise InputError(f"Ray cannot use {device_type.upper()}. Leave out --executor, or add --device cpu.")
        if any(has.get("GPU") for _, has in alive):
            raise InputError(
                "The cluster has GPUs and this machine has none. Run the command on a machine that has one, "
                "or add --device cpu."
            )
    actors = []
    for node, has in alive:
        cores = int(has.get("CPU", 0))
        count = min(cores, int(has.get("GPU", 0)) if is_cuda else 1)
        place = node["NodeID"], node["NodeManagerAddress"]
        actors += [Actor(*place, cores // count, int(is_cuda)) for _ in range(count)]
    if not actors:
        raise InputError(f"No machine of the Ray cluster offers {'a GPU and ' * is_cuda}a core. See `ray status`.")
    return actors
