"""The network in torch: in half precision on a GPU, or in fp32 as the reference."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from emstremo.model.inputs import Contexts, Output, Packed
from emstremo.model.network import Network, Reading
from emstremo.runtime.attention import Layout, torch_kernel
from emstremo.runtime.base import Pass, Runtime
from emstremo.runtime.cache import SPAN_STEP, Cache

MOST_GRAPHS = 128
CAPTURED_TOKENS = 3


class TorchRuntime(Runtime):
    span_step = SPAN_STEP  # so that passes come in few shapes

    def __init__(self, network: Network, dtype: torch.dtype = torch.float32) -> None:
        super().__init__(network)
        self.dtype, self._pass = dtype, Pass(network, torch_kernel)
        for layer in network.backbone.modules():
            if isinstance(layer, torch.nn.Linear):  # norms and positions keep their precision
                layer.to(dtype)
        self._stream = torch.cuda.Stream(network.device) if network.device.type == "cuda" else None

    def read(self, contexts: Contexts) -> Reading:
        with self.network.precision():
            reading = self.network.read(contexts)
            return Reading(reading.h.float(), memory=self.network.memory(reading))

    def _run(self, packed: Packed, layouts: list[Layout], cache: Cache, rows: range) -> Output:
        inputs = tree_map(lambda tensor: tensor.to(self.network.device), (packed, layouts))
        shapes = (rows, *(tensor.shape for tensor in tree_leaves(inputs)))
        short = len(rows) == 1 and len(packed.wanted) == len(packed.kinds) <= CAPTURED_TOKENS
        with self.network.precision():
            if self._stream is not None and short and (shapes in cache.bound or len(cache.bound) < MOST_GRAPHS):
                outputs = self._replay(shapes, inputs, cache, rows)
            else:
                outputs = self._pass(*inputs, cache.tensors(rows))
        return Output(outputs[0].cpu(), outputs[1].cpu())

    def _replay(self, key: object, inputs: Any, cache: Cache, rows: range) -> tuple[Tensor, ...]:
        """A short pass spends its time launching kernels, and a CUDA graph launches them all at once."""
        with torch.cuda.device(self.network.device):
            if key not in cache.bound:
                fixed, graph = tree_map(torch.clone, inputs), torch.cuda.CUDAGraph()
                torch.cuda.synchronize()
                with torch.cuda.stream(self._stream):  # libraries set themselves up in a first run, not captured
                    self._pass(*fixed, cache.tensors(rows))
                with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                    outputs = self._pass(*fixed, cache.tensors(rows))
                cache.bound[key] = graph, fixed, outputs
            graph, fixed, outputs = cache.bound[key]
            tree_map(Tensor.copy_, fixed, inputs)
            graph.replay()
            return outputs
