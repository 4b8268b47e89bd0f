"""A CRF layer for PyTorch, with the interface of pytorch-crf."""

try:
    import torch  # noqa: F401
except ImportError as error:
    raise ImportError("skcrf.torch needs PyTorch: pip install torch") from error

from ._layer import CRF

__all__ = ["CRF"]
