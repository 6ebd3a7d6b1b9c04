"""Groups of unequal length, laid out as equal tiles that each belong to one group."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Group = Mapping[str, np.ndarray]
WEIGHT = "weight"

_TILE_SIZES = (64, 128, 256, 512, 1024)
_TILE_OVERHEAD_ROWS = 24
_CHUNK_ROWS = 16384


@dataclass(frozen=True)
class Layout:
    """Rows as (block, tile, row). A group starts a new tile, and padding repeats a row with zero weight."""

    sizes: tuple[int, ...]
    shape: tuple[int, int, int]

    @classmethod
    def plan(cls, sizes: Sequence[int], block_rows: int, shards: int = 1) -> "Layout":
        def tiles(rows: int) -> int:
            return sum(math.ceil(size / rows) for size in sizes)

        rows = min(_TILE_SIZES, key=lambda rows: tiles(rows) * (rows + _TILE_OVERHEAD_ROWS))
        blocks = shards * math.ceil(tiles(rows) / max(1, block_rows // rows) / shards)
        return cls(tuple(sizes), (blocks, math.ceil(tiles(rows) / blocks), rows))

    @property
    def starts(self) -> np.ndarray:
        """Each group's first row, and then the end. The last group also takes the spare tiles."""
        rows = self.shape[2]
        starts = np.cumsum([0, *(math.ceil(size / rows) * rows for size in self.sizes)])
        starts[-1] = math.prod(self.shape)
        return starts

    @property
    def group_of_tile(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sizes), dtype=np.int32), np.diff(self.starts) // self.shape[2])

    def chunks(self, groups: Sequence[Group], names: Sequence[str]) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
        """The padded rows in equal float64 chunks, each with its first row's position, so that memory stays small."""
        starts = self.starts
        for start in range(0, starts[-1], _CHUNK_ROWS):
            positions = np.minimum(np.arange(start, start + _CHUNK_ROWS), starts[-1] - 1)
            owners = np.searchsorted(starts, positions, side="right") - 1
            chunk = {name: np.empty(_CHUNK_ROWS) for name in names}
            for owner, first, count in zip(*np.unique(owners, return_index=True, return_counts=True), strict=True):
                here = slice(first, first + count)
                rows = positions[here] - starts[owner]
                for name in names:
                    chunk[name][here] = groups[owner][name][np.minimum(rows, self.sizes[owner] - 1)]
                chunk[WEIGHT][here] *= rows < self.sizes[owner]
            yield start, chunk

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """One value per row, back as one array per group."""
        return [values.reshape(-1)[start : start + size] for start, size in zip(self.starts, self.sizes, strict=False)]


def pack(array: np.ndarray) -> np.ndarray:
    """64-bit values as several words each, which a caller without x64 cannot truncate."""
    if array.dtype.itemsize < 8:
        return array
    marker = np.uint32 if array.dtype.kind == "f" else np.uint16
    return np.ascontiguousarray(array)[..., None].view(marker)


def unpack(array: Array) -> Array:
    """The inverse of `pack`; needs x64 on."""
    wide = {np.dtype(np.uint32): jnp.float64, np.dtype(np.uint16): jnp.int64}.get(array.dtype)
    return array if wide is None else jax.lax.bitcast_convert_type(array, wide)
