"""The trained model: its predictions, intervals, range check and file format."""

from netsize.model.model import Model

__all__ = ["Model"]
