"""Attention for tokens of several sequences packed into one, each sequence with its own row of a fixed cache."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

# A single query would take another kernel, which rounds differently: a seed's reply would depend on its batch.
FEWEST_QUERIES = 2


class Layout(NamedTuple):
    """Where N packed tokens lie in a grid of B rows by C queries.

    The G heads that share a key head count as G queries, so that the cache is read once and not G times.
    """

    queries: Tensor  # (B, C): an index into the N * G queries
    tokens: Tensor  # (B, C): whose key and value to append; those past a row's own tokens are never seen
    back: Tensor  # (N * G,): an index into the grid
    starts: Tensor  # (B,): where each row appends
    counts: Tensor  # (B,): how many of its C queries are in use
    bias: Tensor  # (B, 1, C, span): 0 where a query may look


# Appends keys and values to the cache and attends: (queries, keys, values, cached, layout, scale) -> found, *cached
Kernel = Callable[[Tensor, Tensor, Tensor, Sequence[Tensor], Layout, float], Sequence[Tensor]]


def lay_out(starts: Sequence[int], sizes: Sequence[int], groups: int, causal: bool, span_step: int) -> Layout:
    """Row b has `sizes[b]` new tokens after `starts[b]` cached ones. If not causal, they see only the cached."""
    start, size = np.array(starts)[:, None], np.array(sizes)[:, None]
    counts = np.where(size > 0, np.maximum(size * groups, FEWEST_QUERIES), 0)
    column, first = np.arange(counts.max()), size.cumsum(0) - size
    used = column < size * groups
    visible = np.where(used, start + causal * (column // groups + 1), 1)
    span = -(-(start.max() + len(column)) // span_step) * span_step
    arrays = (
        np.where(used, first * groups + column, 0),
        np.where(column < size, first + column, 0),
        np.flatnonzero(used),
        start[:, 0].astype(np.int32),
        counts[:, 0].astype(np.int32),
        np.where(np.arange(span) < visible[:, None, :, None], np.float32(0), np.float32(-np.inf)),
    )
    return Layout(*map(torch.from_numpy, arrays))


def attend(
    query: Tensor,
    new: tuple[Tensor, Tensor] | None,
    cached: Sequence[Tensor],
    layout: Layout,
    scale: float,
    kernel: Kernel,
) -> tuple[Tensor, Sequence[Tensor]]:
    """`query` (1, heads, N, D) on `cached` keys and values (B, key heads, slots, D), after appending `new` ones.

    Returns (1, N, heads, D), and the cache.
    """
    _, key_heads, _, size = cached[0].shape
    heads, width = query.shape[1], key_heads * size
    folded = query.transpose(1, 2).reshape(-1, key_heads, heads // key_heads, size).transpose(1, 2).contiguous()
    queries = torch.embedding(folded.view(-1, width), layout.queries)
    keys, values = (
        [torch.embedding(each.transpose(1, 2).reshape(-1, width), layout.tokens) for each in new]
        if new
        else [queries, queries]  # something must be appended; nothing will see it
    )
    found, *cached = kernel(queries, keys, values, cached, layout, scale)
    found = torch.embedding(found.reshape(-1, width), layout.back)
    unfolded = found.view(-1, heads // key_heads, key_heads, size).transpose(1, 2).contiguous()
    return unfolded.view(1, -1, heads, size), cached


def torch_kernel(
    queries: Tensor, keys: Tensor, values: Tensor, cached: Sequence[Tensor], layout: Layout, scale: float
) -> Sequence[Tensor]:
    def by_head(grid: Tensor) -> Tensor:
        return grid.unflatten(-1, (cached[0].shape[1], -1)).transpose(1, 2).to(cached[0].dtype)

    slots = layout.starts[:, None] + torch.arange(queries.shape[1], device=queries.device)
    for store, new in zip(cached, map(by_head, (keys, values)), strict=True):
        store.scatter_(2, slots[:, None, :, None].expand_as(new), new)
    keys, values = (store[:, :, : layout.bias.shape[-1]] for store in cached)
    found = scaled_dot_product_attention(by_head(queries), keys, values, layout.bias.to(keys.dtype), scale=scale)
    return found.transpose(1, 2), *cached


def onnx_kernel(
    queries: Tensor, keys: Tensor, values: Tensor, cached: Sequence[Tensor], layout: Layout, scale: float
) -> Sequence[Tensor]:
    lasts = (layout.starts + layout.counts - 1).clamp(min=0)
    span = torch.scalar_tensor(layout.bias.shape[-1], dtype=torch.int32)
    return torch.onnx.ops.symbolic_multi_out(
        "com.microsoft::GroupQueryAttention",
        [queries, keys, values, *cached, lasts, span, *[None] * 3, layout.bias, *[None] * 5, layout.counts],
        {"num_heads": cached[0].shape[1], "kv_num_heads": cached[0].shape[1], "scale": scale},
        dtypes=[queries.dtype] * 3,
        shapes=[queries.shape, cached[0].shape, cached[1].shape],
        version=1,
    )
