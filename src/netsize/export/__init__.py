"""Exports of a model to C, ONNX and torch."""
