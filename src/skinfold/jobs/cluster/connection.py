"""Joining a Ray cluster, or starting one that nothing outside this machine hears of."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import ray

from skinfold.errors import InputError
from skinfold.threads import cores

_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
_STORE = 2**30  # it only carries jobs and small results; features and models go through the shared folders


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """A program that has already joined a cluster keeps it."""
    with ExitStack() as stack:
        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            if address:
                _join(address)
            else:
                stack.enter_context(in_private())
                ray.init("local", num_cpus=cores(), include_dashboard=False, object_store_memory=_STORE, **_QUIET)
        yield


@contextmanager
def in_private() -> Iterator[None]:
    """Nodes started in here listen on loopback only, and report to no one.

    Ray has no setting that keeps its dashboard's process from starting, and even with the dashboard and statistics off,
    that process asks the clouds' metadata services where it is. A Ray that lacks either name makes `patch` raise.
    """
    settings = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        patch.dict(os.environ, settings),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield


def _join(address: str) -> None:
    try:
        ray.init(address, **_QUIET)
    except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(
            f"Cannot join the Ray cluster at {address}: {' '.join(str(error).split())[:300].rstrip('.')}. "
            "Run the command on one of its machines, with the same Python, Ray and token."
        ) from None
