"""Finding a timm backbone and its weights, and building it."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
import timm
import torch
from torch.nn.modules.module import register_module_module_registration_hook
from torch.utils.hooks import RemovableHandle

from skinfold.errors import InputError, counted, nearest
from skinfold.files import absolute

RANDOM = "random"

_USUAL_FILE = "model.safetensors"


@dataclass(frozen=True)
class Backbone:
    """`name` is as the user gave it and `tag` is timm's full name. With no `file`, the weights are random."""

    name: str
    tag: str
    file: Path | None
    sha256: str

    @property
    def identity(self) -> tuple[str, str, str]:
        """For cache keys. Between its releases, timm changes the layers that features are taken from."""
        return self.tag, self.sha256, timm.__version__

    @property
    def title(self) -> str:
        return self.name + " (to download)" * (not self.sha256)

    @property
    def licence(self) -> str:
        """Of the published weights, as timm states it."""
        config = timm.get_pretrained_cfg(self.tag)
        return (config and config.license) or "not stated"

    def build(self, size: int, **options: Any) -> torch.nn.Module:
        """The network without its classifier, in evaluation mode."""
        config = timm.get_pretrained_cfg(self.tag)
        options |= {"img_size": size} if config and config.fixed_input_size else {}
        try:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                overlay = {"file": str(self.file), "custom_load": False}
                with _refusing_missing_keys():
                    model = timm.create_model(
                        self.tag, pretrained=bool(self.file), pretrained_cfg_overlay=overlay, num_classes=0, **options
                    )
        except Exception as error:  # timm, torch and safetensors each have their own errors for a wrong file
            source = f"from {self.file}" if self.file else "with random weights"
            raise InputError(
                f"Cannot build {self.name} at {size} px {source}: {' '.join(str(error).split())[:200]}. "
                "Check that the weights are this backbone's, or choose another --backbone."
            ) from error
        return model.eval().requires_grad_(False)

    @contextmanager
    def must_run_at(self, size: int, hardware: str = "CPU") -> Iterator[None]:
        """Around a first try, so that a backbone that cannot work is refused now, not hours in."""
        try:
            yield
        except (RuntimeError, AssertionError, TypeError, AttributeError, ValueError) as error:
            raise InputError(
                f"{self.name} does not run at {size} px on {hardware}: {' '.join(str(error).split())[:200]}. "
                "Choose another --backbone, or --set image_size=N."
            ) from error


@contextmanager
def _refusing_missing_keys() -> Iterator[None]:
    """timm loads a network without its classifier leniently, and would leave any layer that a file lacks random."""

    def check(module: torch.nn.Module, keys: Any) -> None:
        if hasattr(module, "pretrained_cfg") and (
            missing := [key for key in keys.missing_keys if not key.endswith("num_batches_tracked")]
        ):
            others = f', and has others, such as "{keys.unexpected_keys[0]}"' if keys.unexpected_keys else ""
            raise ValueError(f'the file lacks {counted(len(missing), "tensor")}, such as "{missing[0]}"{others}')

    def watch(module: torch.nn.Module, _name: str, _child: object) -> None:
        if threading.current_thread() is builder and module not in hooks:
            hooks[module] = module.register_load_state_dict_post_hook(check)

    builder, hooks = threading.current_thread(), dict[torch.nn.Module, RemovableHandle]()
    try:
        with register_module_module_registration_hook(watch):
            yield
    finally:
        for hook in hooks.values():
            hook.remove()


def find_backbone(name: str, weights: str | None, tag: str | None = None, download: bool = True) -> Backbone:
    """`weights` is a local file, or "random". `tag` serves if the name has none.

    Without `download`, weights that are not here yet give no file.
    """
    asked = f"{name}.{tag}" if tag and "." not in name else name
    if not timm.is_model(name):
        raise InputError(f'timm has no backbone "{name}". {nearest(name, timm.list_models())}')
    try:
        config = timm.get_pretrained_cfg(asked)
    except RuntimeError:
        tags = timm.list_pretrained(name.split(".")[0] + ".*")
        raise InputError(f'timm has no weights "{asked}". {nearest(asked, tags)}') from None
    tag = f"{config.architecture}.{config.tag}" if config and config.tag else name
    if weights == RANDOM:
        return Backbone(name, tag, None, RANDOM)
    if weights is not None:
        file: Path | None = absolute(weights)
    elif config is None or not config.hf_hub_id:
        raise InputError(f"timm publishes no weights for {name}. Give a file with --set weights.{name}=FILE.")
    else:
        file = _from_hub(name, config.hf_hub_id, config.hf_hub_filename or _USUAL_FILE, download)
    if file is None:
        return Backbone(name, tag, None, "")
    if not file.is_file():
        raise InputError(f"weights.{name}: there is no file at {file}.")
    with file.open("rb") as stream:
        return Backbone(name, tag, file, hashlib.file_digest(stream, "sha256").hexdigest())


def _from_hub(name: str, repository: str, file: str, download: bool) -> Path | None:
    file = file.replace("pytorch_model.bin", _USUAL_FILE)  # the safetensors twin, which timm prefers too
    cached = huggingface_hub.try_to_load_from_cache(repository, file)
    if isinstance(cached, str):
        return absolute(cached)
    try:
        return absolute(huggingface_hub.hf_hub_download(repository, file)) if download else None
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise InputError(
            f"The weights of {name} are not on this machine and could not be downloaded ({type(error).__name__}). "
            f"Fetch {file} from https://huggingface.co/{repository} and add --set weights.{name}=FILE."
        ) from error
