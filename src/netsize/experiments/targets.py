"""Target functions and input samplers of the experiments. Studies refer to them as module:name."""

import numpy as np

from netsize.data.target_functions import bowl

POLYGON_INRADIUS = 0.6


def bowl_and_waves(rows: np.ndarray, outputs: int) -> np.ndarray:
    """Return targets[row, output]: the bowl, followed by sine waves, each in another direction."""
    angles = np.outer(np.arange(1, rows.shape[1] + 1), np.arange(1, outputs))
    return np.column_stack([bowl(rows), np.sin(2 * np.pi * rows @ np.cos(angles) / np.sqrt(rows.shape[1]))])


def ramp(rows: np.ndarray) -> np.ndarray:
    """Return the mean of the inputs, capped at 1."""
    return np.minimum(rows.mean(axis=1), 1)


def heavy_tailed(rng: np.random.Generator, row_count: int, input_count: int) -> np.ndarray:
    """Sample U^(-1/2) - 1 for uniform U. Its mean square is infinite, and so is the risk of any sloping line."""
    return rng.pareto(2, (row_count, input_count))


def polygon(rows: np.ndarray, sides: int) -> np.ndarray:
    """Return 1 inside a regular polygon in the first two inputs. One side gives a half-plane, and two give a strip."""
    angles = np.pi / 2 + 2 * np.pi * np.arange(sides) / sides
    normals = np.array([np.cos(angles), np.sin(angles)])
    return (rows[:, :2] @ normals <= POLYGON_INRADIUS).all(axis=1)
