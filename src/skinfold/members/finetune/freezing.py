"""Finding a backbone's early stages by what its middle depends on, so that no architecture needs its own rule."""

from dataclasses import dataclass
from typing import Any

import torch

from skinfold.errors import InputError


@dataclass(frozen=True)
class Early:
    """Names of the parameters to freeze, and of the layers to keep in evaluation mode."""

    parameters: frozenset[str] = frozenset()
    layers: frozenset[str] = frozenset()


def early_part(network: Any, name: str, share: float, image_size: int) -> Early:
    """All that comes before the end of the first `share` of timm's stages. `network` is a copy, and is run once."""
    stages = [stage["module"] for stage in getattr(network, "feature_info", [])]
    count = int(len(stages) * share + 0.5)
    if stages and not count:
        return Early()
    last = stages[count - 1] if stages else None
    finished: list[str] = []
    ends: list[tuple[int, torch.Tensor]] = []

    def note(layer: str, output: Any) -> None:
        finished.append(layer)
        # A stage may be a plain list that is never called, so any layer within it may be the last to finish.
        if f"{layer}.".startswith(f"{last}.") and isinstance(output, torch.Tensor):
            ends[:] = [(len(finished), output)]

    layers = dict(network.train().requires_grad_().named_modules())
    for layer, module in layers.items():
        module.register_forward_hook(lambda _module, _input, output, layer=layer: note(layer, output))
    network(torch.zeros(2, 3, image_size, image_size))
    if not ends:
        raise InputError(f"timm does not say where the stages of {name} end. Use --set members.{name}.freeze=0.")

    ((position, output),) = ends
    reached, waiting = set(), [output.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in reached:
            reached.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    used = {id(getattr(node, "variable", None)) for node in reached}
    # Attention blocks that cache their biases in evaluation mode are left alone: they train no differently.
    modal = {layer for layer in finished[:position] if not hasattr(layers[layer], "attention_bias_cache")}
    return Early(frozenset(name for name, each in network.named_parameters() if id(each) in used), frozenset(modal))
