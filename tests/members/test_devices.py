"""Devices that are not here, as torch describes them."""

import pytest
import torch

from skinfold import InputError
from skinfold.members.device import Device, choose_device, within_memory
from skinfold.members.finetune.network import Size
from skinfold.members.finetune.slots import Slots, memory_to_train


@pytest.fixture
def gpus(monkeypatch):
    def install(*capabilities, builds=("sm_75", "sm_80", "sm_90", "compute_90")):
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        for name, function in {
            "is_available": lambda: True,
            "device_count": lambda: len(capabilities),
            "get_arch_list": lambda: list(builds),
            "get_device_name": lambda gpu: "Tesla",
            "get_device_capability": lambda gpu: capabilities[getattr(gpu, "index", gpu)],
        }.items():
            monkeypatch.setattr(torch.cuda, name, function)

    return install


@pytest.mark.parametrize("capability", [(6, 0), (7, 0)])
def test_a_gpu_that_torch_has_no_kernels_for_is_passed_over_aloud_or_refused(gpus, capability):
    gpus(capability)
    device = choose_device("auto", "auto")
    assert device.torch.type == "cpu" and "no kernels for the Tesla" in device.notes[0]
    with pytest.raises(InputError, match="no kernels for the Tesla"):
        choose_device("cuda", "auto")
    gpus(capability, (8, 6))
    assert choose_device("auto", "auto") == Device(torch.device("cuda:1"), "bf16")


@pytest.mark.parametrize(("capability", "precision"), [((7, 5), "fp16"), ((8, 9), "bf16"), ((12, 0), "bf16")])
def test_each_gpu_uses_its_tensor_cores(gpus, capability, precision):
    gpus(capability)
    assert choose_device("auto", "auto") == Device(torch.device("cuda:0"), precision)


def test_mps_runs_one_job_whatever_is_asked():
    assert Slots(Device(torch.device("mps"), "fp32"), memory_each=1, jobs=8, asked=4).count == 1


def test_the_memory_of_a_job_on_a_gpu_counts_its_large_batch_for_prediction():
    size = Size(parameters=0, width=1, macs=1, activation_bytes=10, largest_activation_bytes=10, has_drop_path=False)
    assert memory_to_train(size, 2, Device(torch.device("cuda"), "bf16")) > 160 * 10


def test_a_batch_is_halved_until_it_fits():
    def doubled_if_under(most):
        def forward(images):
            if len(images) >= most:
                raise torch.OutOfMemoryError
            return 2 * images

        return forward

    assert within_memory(doubled_if_under(4), torch.arange(21)).tolist() == list(range(0, 42, 2))
    with pytest.raises(InputError, match="ran out of memory on one image"):
        within_memory(doubled_if_under(1), torch.arange(21))
