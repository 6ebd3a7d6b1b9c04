"""Groups of unequal length, laid out as equal tiles that each belong to one group."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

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
    """Rows as (block, tile, row). A tile holds one group, and is padded with copies of a row at zero weight."""

    sizes: tuple[int, ...]
    shape: tuple[int, int, int]

    @classmethod
    def plan(cls, sizes: Sequence[int], block_rows: int, shards: int = 1) -> "Layout":
        def tiles(rows: int) -> int:
            return sum(math.ceil(size / rows) for size in sizes)

        rows = min(_TILE_SIZES, key=lambda rows: tiles(rows) * (rows + _TILE_OVERHEAD_ROWS))
        blocks = shards * math.ceil(tiles(rows) / max(1, block_rows // rows) / shards)
        return cls(tuple(sizes), (blocks, math.ceil(tiles(rows) / blocks), rows))

    def arranged(self, ranks: Sequence[np.ndarray] | None = None) -> "Tiles":
        """In the order of the groups; or with rows and tiles sorted by rank, so that a block holds similar rows."""
        width, count = self.shape[2], self.shape[0] * self.shape[1]
        orders = map(np.arange, self.sizes) if ranks is None else (np.argsort(own, kind="stable") for own in ranks)
        parts = [_padded(order, width) for order in orders]
        groups, rows = np.repeat(np.arange(len(parts)), [len(part) for part in parts]), np.concatenate(parts)
        if ranks is not None:
            least = np.concatenate([own[part[:, 0]] for own, part in zip(ranks, parts, strict=True)])
            order = np.argsort(least, kind="stable")
            groups, rows = groups[order], rows[order]
        spare = np.full((count - len(rows), width), ~rows[-1, 0])
        return Tiles(np.pad(groups, (0, len(spare)), "edge").astype(np.int32), np.concatenate([rows, spare]))


class Tiles(NamedTuple):
    """The group of each tile, and the row of that group in each of its slots. Padding holds ~row, which is negative."""

    groups: np.ndarray
    rows: np.ndarray

    def slots(self, sizes: Sequence[int]) -> np.ndarray:
        """Where each row lies in the flattened tiles, for all groups end to end."""
        slots, is_row = np.empty(sum(sizes), np.int32), self.rows >= 0
        starts = np.cumsum([0, *sizes], dtype=np.int32)
        slots[(self.rows + starts[self.groups, None])[is_row]] = np.flatnonzero(is_row)
        return slots

    def chunks(self, groups: Sequence[Group], names: Sequence[str]) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
        """The slots in equal float64 chunks, each with the position of its first, so that memory stays small."""
        count, width = self.rows.shape
        for first in range(0, count, step := _CHUNK_ROWS // width):
            tiles = np.minimum(np.arange(first, first + step), count - 1)
            owners, marks = self.groups[tiles], self.rows[tiles]
            rows, chunk = np.maximum(marks, ~marks), {name: np.empty(marks.shape) for name in names}
            for owner in np.unique(owners):
                here = np.flatnonzero(owners == owner)
                for name in names:
                    chunk[name][here] = groups[owner][name][rows[here]]
            chunk[WEIGHT] *= marks >= 0
            yield first * width, {name: values.ravel() for name, values in chunk.items()}


def _padded(order: np.ndarray, width: int) -> np.ndarray:
    return np.append(order, np.full(-len(order) % width, ~order[-1])).astype(np.int32).reshape(-1, width)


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
