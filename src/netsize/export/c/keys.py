"""The sorted keys of a column in the compact form that the C source searches."""

from typing import NamedTuple

import numpy as np

from netsize.export.c.fixed_point import Quantizer
from netsize.export.c.tables import MAX_EXACT_INTEGER, Record
from netsize.export.float_net import measure_float_step

MIN_KEY_DENSITY = 0.5  # from which table entries for the absent integers take no more bytes than the keys would
MAX_QUANTIZED_KEY = 2**30 - 1  # so that the difference of two keys, or a key plus its tolerance, fits in an int32
CONVERSION_ERROR = 2**-22  # relative, of the conversion of a column to an integer in float32 arithmetic


class PackedKeys(NamedTuple):
    """Key i is origin + step * codes[i], with `origin` and any `step` in `fields`."""

    fields: Record
    codes: np.ndarray

    @property
    def is_consecutive(self) -> bool:
        """Whether each code equals its index, so that `codes` need not be stored."""
        return np.array_equal(self.codes, range(len(self.codes)))


def fill_key_gaps(keys: np.ndarray) -> np.ndarray:
    """Return `keys` as float64, with the integers between them if they are integers of at least MIN_KEY_DENSITY."""
    keys = keys.astype(np.float64)
    if _are_exact_integers(keys) and len(keys) >= MIN_KEY_DENSITY * (np.ptp(keys) + 1):
        return np.arange(keys[0], keys[-1] + 1)
    return keys


def pack_float_keys(keys: np.ndarray) -> PackedKeys:
    """Return `keys` for an exact comparison in float32. Integers are stored relative to the first."""
    if _are_exact_integers(keys):
        return PackedKeys({"origin": int(keys[0])}, (keys - keys[0]).astype(np.int64))
    return PackedKeys({"origin": 0}, keys)


def pack_integer_keys(keys: np.ndarray, quantizer: Quantizer) -> PackedKeys:
    """Return `keys` in the units of `quantizer`. A value matches the first key within the field `tolerance` of it."""
    quantized = quantizer.quantize(keys).clip(-MAX_QUANTIZED_KEY, MAX_QUANTIZED_KEY)
    origin = quantized.min(initial=MAX_QUANTIZED_KEY)
    step = max(np.gcd.reduce(quantized - origin), 1)
    tolerance = CONVERSION_ERROR * abs(quantized).max(initial=0) + 1
    if _are_exact_integers(keys):  # the next integer must not match
        tolerance = min(tolerance, (quantizer.scale - 1) / 2)
    else:  # a key stands for every value that rounds to it in float32
        tolerance += quantizer.scale * measure_float_step(abs(keys).max(initial=0)) / 2
    fields = {"origin": origin, "step": step, "tolerance": int(np.clip(tolerance, 0, MAX_QUANTIZED_KEY))}
    return PackedKeys(fields, (quantized - origin) // step)


def _are_exact_integers(keys: np.ndarray) -> bool:
    """Return whether `keys` and their differences are integers that float32 represents exactly."""
    return bool(len(keys) and (keys % 1 == 0).all() and max(abs(keys).max(), np.ptp(keys)) < MAX_EXACT_INTEGER)
