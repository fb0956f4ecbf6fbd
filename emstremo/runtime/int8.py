"""A linear layer in integers, for export to ONNX Runtime."""

from functools import cache
from math import gcd

import torch
from torch import Tensor, nn
from transformers.models.llama.modeling_llama import LlamaRMSNorm

WEIGHT_STEPS = 63  # AVX2 adds pairs of products in 16 bits, which larger weights would overflow
INPUT_STEPS = 127
ROTATED_TOGETHER = 64


def hadamard(size: int) -> Tensor:
    """An orthogonal matrix whose entries all have one size."""
    pair = torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5
    return torch.kron(pair, hadamard(size // 2)) if size > 1 else torch.ones(1, 1)


class Rotation(nn.Module):
    """A few huge channels would take up the whole range, so inputs and weights are both rotated to spread them."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.matrix = nn.Buffer(hadamard(size))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The rotated rows, (1, rows, width), each scaled to a peak of 1; and the peaks."""
        rows = (x.reshape(-1, len(self.matrix)) @ self.matrix).reshape(1, -1, x.shape[-1])
        peaks = rows.abs().amax(-1, keepdim=True)
        return rows / peaks, peaks


class Int8Linear(nn.Module):
    """Each token has its own scale, and so the same result in any batch."""

    def __init__(self, linear: nn.Linear, rotation: Rotation) -> None:
        super().__init__()
        self.rotation, self.bias = rotation, linear.bias
        weight, peaks = rotation(linear.weight.detach())
        self.steps = nn.Buffer((weight[0].nan_to_num() * WEIGHT_STEPS).round().to(torch.int8).T.contiguous())
        self.scales = nn.Buffer(peaks.flatten() / WEIGHT_STEPS)

    def forward(self, x: Tensor) -> Tensor:
        step, zero = torch.tensor(1 / INPUT_STEPS), torch.tensor(128, dtype=torch.uint8)
        if not hasattr(x, "rounded"):  # layers that share an input share this work
            rows, peaks = self.rotation(x)
            whole = torch.onnx.ops.symbolic("QuantizeLinear", [rows, step, zero], dtype=zero.dtype, shape=rows.shape)
            x.rounded = whole, peaks  # type: ignore[attr-defined]
        whole, peaks = x.rounded  # type: ignore[attr-defined]
        y = peaks * torch.onnx.ops.symbolic(
            "com.microsoft::MatMulIntegerToFloat",
            [whole, self.steps, step, self.scales, zero],
            dtype=x.dtype,
            shape=[*whole.shape[:2], len(self.scales)],
            version=1,
        )
        y = y if self.bias is None else y + self.bias
        return y if x.dim() == 3 and x.shape[0] == 1 else y.reshape(-1, *x.shape[1:-1], len(self.scales))


def quantize(module: nn.Module) -> None:
    """Replaces every linear layer, after which `module` can only be exported."""
    rotation = cache(Rotation)
    for name, layer in list(module.named_modules()):
        if isinstance(layer, nn.Linear):
            module.set_submodule(name, Int8Linear(layer, rotation(gcd(layer.in_features, ROTATED_TOGETHER))))
        elif isinstance(layer, LlamaRMSNorm):  # torch's own exports as one operation, and this as seven
            module.set_submodule(name, norm := nn.RMSNorm(len(layer.weight), layer.variance_epsilon))
            norm.weight = layer.weight
