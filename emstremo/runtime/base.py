"""What every runtime does alike: it packs the new tokens of several sequences into one pass of the network."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn

from emstremo.model.inputs import Contexts, Nodes, Output, Packed
from emstremo.model.network import Network, Reading
from emstremo.runtime.attention import Kernel, Layout, attend, lay_out
from emstremo.runtime.cache import Cache


@dataclass
class Stretch:
    """Tokens that continue one row of the cache."""

    row: int
    start: int
    words: Tensor  # (S, width)
    kinds: Sequence[int]
    nodes: Nodes
    wanted: int  # outputs, for so many of the last tokens


class Pass(nn.Module):
    """One pass as a function of plain tensors, so that it can be exported or captured."""

    def __init__(self, network: Network, kernel: Kernel) -> None:
        super().__init__()
        self.network, self.kernel = network, kernel

    def forward(self, packed: Packed, layouts: list[Layout], cache: list[Tensor]) -> tuple[Tensor, ...]:
        after = list(cache)

        def attention(layer: Any, query: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
            crosses = not layer.is_causal
            at = 2 * (layer.layer_idx + crosses * self.network.cache_shape.layers)
            new = None if crosses else (keys, values)
            found, after[at : at + 2] = attend(query, new, cache[at : at + 2], layouts[crosses], scale, self.kernel)
            return found

        return *self.network.step(packed, attention), *after


class Runtime(ABC):
    """`run` is for one thread at a time; `read` for any."""

    dtype = torch.float32
    span_step = 1

    def __init__(self, network: Network) -> None:
        self.network = network

    @abstractmethod
    def read(self, contexts: Contexts) -> Reading:
        """For a single context."""

    @abstractmethod
    def _run(self, packed: Packed, layouts: list[Layout], cache: Cache, rows: range) -> Output: ...

    def new_cache(self, length: int) -> Cache:
        return Cache(self.network.cache_shape, length, self.dtype, self.network.device)

    def run(self, cache: Cache, stretches: Sequence[Stretch]) -> list[list[Output]]:
        """For each stretch, in the order of their rows, the outputs that it wants."""
        packed, layouts, rows = self.pack(cache, stretches)
        outputs = map(Output, *self._run(packed, layouts, cache, rows))
        for stretch in stretches:
            cache.filled[stretch.row] = stretch.start + len(stretch.kinds)
        return [list(islice(outputs, stretch.wanted)) for stretch in stretches]

    def pack(self, cache: Cache, stretches: Sequence[Stretch]) -> tuple[Packed, list[Layout], range]:
        shape, rows = self.network.cache_shape, range(stretches[0].row, stretches[-1].row + 1)
        starts, sizes = [cache.filled[row] for row in rows], [0] * len(rows)
        owners: list[int] = []
        wanted: list[int] = []
        for number, stretch in enumerate(stretches):
            starts[stretch.row - rows.start], sizes[stretch.row - rows.start] = stretch.start, len(stretch.kinds)
            owners += [number] * len(stretch.kinds)
            wanted += range(len(owners) - stretch.wanted, len(owners))
        packed = Packed(
            words=torch.cat([stretch.words for stretch in stretches]),
            kinds=torch.tensor([kind for stretch in stretches for kind in stretch.kinds]),
            positions=torch.tensor([each.start + at for each in stretches for at in range(len(each.kinds))]),
            owners=torch.tensor(owners),
            wanted=torch.tensor(wanted or [0]),
            nodes=Nodes(*(_joined(part) for part in zip(*(stretch.nodes for stretch in stretches), strict=True))),
        )
        layouts = [lay_out(starts, sizes, shape.groups, True, self.span_step)]
        if shape.reads_memory:
            layouts.append(lay_out([cache.remembered[row] for row in rows], sizes, 1, False, self.span_step))
        return packed, layouts, rows


def _joined(parts: tuple[Tensor, ...]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)
