"""Capturing the step in a CUDA graph, which replaces thousands of launches with one."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from skinfold.members.finetune.step import Step, Tensors, copy_of, overwrite

Run = Callable[[], None]

_STEPS = 3  # the head starts at zero, so the backbone has gradients only from the second
_LOSS_TOLERANCE, _CHANGE_TOLERANCE = 0.02, 0.25  # some kernels add in no fixed order, and Adam magnifies that
_capturing = threading.Lock()


class NotCaptured(Exception):
    """Says why. The step is as it was, and can run eagerly."""


def cuda_graph(step: Run) -> Run:
    """Other jobs' streams keep running meanwhile, but only one may be captured at a time.

    `torch.cuda.graph` would first wait for all of them, and hand back all the cached memory.
    """
    graph = torch.cuda.CUDAGraph()
    with _capturing:
        free, total = torch.cuda.mem_get_info()
        if free < total / 2:  # finished jobs' graphs leave memory behind, which cannot be freed during a capture
            torch.cuda.empty_cache()
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            step()
        finally:
            graph.capture_end()
    return graph.replay


def captured(step: Step, capture: Callable[[Run], Run] = cuda_graph, is_trusted: bool = False) -> Run:
    """A replay of the loaded step. Unless its backbone `is_trusted`, it must give the eager losses and updates."""
    start = copy_of(step.state)

    def rehearse(run: Run) -> tuple[torch.Tensor, list[torch.Tensor]]:
        overwrite(step.state, start)
        losses = []
        for _ in range(_STEPS):
            run()
            losses.append(step.loss.clone())
        return torch.stack(losses), [_change(tensors, start) for tensors in _kinds_of_state(step)]

    try:
        if is_trusted:
            step()  # the warm-up that capture needs
            with _refusing():
                return capture(step)
        eager_losses, eager_changes = rehearse(step)
        with _refusing():
            replay = capture(step)
            losses, changes = rehearse(replay)
        is_close = [(a - b).norm() <= _CHANGE_TOLERANCE * b.norm() for a, b in zip(changes, eager_changes, strict=True)]
        if not (torch.allclose(losses, eager_losses, rtol=_LOSS_TOLERANCE) and all(is_close)):
            raise NotCaptured("its replay differs from the eager step")
        return replay
    finally:
        overwrite(step.state, start)


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise NotCaptured(" ".join(str(error).split())[:120]) from error


def _kinds_of_state(step: Step) -> list[Tensors]:
    """Compared apart, since their scales differ by orders of magnitude."""
    gradients = {name: tensor for name, tensor in step.moments.items() if name.startswith("exp_avg/")}
    return [{name: parameter.detach() for name, parameter in step.trained.items()}, gradients]


def _change(tensors: Tensors, start: Tensors) -> torch.Tensor:
    return torch.cat([(tensor - start[name]).flatten() for name, tensor in tensors.items()])
