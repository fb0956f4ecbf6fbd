"""Traces a network's own code, and its backbone's, into graphs for ONNX Runtime."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim
from torch.utils._pytree import tree_map

from emstremo.model.inputs import Kind, Nodes
from emstremo.model.network import Network
from emstremo.model.seq2seq import Seq2SeqNetwork
from emstremo.runtime.attention import Layout, onnx_kernel
from emstremo.runtime.base import Pass, Stretch
from emstremo.runtime.cache import SHORTEST_ROW
from emstremo.runtime.int8 import quantize
from emstremo.runtime.onnx_runtime import ENCODER_GRAPH, PASS_GRAPH, open_graph
from emstremo.runtime.torch_runtime import TorchRuntime


class _Encoder(nn.Module):
    def __init__(self, network: Seq2SeqNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, words: Tensor, roles: Tensor) -> tuple[Tensor, Tensor | None]:
        reading = self.network.read_words(words, roles)
        return reading.h, self.network.memory(reading)


def export(network: Network, nodes: Nodes, folder: Path) -> None:
    """`nodes` are any one context's. The network cannot be run afterwards."""
    runtime, words = TorchRuntime(network), torch.zeros(7, network.width)
    cache = runtime.new_cache(SHORTEST_ROW)
    packed, layouts, rows = runtime.pack(cache, [Stretch(row, 5, words, [Kind.REPLY] * 7, nodes, 2) for row in (0, 2)])
    quantize(network)

    free: Any = Dim.DYNAMIC
    first, second = {0: free}, {0: free, 1: free}
    layout = Layout(second, second, first, first, first, {0: free, 2: free, 3: free})  # type: ignore[arg-type]
    stores = [tensor.clone() for tensor in cache.tensors(rows)]
    shapes = tree_map(lambda _: first, packed), [layout] * len(layouts), [{0: free, 2: free}] * len(stores)
    _save(Pass(network, onnx_kernel), (packed, layouts, stores), shapes, folder / PASS_GRAPH)
    if isinstance(network, Seq2SeqNetwork):
        inputs = words[None], torch.zeros(1, len(words), dtype=torch.long)
        _save(_Encoder(network), inputs, ({1: free}, {1: free}), folder / ENCODER_GRAPH)


def _save(module: nn.Module, inputs: tuple[Any, ...], shapes: tuple[Any, ...], path: Path) -> None:
    program = torch.export.export(module.eval(), inputs, dynamic_shapes=shapes)
    with TemporaryDirectory(dir=path.parent) as staging:
        plain = Path(staging, path.name)
        torch.onnx.export(program, f=plain, opset_version=23, optimize=False, verbose=False)
        open_graph(plain, optimized_to=path)
