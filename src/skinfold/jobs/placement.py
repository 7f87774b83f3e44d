"""The options that say where jobs run, checked, and the executor that they choose."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from skinfold.errors import InputError, nearest
from skinfold.jobs.executor import Executor
from skinfold.options import PlacementOptions
from skinfold.progress import Progress

_NAMES = ("local", "ray")
_CONNECT_SECONDS = 5


@dataclass(frozen=True)
class Placement:
    """Ray with no `address` is a cluster of this machine alone."""

    executor: str
    address: str | None
    device: str

    @classmethod
    def asked(cls, options: PlacementOptions) -> Self:
        """Refuses at once what cannot work. Ray itself would retry a wrong address for minutes."""
        name, address, device = options["executor"], options["address"], options["device"]
        if name not in _NAMES:
            raise InputError(f'There is no executor "{name}". {nearest(name, _NAMES)}')
        if name == "local":
            if address:
                raise InputError("--address names a Ray cluster. Add --executor ray.")
            return cls(name, None, device)
        if not find_spec("ray"):
            raise InputError('--executor ray needs Ray. Install it with pip install "ray>=2.61,<3".')
        if device.lower() not in ("auto", "cpu", "cuda"):
            raise InputError(
                "With Ray, --device is auto, cpu or cuda. To use only some GPUs, name them in CUDA_VISIBLE_DEVICES."
            )
        address = address or os.environ.get("RAY_ADDRESS") or "local"
        if address not in ("auto", "local"):
            _check_address(address)
        return cls(name, None if address == "local" else address, device.lower())

    @contextmanager
    def open(self, device_type: str, folders: list[Path], files: list[Path], progress: Progress) -> Iterator[Executor]:
        """Every worker must share the `folders` that jobs write in, and see the `files` that they read."""
        if self.executor == "local":
            yield Executor(progress)
        else:
            from skinfold.jobs.cluster.dispatch import ray_executor

            with ray_executor(self.address, self.device, device_type, folders, files, progress) as executor:
                yield executor


def _check_address(address: str) -> None:
    try:
        parts = urlsplit(f"//{address}")
        if "/" in address or not (parts.hostname and parts.port):
            raise ValueError
    except ValueError:
        raise InputError(
            f'"{address}" is not the address of a Ray cluster. Give HOST:PORT as `ray start --head` prints it, '
            "or auto, and run the command on one of the cluster's machines."
        ) from None
    try:
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
    except OSError as error:
        raise InputError(
            f"No Ray cluster answers at {address} ({error.strerror or error}). Start one, or leave out --address and "
            "RAY_ADDRESS to use this machine alone."
        ) from None
