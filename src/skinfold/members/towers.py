"""The image networks of OpenCLIP and transformers, behind the few things that skinfold asks of a network."""

import inspect
import json
import math
from importlib import import_module
from typing import Any

import torch
from timm.layers import resample_abs_pos_embed

from skinfold.errors import InputError, counted
from skinfold.members.published import OPEN_CLIP, Published

Tensors = dict[str, torch.Tensor]
Stage = tuple[torch.Tensor, torch.Tensor | None]  # a map of images x channels x height x width, and any class token

DEPTHS = (0.25, 0.5, 0.83, 1.0)  # at which a stack of like blocks is tapped
MOST_STAGES = 6  # a network with more has such a stack

_NO_TEXT = {"context_length": 2, "vocab_size": 2, "width": 2, "heads": 1, "layers": 1}


class Tower(torch.nn.Module):
    def __init__(self, inner: Any, published: Published) -> None:
        super().__init__()
        self.inner, self.pretrained_cfg = inner, {"mean": published.mean, "std": published.std}

    def stages(self, images: torch.Tensor) -> tuple[torch.Tensor | None, list[Stage]]:
        """Its own embedding, where that is more than the last stage has; and what it holds at several depths."""
        raise NotImplementedError

    def output(self, embedding: torch.Tensor | None, stages: list[Stage]) -> torch.Tensor:
        last, token = stages[-1]
        return embedding if embedding is not None else last.mean(dim=(2, 3)) if token is None else token

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.output(*self.stages(images))


class ClipTower(Tower):
    def stages(self, images: torch.Tensor) -> tuple[torch.Tensor | None, list[Stage]]:
        tower = self.inner
        if trunk := getattr(tower, "trunk", None):  # a timm network
            blocks, has_token = len(trunk.feature_info), bool(getattr(trunk, "num_prefix_tokens", 0))
        else:
            has_token = hasattr(tower, "transformer")
            blocks = len(tower.transformer.resblocks) if has_token else 5
        options = {"normalize_intermediates": blocks > MOST_STAGES, "output_extra_tokens": has_token}
        found = tower.forward_intermediates(images, tapped(blocks), **options)
        maps, tokens = found["image_intermediates"], found.get("image_intermediates_prefix")
        return found["image_features"], [(each, tokens[n][:, 0] if tokens else None) for n, each in enumerate(maps)]


class TransformersTower(Tower):
    def stages(self, images: torch.Tensor) -> tuple[torch.Tensor | None, list[Stage]]:
        stretches = "interpolate_pos_encoding" in inspect.signature(self.inner.forward).parameters
        is_other = getattr(self.inner.config, "image_size", None) != int(images.shape[2])
        options = {"interpolate_pos_encoding": True} if stretches and is_other else {}
        states = self.inner(pixel_values=images, output_hidden_states=True, **options).hidden_states[1:]
        norm = getattr(self.inner, "layernorm", getattr(self.inner, "post_layernorm", None))
        is_stack, stages = len({int(each.shape[-1]) for each in states}) == 1, list[Stage]()
        for state in (states[number] for number in tapped(len(states))):
            if state.ndim == 4:
                stages.append((state, None))
                continue
            state = norm(state) if norm and is_stack else state
            side = math.isqrt(tokens := int(state.shape[1]))
            grid = state[:, tokens - side**2 :].unflatten(1, (side, side)).permute(0, 3, 1, 2)
            stages.append((grid, state[:, 0] if tokens > side**2 else None))
        return None, stages


def tapped(blocks: int) -> list[int]:
    return [round(depth * blocks) - 1 for depth in DEPTHS] if blocks > MOST_STAGES else list(range(blocks))


def library(name: str, backbone: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError:
        extra = name.replace("_", "-")
        raise InputError(
            f'{backbone} needs the library {name}. Install it with: pip install "skinfold[{extra}]"'
        ) from None


def build_tower(name: str, published: Published, size: int, tensors: Tensors | None) -> Tower:
    """With no `tensors`, its weights are random."""
    maker, config = library(published.library, name), json.loads(published.config)
    if published.library == OPEN_CLIP:
        return ClipTower(_clip(maker, config, size, tensors), published)
    return TransformersTower(_transformer(maker, config, size, tensors), published)


def _clip(open_clip: Any, config: dict[str, Any], size: int, tensors: Tensors | None) -> torch.nn.Module:
    """The text tower is never built, so nothing that it names is fetched."""
    vision = config["vision_cfg"] | {"image_size": size, "patch_dropout": 0, "timm_model_pretrained": False}
    model = open_clip.CLIP(config["embed_dim"], vision, _NO_TEXT, config.get("quick_gelu", False))
    if tensors is not None:
        open_clip.model.resize_pos_embed(tensors, model)
        own = {key.removeprefix("visual."): each for key, each in tensors.items() if key.startswith("visual.")}
        if (table := own.get("trunk.pos_embed")) is not None:
            trunk = model.visual.trunk
            prefix = trunk.pos_embed.shape[1] - math.prod(trunk.patch_embed.grid_size)
            own["trunk.pos_embed"] = resample_abs_pos_embed(
                table, trunk.patch_embed.grid_size, num_prefix_tokens=prefix
            )
        _require_all(model.visual.load_state_dict(own, strict=False).missing_keys)
    return model.visual


def _transformer(transformers: Any, config: dict[str, Any], size: int, tensors: Tensors | None) -> torch.nn.Module:
    if config["model_type"] not in transformers.CONFIG_MAPPING:
        raise ValueError(f'transformers does not know "{config["model_type"]}", and a model\'s own code is never run')
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    settings = transformers.AutoConfig.for_model(**{key: each for key, each in config.items() if key != "auto_map"})
    maker = transformers.MODEL_MAPPING[type(settings)]
    if tensors is None:
        model = maker(settings)
    else:
        options = {"config": settings, "state_dict": tensors, "dtype": torch.float32, "output_loading_info": True}
        model, report = maker.from_pretrained(None, **options)
        _require_all([key for key in report["missing_keys"] if not key.startswith(("pooler.", "text_"))])
    model = getattr(model, "vision_model", model)
    if config["model_type"].startswith("dinov2"):  # as timm and DINOv2's own code do; and once, not for each image
        grid, table = [size // settings.patch_size] * 2, model.embeddings.position_embeddings
        model.embeddings.position_embeddings = torch.nn.Parameter(resample_abs_pos_embed(table.detach(), grid))
    return model


def _require_all(missing: list[str]) -> None:
    if missing := sorted(key for key in missing if not key.endswith("num_batches_tracked")):
        raise ValueError(f'the file lacks {counted(len(missing), "tensor")}, such as "{missing[0]}"')
