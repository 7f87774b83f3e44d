"""Choosing the device and the precision, and sharing the processor between threads."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from skinfold.errors import InputError
from skinfold.threads import memory


@dataclass(frozen=True)
class Device:
    torch: torch.device
    bf16: bool

    @property
    def is_cuda(self) -> bool:
        return self.torch.type == "cuda"

    @property
    def has_slow_attention(self) -> bool:
        """Whether torch's fused kernel is slower here than plain products."""
        return self.torch.type == "cpu" and self.bf16 and not torch.cpu._is_amx_tile_supported()

    @property
    def memory(self) -> int:
        """Bytes: what a GPU has free, or all that this process may use."""
        return torch.cuda.mem_get_info(self.torch)[0] if self.is_cuda else memory()

    @property
    def precision(self) -> str:
        return "bf16" if self.bf16 else "fp32"

    @property
    def hardware(self) -> str:
        return torch.cuda.get_device_name(self.torch) if self.is_cuda else self.torch.type.upper()

    def describe(self) -> dict[str, str]:
        return {"device": self.hardware, "precision": self.precision}


def choose_device(name: str, precision: str) -> Device:
    """`auto` takes CUDA, then MPS, then the CPU; and bf16 where there are instructions for it."""
    present = [f"cuda:{number}" for number in range(torch.cuda.device_count() * torch.cuda.is_available())]
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    chosen = {"auto": present[0], "cuda": "cuda:0"}.get(name.lower(), name.lower())
    if chosen not in present:
        raise InputError(f'There is no device "{name}" here. Use --device with one of: auto, {", ".join(present)}.')
    device = torch.device(chosen)
    return Device(device, _has_bf16(device) if precision == "auto" else precision == "bf16")


def _has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # Emulated bf16 is slower than fp32, so only native instructions count.
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def threads_each(count: int) -> Iterator[None]:
    """Limit torch's own threads while ours keep the cores busy, which is faster on small batches."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
