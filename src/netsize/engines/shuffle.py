"""The row order of an epoch: a permutation that any device can compute from the row count and the epoch.

Each seed already has its rows in its own order, so all nets with the same row count share this permutation.
"""

from typing import Any

import numpy as np

from netsize.engines.codegen.ir_builder import Value

UINT32_MASK = 0xFFFFFFFF
FEISTEL_ROUNDS = 4


def compute_feistel_grid(row_count: int) -> tuple[int, int]:
    """Return (low_bits, high_count) of a near-square grid whose high_count * 2**low_bits indices cover `row_count`."""
    low_bits = row_count.bit_length() // 2
    return low_bits, -(-row_count >> low_bits)


def _permute_index(index: Any, epoch: Any, low_bits: Any, high_count: Any) -> Any:
    """Apply a Feistel permutation of the grid. Callers repeat it until the result is a row index (cycle walking).

    It uses only operators on 32-bit integers, so NumPy and the kernels share this implementation.
    """
    low_mask = (1 << low_bits) - 1
    low = index & low_mask
    high = index >> low_bits
    for round_index in range(FEISTEL_ROUNDS):
        updates_low = round_index % 2
        key = ((epoch * FEISTEL_ROUNDS + round_index + 1) * 0x9E3779B1) & UINT32_MASK
        hashed = (((high if updates_low else low) ^ key ^ (key >> 13)) * 0x2C1B3C6D) & UINT32_MASK
        hashed = (((hashed ^ (hashed >> 15)) * 0x297A2D39) & UINT32_MASK) >> 16
        if updates_low:
            low = (low + hashed) & low_mask
        else:
            high = high + ((hashed * high_count) >> 16) - high_count
            high = high + (high_count & (0 - ((high >> 31) & 1)))  # wraps a negative value without a branch
    return (high << low_bits) | low


def emit_row_indices(positions: Value, row_count: Value, epoch: Value, low_bits: Value, high_count: Value) -> Value:
    """Emit the row indices at `positions` of the epoch's order. All arguments are vectors of the same length."""
    builder = positions.builder
    key = epoch, low_bits, high_count
    indices = builder.create_variable(_permute_index(positions, *key))
    with builder.while_loop(lambda: (indices.load() > row_count - 1).any()):
        indices.store((indices.load() < row_count).select(indices.load(), _permute_index(indices.load(), *key)))
    return indices.load()


def compute_row_order(row_count: int, epoch: int) -> np.ndarray:
    indices = np.arange(row_count, dtype=np.int64)
    is_pending = np.ones(row_count, bool)
    while is_pending.any():
        indices[is_pending] = _permute_index(indices[is_pending], epoch, *compute_feistel_grid(row_count))
        is_pending = indices >= row_count
    return indices
