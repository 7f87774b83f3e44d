"""One long-lived thread for each architecture, which launches all its kernels that no CUDA graph holds.

cuDNN plans a network's convolutions anew in every thread that meets them, which can take longer than a whole fit.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch

from skinfold.members.finetune.network import Classifier

_threads: dict[str, ThreadPoolExecutor] = {}


def launched[Result](model: Classifier, work: Callable[[], Result]) -> Result:
    """`work` on the caller's stream, without the caller's autocast or gradient mode. Off a GPU it is a plain call."""
    if not model.mean.is_cuda:
        return work()
    stream = torch.cuda.current_stream(model.mean.device)

    def on_that_stream() -> Result:
        torch.cuda.set_device(stream.device)
        torch.cuda.set_stream(stream)
        return work()

    stream.synchronize()  # or its full queue would hold up the thread, and so the architecture's other jobs
    thread = _threads.setdefault(model.network.pretrained_cfg["architecture"], ThreadPoolExecutor(1))
    return thread.submit(on_that_stream).result()
