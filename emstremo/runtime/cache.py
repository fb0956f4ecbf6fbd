"""The keys and values of several sequences, a row each, within a fixed budget of memory."""

import mmap
from math import prod
from typing import Any

import torch
from torch import Tensor

from emstremo.model.inputs import CacheShape

MOST_ROWS = 8
SHORTEST_ROW = 768  # tokens. Rows that are twice as long are half as many, which bounds the memory.
MOST_NEW_TOKENS = 64  # of one row in one pass
SPAN_STEP = 256


def row_length(tokens: int) -> int:
    return SHORTEST_ROW << ((tokens - 1) // SHORTEST_ROW).bit_length()


class Cache:
    def __init__(self, shape: CacheShape, length: int, dtype: torch.dtype, device: torch.device) -> None:
        self.length, self.rows = length, max(1, MOST_ROWS * SHORTEST_ROW // length)
        slots = -(-(length + (shape.groups + 1) * MOST_NEW_TOKENS) // SPAN_STEP) * SPAN_STEP  # see Layout.tokens
        size = (1 + shape.reads_memory, shape.layers, 2, self.rows, shape.key_heads, slots, shape.head_size)
        if device.type == "cpu":  # untouched pages of an anonymous map take no memory
            pages = mmap.mmap(-1, prod(size) * dtype.itemsize, access=mmap.ACCESS_COPY)
            self.store = torch.frombuffer(pages, dtype=dtype).view(size)
        else:
            self.store = torch.zeros(size, dtype=dtype, device=device)
        self.filled = [0] * self.rows
        self.remembered = [0] * self.rows  # how many of an encoder's states each row reads
        self.bound: dict[object, Any] = {}  # whatever a runtime has prepared that points into this store

    def tensors(self, rows: range) -> list[Tensor]:
        """Keys, then values, for each layer's self-attention and then for its cross-attention."""
        return list(self.store.flatten(0, 2)[:, rows.start : rows.stop])

    def copy_row(self, row: int, source: "Cache", source_row: int, tokens: int) -> None:
        if (self, row) != (source, source_row):
            self.store[0, :, :, row, :, :tokens] = source.store[0, :, :, source_row, :, :tokens]
        self.filled[row] = tokens

    def remember(self, row: int, memory: Tensor) -> None:
        self.remembered[row] = memory.shape[-2]
        self.store[1, :, :, row, :, : memory.shape[-2]] = memory
