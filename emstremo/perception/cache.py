"""Remembers one vector a text, within a bound and without keeping the text."""

from collections.abc import Callable, Sequence
from hashlib import blake2b
from threading import Lock

import torch
from cachetools import LRUCache
from torch import Tensor

from emstremo.perception.encoder import in_batches


class VectorCache:
    def __init__(self, compute: Callable[[list[str]], Tensor], size: int, batch: int = 32) -> None:
        """With a `batch` of 1, a text's vector is the same to the last bit whatever was asked with it."""
        self._compute, self._batch = compute, batch
        self._vectors: LRUCache[bytes, Tensor] = LRUCache(size)
        self._lock = Lock()

    def __call__(self, texts: Sequence[str]) -> Tensor:
        keys = {text: blake2b(text.encode(), digest_size=16).digest() for text in texts}
        with self._lock:
            found = {text: self._vectors[key] for text, key in keys.items() if key in self._vectors}
        if missing := [text for text in keys if text not in found]:
            # Cloned, or one remembered row would keep its whole batch alive.
            computed = {
                text: row.clone()
                for text, row in zip(missing, in_batches(self._compute, missing, self._batch), strict=True)
            }
            found |= computed
            with self._lock:
                self._vectors.update({keys[text]: row for text, row in computed.items()})
        return torch.stack([found[text] for text in texts])

    def clear(self) -> None:
        with self._lock:
            self._vectors.clear()
