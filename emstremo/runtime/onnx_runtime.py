"""The exported network in ONNX Runtime, on the CPU."""

from pathlib import Path
from typing import Any

import onnxruntime
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from emstremo.model.inputs import Contexts, Output, Packed
from emstremo.model.network import Network, Reading
from emstremo.runtime.attention import Layout
from emstremo.runtime.base import Runtime
from emstremo.runtime.cache import Cache

PASS_GRAPH, ENCODER_GRAPH = "pass.onnx", "encoder.onnx"

onnxruntime.disable_telemetry_events()


def open_graph(path: Path, optimized_to: Path | None = None) -> Any:
    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.log_severity_level = 4  # failures are raised
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle threads would fight torch's
    options.enable_mem_pattern = False  # it plans for each new shape, and keeps every plan
    options.graph_optimization_level = levels.ORT_ENABLE_EXTENDED if optimized_to else levels.ORT_DISABLE_ALL
    if optimized_to:
        options.optimized_model_filepath = str(optimized_to)
        options.add_session_config_entry(
            "session.optimized_model_external_initializers_file_name", f"{optimized_to.name}.data"
        )
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


class OnnxRuntime(Runtime):
    def __init__(self, network: Network, folder: Path) -> None:
        """`network` needs no backbone weights but its word embeddings."""
        super().__init__(network)
        self._pass = open_graph(folder / PASS_GRAPH)
        self._encoder = open_graph(folder / ENCODER_GRAPH) if network.cache_shape.reads_memory else None
        self._inputs = [each.name for each in self._pass.get_inputs()]
        self._outputs = [each.name for each in self._pass.get_outputs()]

    def read(self, contexts: Contexts) -> Reading:
        if not self._encoder:
            return self.network.read(contexts)
        inputs = {"words": self.network.embed(contexts.tokens).numpy(), "roles": contexts.roles.contiguous().numpy()}
        h, memory = map(torch.from_numpy, self._encoder.run(None, inputs))
        return Reading(h, memory=memory)

    def _run(self, packed: Packed, layouts: list[Layout], cache: Cache, rows: range) -> Output:
        if rows not in cache.bound:
            cache.bound[rows] = self._bound_in_place(cache.tensors(rows))
        binding, inputs = cache.bound[rows], [tensor.numpy() for tensor in tree_leaves((packed, layouts))]
        for name, array in zip(self._inputs, inputs, strict=False):
            binding.bind_cpu_input(name, array)
        widths = self.network.backbone.config.vocab_size, sum(part.shape[1] for part in packed.nodes)
        output = Output(*(torch.empty(len(packed.wanted), width) for width in widths))
        for name, tensor in zip(self._outputs, output, strict=False):
            binding.bind_output(name, *_place_of(tensor))
        self._pass.run_with_iobinding(binding)
        return output

    def _bound_in_place(self, cache: list[Tensor]) -> Any:
        binding, last = self._pass.io_binding(), slice(-len(cache), None)
        for before, after, tensor in zip(self._inputs[last], self._outputs[last], cache, strict=True):
            binding.bind_input(before, *_place_of(tensor))
            binding.bind_output(after, *_place_of(tensor))
        return binding


def _place_of(tensor: Tensor) -> tuple[Any, ...]:
    return "cpu", 0, tensor.numpy().dtype, tensor.shape, tensor.data_ptr()
