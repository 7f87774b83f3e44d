"""Worker slots: how many fine-tuning jobs run at once, and what each runs on: some of the cores, or a CUDA stream."""

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from skinfold.members.device import Device, OutOfMemory, threads_each
from skinfold.members.finetune.inference import batch_size
from skinfold.members.finetune.network import Size
from skinfold.threads import cores

MOST_SLOTS = 16
_MOST_STREAMS = 8
_LAYERS_AT_ONCE = 3
_COPIES = 12  # of the weights: with gradients, moments, the best epoch's, and a checkpoint or capture's check


def memory_to_predict(size: Size, device: Device) -> int:
    """Prediction keeps only a few layers' activations at a time."""
    return 4 * 4 * size.parameters + _LAYERS_AT_ONCE * batch_size(device) * size.largest_activation_bytes


def memory_to_train(size: Size, batch: int, device: Device) -> int:
    """A captured step holds on to its activations while the model predicts."""
    return 4 * _COPIES * size.parameters + 3 * batch * size.activation_bytes // 2 + memory_to_predict(size, device)


class Slots:
    """Whole jobs side by side beat one job spread over the cores, or alone on a GPU, at these batch sizes."""

    def __init__(self, device: Device, memory_each: int, jobs: int, asked: int) -> None:
        """`asked` is the user's number, or 0. Nothing here depends on how many jobs are left, nor so do results."""
        self._device, self._closing = device, threading.Lock()
        most = _MOST_STREAMS if device.is_cuda else min(cores(), MOST_SLOTS)
        self.count = max(1, min(jobs, asked or min(most, int(0.6 * device.memory / memory_each))))
        if device.torch.type == "mps":  # torch aborts the process if two threads use it
            self.count = 1
        self._streams: queue.SimpleQueue[torch.cuda.Stream | None] = queue.SimpleQueue()
        for _ in range(self.count):  # torch hands out streams from a small pool, so new ones would come to be shared
            self._streams.put(torch.cuda.Stream(device.torch) if device.is_cuda else None)

    @contextmanager
    def open(self) -> Iterator[int]:
        """Around all the jobs. Yields how many run at once."""
        # Trying out convolution algorithms would stall every stream, and give each job other numbers.
        cudnn = torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True)
        with cudnn, threads_each(max(1, cores() // self.count)):
            if self._device.is_cuda:
                torch.cuda.synchronize(self._device.torch)  # resident pixels were copied on another stream
            yield self.count

    def run[Result](self, work: Callable[[], Result], say: Callable[[str], None]) -> Result:
        """One job, in its thread. If it runs out of memory beside others, a slot closes and the job goes again."""
        while True:
            is_alone = self.count == 1
            try:
                with self.take():
                    return work()
            except OutOfMemory:
                if is_alone:
                    raise
            with self._closing:
                if self.count > 1:
                    self._streams.get()
                    self.count -= 1
                    say(f"{self._device.hardware} ran out of memory. Going on, {self.count} at once.")

    @contextmanager
    def take(self) -> Iterator[None]:
        """Around some work, in its thread."""
        stream = self._streams.get()
        try:
            if stream is not None:
                torch.cuda.set_device(stream.device)
                torch.cuda.set_stream(stream)  # for this thread alone
            yield
        except torch.OutOfMemoryError as error:
            raise OutOfMemory(
                f"{self._device.hardware} ran out of memory. Use a smaller --set finetune.batch_size=N."
            ) from error
        finally:
            self._streams.put(stream)
