"""Choosing the device and the precision, and staying within the device's cores and memory."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import torch

from skinfold.errors import InputError
from skinfold.threads import memory

_TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Device:
    """`notes` says why a GPU that is present was passed over."""

    torch: torch.device
    precision: str
    notes: tuple[str, ...] = ()

    @property
    def is_cuda(self) -> bool:
        return self.torch.type == "cuda"

    @property
    def bf16(self) -> bool:
        return self.precision == "bf16"

    @property
    def has_slow_attention(self) -> bool:
        """Whether torch's fused kernel is slower here than plain products."""
        return self.torch.type == "cpu" and self.bf16 and not torch.cpu._is_amx_tile_supported()

    @property
    def memory(self) -> int:
        """Bytes: what a GPU has free, or all that this process may use."""
        return torch.cuda.mem_get_info(self.torch)[0] if self.is_cuda else memory()

    @property
    def hardware(self) -> str:
        return torch.cuda.get_device_name(self.torch) if self.is_cuda else self.torch.type.upper()

    def autocast(self, enabled: bool = True, cache: bool = True) -> AbstractContextManager:
        is_mixed = enabled and self.precision != "fp32"
        return torch.autocast(self.torch.type, _TYPES[self.precision] if is_mixed else None, is_mixed, cache)

    def describe(self) -> dict[str, str]:
        return {"device": self.hardware, "precision": self.precision}


def choose_device(name: str, precision: str) -> Device:
    """`auto` takes CUDA, then MPS, then the CPU; and the 16-bit type that there are instructions for."""
    gpus = {f"cuda:{n}": _lack_of_kernels(n) for n in range(torch.cuda.device_count() * torch.cuda.is_available())}
    usable = [gpu for gpu, lack in gpus.items() if not lack]
    present = usable + ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    chosen = {"auto": present[0], "cuda": [*usable, "cuda:0"][0]}.get(name.lower(), name.lower())
    if lack := gpus.get(chosen):
        raise InputError(f"{lack} Or use --device cpu.")
    if chosen not in present:
        raise InputError(f'There is no device "{name}" here. Use --device with one of: auto, {", ".join(present)}.')
    device, is_fallback = torch.device(chosen), name.lower() == "auto" and not usable
    notes = tuple(f"{lack} Until then, the CPU is used." for lack in dict.fromkeys(gpus.values()) if is_fallback)
    return Device(device, _fastest_precision(device) if precision == "auto" else precision, notes)


def _lack_of_kernels(gpu: int) -> str:
    """Compiled kernels run on later GPUs of their own generation, and PTX ("compute") on any later one."""
    builds = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))  # ROCm's have other names
    major, minor = torch.cuda.get_device_capability(gpu)
    runs = (int(n) <= 10 * major + minor and (kind == "compute" or int(n) // 10 == major) for kind, n in builds)
    if not builds or any(runs):
        return ""
    return (
        f"This build of torch has no kernels for the {torch.cuda.get_device_name(gpu)} (compute capability "
        f"{major}.{minor}). Install one that has, from https://pytorch.org/get-started/locally."
    )


def _fastest_precision(device: torch.device) -> str:
    if device.type == "cuda":  # tensor cores came with generation 7, and learnt bf16 in 8
        generation = torch.cuda.get_device_capability(device)[0]
        return "bf16" if generation >= 8 else "fp16" if generation == 7 else "fp32"
    # Emulated bf16 is slower than fp32, so only native instructions count.
    return "bf16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "fp32"


class OutOfMemory(InputError):
    pass


def within_memory(forward: Callable[[torch.Tensor], torch.Tensor], images: torch.Tensor) -> torch.Tensor:
    """`forward` of a batch, which is halved for as long as the device has no room for it."""
    try:
        return forward(images)
    except torch.OutOfMemoryError:
        if len(images) == 1:
            raise OutOfMemory(
                "The GPU ran out of memory on one image. Close other programs that use it, or use --device cpu."
            ) from None
    # Outside the handler, whose traceback would keep the failed batch's activations alive.
    return torch.cat([within_memory(forward, half) for half in images.chunk(2)])


@contextmanager
def threads_each(count: int) -> Iterator[None]:
    """Limit torch's own threads while ours keep the cores busy, which is faster on small batches."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
