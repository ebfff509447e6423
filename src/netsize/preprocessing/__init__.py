"""The steps that turn raw columns into network inputs.

A `Preprocessor` is a list of features, each a sequence of steps, followed by any bins. Training, prediction and every
export use that one object. Read array_ops, steps, features, encoding and preprocessor, in this order.
"""
