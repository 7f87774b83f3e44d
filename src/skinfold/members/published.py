"""A model on the Hugging Face hub or in a folder: which library builds it, and how. Its own code is never run."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import constants, errors

from skinfold.errors import InputError
from skinfold.files import absolute

TIMM, OPEN_CLIP, TRANSFORMERS = "timm", "open_clip", "transformers"

_CONFIG, _CLIP_CONFIG = "config.json", "open_clip_config.json"
_WEIGHTS = {OPEN_CLIP: ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")}
_USUAL_WEIGHTS = "model.safetensors", "pytorch_model.bin"
_CLIP_COLOURS = {"mean": [0.48145466, 0.4578275, 0.40821073], "std": [0.26862954, 0.26130258, 0.27577711]}
_BARE = "For a bare checkpoint, name its timm architecture too, as in --backbone vit_base_patch16_224=FILE."


@dataclass(frozen=True)
class Published:
    """`config` is JSON, in its library's own terms. `mean` and `std` are of pixels from 0 to 1."""

    library: str
    config: str
    size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    licence: str
    revision: str


@dataclass(frozen=True)
class Repository:
    """`name` on the hub, unless there is a `folder`."""

    name: str
    folder: Path | None

    @classmethod
    def of(cls, name: str, weights: str | None) -> "Repository | None":
        """None for a model in timm's own list. There, OpenAI's CLIP has another activation than it was trained with."""
        if weights and (folder := absolute(weights)).is_dir():
            return cls(name, folder)
        return cls(name, None) if "/" in name and (not name.startswith("timm/") or "clip" in name.lower()) else None

    def describe(self) -> Published:
        config = None if self.folder else self._cached(_CONFIG)
        is_settled = config and "model_type" in _json(config) and not self._cached(_CLIP_CONFIG)
        if file := None if is_settled else self._optional(_CLIP_CONFIG):
            library, own = OPEN_CLIP, _json(file)
            colours, own = _CLIP_COLOURS | own.get("preprocess_cfg", {}), own.get("model_cfg", {})
            size = own.get("vision_cfg", {}).get("image_size", 224)
        elif "model_type" in (own := _json(file := self._required([_CONFIG], f"It has no {_CONFIG}. {_BARE}"))):
            names = ["preprocessor_config.json", "processor_config.json"]
            found = _json(self._required(names, f"It has no {names[0]}, so it is not a model of images."))
            library, found = TRANSFORMERS, found.get("image_processor", found)
            colours = {"mean": found.get("image_mean", 0), "std": found.get("image_std", 1)}
            colours = colours if found.get("do_normalize", True) else {"mean": 0, "std": 1}
            size = found.get("crop_size") if found.get("do_center_crop", True) else None
            size = size or found.get("size", 224)
        elif "architecture" in own:
            library, colours = TIMM, own.get("pretrained_cfg", own)
            size = colours["input_size"][-1]
        else:
            raise InputError(f"{self.name} is not a model of timm, OpenCLIP or transformers. {_BARE}")
        side = min(size.values()) if isinstance(size, dict) else min(size) if isinstance(size, list) else size
        mean, std = (tuple(each) if isinstance(each := colours[key], list) else (each,) * 3 for key in ("mean", "std"))
        card = self._optional("README.md")
        licence = re.search(r"(?m)^license: *['\"]?([\w.+-]+)", card.read_text("utf-8", "replace")) if card else None
        revision = "" if self.folder else file.parent.name
        return Published(library, json.dumps(own), side, mean, std, licence[1] if licence else "not stated", revision)

    def weights(self, library: str, download: bool) -> Path | None:
        names = _WEIGHTS.get(library, _USUAL_WEIGHTS)
        found = next(filter(None, map(self._cached, names)), None)
        if found or not (download or self.folder):
            return found
        return self._required(names, f"It has no {names[0]}. Weights in several files cannot be used.")

    def _cached(self, file: str) -> Path | None:
        if self.folder:
            return self.folder / file if (self.folder / file).is_file() else None
        with suppress(errors.HFValidationError):
            if isinstance(found := huggingface_hub.try_to_load_from_cache(self.name, file), str):
                return absolute(found)
        return None

    def _fetch(self, file: str) -> Path:
        if found := self._cached(file):
            return found
        if self.folder:
            raise errors.EntryNotFoundError(file)
        return downloaded(self.name, file)

    def _optional(self, file: str) -> Path | None:
        with suppress(Exception):  # the hub's client lets its HTTP library's errors through
            return self._fetch(file)
        return None

    def _required(self, names: "list[str] | tuple[str, ...]", if_absent: str) -> Path:
        """The first that there is."""
        failures = []
        for file in sorted(names, key=lambda each: not self._cached(each)):
            try:
                return self._fetch(file)
            except Exception as error:
                failures.append(error)
        raise InputError(f"Cannot use the backbone {self.name}. {self._cause(failures[0], if_absent)}") from failures[0]

    def _cause(self, error: BaseException, if_absent: str) -> str:
        page, answer = f"https://huggingface.co/{self.name}", getattr(error.__cause__ or error, "response", None)
        copy = f"Or download its files from {page} elsewhere, and give that folder as --backbone."
        if isinstance(error, errors.GatedRepoError):
            return f"It is gated. Accept its terms at {page}, and then sign in with `hf auth login`."
        if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
            return (
                "There is no folder of that name, and the hub has no such public model. Check the spelling; if it is "
                "private, sign in with `hf auth login`."
            )
        if not isinstance(error, errors.LocalEntryNotFoundError) and isinstance(error, errors.EntryNotFoundError):
            return if_absent
        if answer is not None:
            return f"The hub, or a proxy before it, refused it (HTTP {answer.status_code}). Check the spelling. {copy}"
        detail = " ".join(str(error.__cause__ or error).split())[:100] or type(error).__name__
        return f"It is not on this machine, and could not be downloaded ({detail}). Check the network. {copy}"


def own_size(backbones: list[str], weights: dict[str, str]) -> int | None:
    """The largest that any published backbone asks for."""
    found = filter(None, (Repository.of(name, weights.get(name)) for name in backbones))
    return max((each.describe().size for each in found), default=None)


def _json(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError):
        raise InputError(f"{file} is not valid JSON. Download it again.") from None


def downloaded(repository: str, file: str) -> Path:
    # People set this huge to mean "never", but the client cannot open a connection with a timeout over 24 days.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 24 * 3600)
    return absolute(huggingface_hub.hf_hub_download(repository, file))
