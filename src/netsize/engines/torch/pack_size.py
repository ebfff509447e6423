"""The number of nets that the batched engine trains at once. This module does not import torch.

Libraries choose their algorithm, and so their rounding, by the size of the batch. The pack size therefore depends only
on the net, and a job with fewer nets repeats one to fill the pack.
"""

from netsize.nn.architecture import Architecture

MAX_PACK_SIZE = 256
MAX_PACK_FLOATS = 2**23


def count_network_floats(architecture: Architecture, batch_size: int) -> int:
    """Return the number of floats in a net's weights and in its activations for one batch."""
    floats_per_row = architecture.input_count + architecture.width * architecture.depth
    return architecture.parameter_count + batch_size * floats_per_row


def compute_pack_size(architecture: Architecture, batch_size: int) -> int:
    max_size = min(MAX_PACK_FLOATS // count_network_floats(architecture, batch_size), MAX_PACK_SIZE)
    return round_down_to_power_of_2(max_size)


def round_down_to_power_of_2(count: int) -> int:
    """Return the largest power of 2 up to `count`, or 1 if `count` is 0."""
    return 1 << max(count.bit_length() - 1, 0)
