"""Finding a backbone and its weights, and building it."""

import argparse
import hashlib
import json
import pickle
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
import safetensors.torch
import timm
import torch
from torch.nn.modules.module import register_module_module_registration_hook
from torch.utils.hooks import RemovableHandle

from skinfold.errors import InputError, counted, nearest, quoted
from skinfold.files import absolute, digest
from skinfold.members.published import TIMM, Published, Repository, downloaded
from skinfold.members.towers import Tensors, build_tower, library
from skinfold.results.provenance import Weights

RANDOM = "random"

_USUAL_FILE = "model.safetensors"
_WRAPPERS = "state_dict_ema", "model_ema", "state_dict", "model_state_dict", "model", "teacher"


@dataclass(frozen=True)
class Backbone:
    """`name` is as the user gave it and `tag` is its full name. With no `file`, the weights are random.

    One that is not in timm's own list is `published` on the hub or in a folder.
    """

    name: str
    tag: str
    file: Path | None
    sha256: str
    published: Published | None = None

    @property
    def identity(self) -> tuple[str, str, str]:
        """For cache keys. Between its releases, timm changes the layers that features are taken from."""
        if not (own := self.published):
            return self.tag, self.sha256, timm.__version__
        return digest(own.config, own.mean, own.std), self.sha256, f"{timm.__version__} {self.library}"

    @property
    def library(self) -> str:
        name = self.published.library if self.published else TIMM
        return f"{name} {library(name, self.name).__version__}"

    @property
    def record(self) -> Weights:
        found = Weights(timm=self.tag, sha256=self.sha256)
        return found | {"library": self.library, "revision": self.published.revision} if self.published else found

    @property
    def title(self) -> str:
        return self.name + " (to download)" * (not self.sha256)

    @property
    def licence(self) -> str:
        """Of the published weights, as timm or their own model card states it."""
        if self.published:
            return self.published.licence
        config = timm.get_pretrained_cfg(self.tag)
        return (config and config.license) or "not stated"

    def build(self, size: int, **options: Any) -> torch.nn.Module:
        """The network without its classifier, in evaluation mode."""
        try:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                tensors = _tensors(self.file) if self.file else None
                if self.published and self.published.library != TIMM:
                    model: torch.nn.Module = build_tower(self.name, self.published, size, tensors)
                else:
                    model = self._by_timm(size, tensors, options)
        except Exception as error:  # timm, torch and safetensors each have their own errors for a wrong file
            source = f"from {self.file}" if self.file else "with random weights"
            raise InputError(
                f"Cannot build {self.name} at {size} px {source}: {' '.join(str(error).split())[:200]}. "
                "Check that the weights are this backbone's, or choose another --backbone."
            ) from error
        return model.eval().requires_grad_(False)

    def _by_timm(self, size: int, tensors: Tensors | None, options: dict[str, Any]) -> torch.nn.Module:
        own = json.loads(self.published.config) if self.published else {}
        name, overlay = own.get("architecture", self.tag), dict[str, Any](custom_load=False)
        config = timm.get_pretrained_cfg(name)
        options = own.get("model_args", {}) | options | {"num_classes": 0}
        options |= {"img_size": size} if config and config.fixed_input_size else {}
        overlay |= {"mean": self.published.mean, "std": self.published.std} if self.published else {}
        if tensors is None:
            return timm.create_model(name, pretrained_cfg_overlay=overlay, **options)
        with torch.device("meta"):
            wanted = timm.create_model(name, **options).state_dict().keys()
        overlay["state_dict"] = _unwrapped(tensors, set(wanted))
        with _refusing_missing_keys():
            return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, **options)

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


def _tensors(file: Path) -> Tensors:
    """A checkpoint may keep them under a key, beside an optimiser's state. No other object is ever unpickled."""
    if file.suffix == ".safetensors":
        return safetensors.torch.load_file(file)
    try:
        with torch.serialization.safe_globals([argparse.Namespace]):
            saved = torch.load(file, "cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise ValueError(
            "it is no checkpoint, or holds Python objects besides tensors, and loading those could run any code"
        ) from None
    return next((saved[key] for key in _WRAPPERS if isinstance(saved.get(key), dict)), saved)


def _unwrapped(tensors: Tensors, wanted: set[str]) -> Tensors:
    """Training code often holds the network as a part of something else, such as `module.backbone.`."""
    parts = (key.split(".") for key in tensors)
    found = Counter(
        ".".join(each[:n]) for each in parts for n in range(min(4, len(each))) if ".".join(each[n:]) in wanted
    )
    best = [prefix for prefix, count in found.items() if count == max(found.values())]
    if not best or "" in best or 2 * found[best[0]] < len(wanted):
        return tensors  # timm may know their names
    if len(best) > 1:
        raise ValueError(f"it holds several such networks ({quoted(best)}); save just one")
    return {key.removeprefix(f"{best[0]}."): each for key, each in tensors.items() if key.startswith(f"{best[0]}.")}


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


def find_backbone(
    name: str, weights: str | None, tag: str | None = None, download: bool = True, untrained: bool = False
) -> Backbone:
    """`weights` is a local file or folder, or "random". `tag` serves if the name has none.

    Without `download`, weights that are not here yet give no file. `untrained` needs only the architecture.
    """
    if repository := Repository.of(name, weights):
        published = repository.describe()
        library(published.library, name)
        if untrained or weights == RANDOM:
            return Backbone(name, name, None, RANDOM, published)
        own = (
            absolute(weights) if weights and not repository.folder else repository.weights(published.library, download)
        )
        return Backbone(name, name, own, _hashed(name, own), published)
    listed, weights = name.removeprefix("timm/"), RANDOM if untrained else weights
    asked = f"{listed}.{tag}" if tag and "." not in name else listed
    if not timm.is_model(listed):
        raise InputError(
            f'timm has no backbone "{listed}". {nearest(listed, timm.list_models())} A model on the hub is named with '
            "its owner, as in facebook/dinov2-small."
        )
    try:
        config = timm.get_pretrained_cfg(asked)
    except RuntimeError:
        tags = timm.list_pretrained(listed.split(".")[0] + ".*")
        raise InputError(f'timm has no weights "{asked}". {nearest(asked, tags)}') from None
    tag = f"{config.architecture}.{config.tag}" if config and config.tag else listed
    if weights == RANDOM:
        return Backbone(name, tag, None, RANDOM)
    if weights is not None:
        file: Path | None = absolute(weights)
    elif config is None or not config.hf_hub_id:
        raise InputError(f"timm publishes no weights for {name}. Give a file with --set weights.{name}=FILE.")
    else:
        file = _from_hub(name, config.hf_hub_id, config.hf_hub_filename or _USUAL_FILE, download)
    return Backbone(name, tag, file, _hashed(name, file))


def _hashed(name: str, file: Path | None) -> str:
    if file is None:
        return ""
    if not file.is_file():
        raise InputError(f"weights.{name}: there is no file at {file}.")
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _from_hub(name: str, repository: str, file: str, download: bool) -> Path | None:
    file = file.replace("pytorch_model.bin", _USUAL_FILE)  # the safetensors twin, which timm prefers too
    cached = huggingface_hub.try_to_load_from_cache(repository, file)
    if isinstance(cached, str):
        return absolute(cached)
    try:
        return downloaded(repository, file) if download else None
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise InputError(
            f"The weights of {name} are not on this machine and could not be downloaded ({type(error).__name__}). "
            f"Fetch {file} from https://huggingface.co/{repository} and add --set weights.{name}=FILE."
        ) from error
