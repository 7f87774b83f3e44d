"""ONNX graphs of a member, each checked against torch. A network gives features, and its head gives the rest."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from skinfold.images.decoys import decoys
from skinfold.members.base import NotExported
from skinfold.members.ood import OodScorer
from skinfold.model.graphs import open_graph

OPSET = 18
_TOLERANCE = 1e-3  # of the largest output
_SAME_FEATURES = 0.01  # of their length


class _Function(torch.nn.Module):
    def __init__(self, function: Callable[[torch.Tensor], Any], owner: torch.nn.Module | None = None) -> None:
        super().__init__()
        self.function, self.owner = function, owner  # the owner's weights become the graph's

    def forward(self, given: torch.Tensor) -> Any:
        return self.function(given)


def network_graph(network: Any, size: int) -> bytes:
    """Of a spare `Embedder` or `Classifier` on the CPU: one image, from 0 to 255, to its features."""
    network = network.to(memory_format=torch.contiguous_format).requires_grad_(False)
    return _graph(_Function(network.features, network), _images(size), "image", ["features"])


def head_graph(logits_from: Callable[[torch.Tensor], torch.Tensor], scorer: OodScorer) -> bytes:
    examples = scorer.mean + torch.tensor([[-0.5], [1.0]]) / scorer.scale
    both = _Function(lambda features: (logits_from(features), scorer(features)))
    return _graph(both, examples, "features", ["logits", "novelty"])


def views_graph(views_of: Callable[[torch.Tensor, int], list[torch.Tensor]], count: int, size: int) -> bytes | None:
    views = _Function(lambda image: torch.cat(views_of(image, count)))
    return _graph(views, _images(size), "image", ["views"]) if count > 1 else None


def gives_saved_features(build: Callable[[], Any], size: int, scorer: OodScorer, graph: bytes | None) -> bool:
    """Whether a network, as today's timm builds it, gives the features of its saved `graph`, or at least as many."""
    image = _images(size)[:1]
    try:
        with torch.no_grad():
            features = build().eval().features(image).numpy()
    except (KeyError, RuntimeError):  # its layers have other names or shapes
        return False
    if features.shape[1] != len(scorer.mean):
        return False
    saved = open_graph(graph).run(None, {"image": image.numpy()})[0] if graph else features
    return bool(np.linalg.norm(features - saved) <= _SAME_FEATURES * np.linalg.norm(saved))


def _images(size: int) -> torch.Tensor:
    return torch.tensor(decoys(size)[:2]).permute(0, 3, 1, 2).float().contiguous()


def _graph(module: torch.nn.Module, examples: torch.Tensor, given: str, outputs: list[str]) -> bytes:
    """Traced on one example and checked on the other. The tracer is several times as fast as torch.export."""
    names: dict[str, Any] = {"input_names": [given], "output_names": outputs, "opset_version": OPSET}
    for exporter in (_by_tracing, _by_torch_export):
        try:
            with torch.no_grad(), warnings.catch_warnings(action="ignore"):
                graph = exporter(module.eval(), examples[:1], names)
                _check(open_graph(graph).run(None, {given: examples[1:].numpy()}), module, examples[1:])
            return graph
        except Exception as error:  # the exporters, protobuf and ONNX Runtime share no base class
            cause = str(error).strip().partition("\n")[0][:200].rstrip(".") or type(error).__name__
    raise NotExported(cause)


def _check(found: list[np.ndarray], module: torch.nn.Module, example: torch.Tensor) -> None:
    """A very deep network with random weights, as a dry run tries, magnifies rounding. It is allowed that much."""

    def by_torch(given: torch.Tensor) -> list[np.ndarray]:
        output = module(given)
        return [each.numpy() for each in (output if isinstance(output, tuple) else [output])]

    for number, (ours, theirs) in enumerate(zip(found, by_torch(example), strict=True)):
        gap = np.abs(ours - theirs).max()
        if gap <= _TOLERANCE * max(1, np.abs(theirs).max()):
            continue
        if not gap <= 10 * np.abs(by_torch(example * (1 + 1e-6))[number] - theirs).max():
            raise NotExported("its graph gives other numbers than the network")


def _by_tracing(module: torch.nn.Module, example: torch.Tensor, names: dict[str, Any]) -> bytes:
    file: Any = io.BytesIO()
    torch.onnx.export(module, (example,), file, dynamo=False, **names)
    return file.getvalue()


def _by_torch_export(module: torch.nn.Module, example: torch.Tensor, names: dict[str, Any]) -> bytes:
    program = torch.onnx.export(module, (example,), dynamo=True, verbose=False, **names)
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    return program.model_proto.SerializeToString()
