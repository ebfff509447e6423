"""Engines, each of which trains a stack of nets over a range of epochs. The rest of training is in `training`.

A net's randomness comes from its seed and architecture. Each seed holds its rows in its own order, so a stack can share
one shuffle. `torch.reference` is plain torch, and the other engines are tested against it. Unequal layers are padded
with zero units, which stay zero because every activation has f(0) = 0.
"""
