"""Built-in target functions on the unit cube, from inputs[row, d] to targets[row]. Studies select them by name."""

import numpy as np


def wendland(inputs: np.ndarray) -> np.ndarray:
    """Liu & Wang's bump: 3 at the origin, falling smoothly to 0 at distance 1."""
    distance = np.linalg.norm(inputs, axis=1)
    return np.maximum(1 - distance, 0) ** 6 * (35 * distance**2 + 18 * distance + 3)


def bowl(inputs: np.ndarray) -> np.ndarray:
    """The squared distance from the cube's center. No net of width d has such an interior minimum."""
    return np.square(inputs - 0.5).sum(axis=1)


def sine(inputs: np.ndarray, frequency: float = 1.0) -> np.ndarray:
    """A sine wave along the cube's diagonal."""
    return np.sin(2 * np.pi * float(frequency) * inputs.mean(axis=1))


def kink(inputs: np.ndarray) -> np.ndarray:
    """A V between -1 and 1 along the cube's diagonal."""
    return 2 * np.abs(2 * inputs.mean(axis=1) - 1) - 1


def friedman(inputs: np.ndarray) -> np.ndarray:
    """Friedman's first benchmark function, which uses five inputs and ignores any more."""
    if inputs.shape[1] < 5:
        raise ValueError("it needs `inputs: 5` or more")
    x1, x2, x3, x4, x5 = inputs.T[:5]
    return 10 * np.sin(np.pi * x1 * x2) + 20 * (x3 - 0.5) ** 2 + 10 * x4 + 5 * x5


def checkerboard(inputs: np.ndarray, squares: int = 2, classes: int = 2) -> np.ndarray:
    """Class labels that alternate between adjacent cells of a grid with `squares` cells on each axis."""
    return (np.floor(inputs * squares).sum(axis=1) % classes).astype(int).astype(str)


FUNCTIONS = {function.__name__: function for function in (wendland, bowl, sine, kink, friedman, checkerboard)}
